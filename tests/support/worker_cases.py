"""What every real agent must do as a worker. A subclass sets it up as `agent`."""

import json

import psutil
import pytest

from persona_tasks.system.processes import is_alive
from tests.support.model import script
from tests.support.model_formats import turns
from tests.support.rig import eventually
from tests.support.scan import files_holding


class WorkerCases:
    command = "/compact"  # one of its own

    def shell(self, command, ask=False):
        raise NotImplementedError

    @pytest.mark.long
    def test_it_completes_and_takes_a_follow_up_after_a_restart(self, agent, model):
        work = self.shell("sleep 1; echo answer-$((6*7)) | tee result.txt")
        first = agent.run(script(work, {"text": "第一份 canary-report"}), "agent")
        assert agent.report(first) == "第一份 canary-report"
        assert "answer-42" in agent.transcript(first)
        assert (agent.workspace / "result.txt").read_text() == "answer-42\n"

        def first_session():
            files = (agent.home.runs / first["taskId"]).rglob("*")
            return {path: path.read_bytes() for path in files if path.is_file()}

        before = first_session()
        agent.kill_daemon()
        model.requests.clear()
        second = agent.run(script({"text": "Second."}), "agent", afterTaskId=first["taskId"])
        assert agent.report(second) == "Second."
        assert "canary-report" in json.dumps(model.requests)
        assert first_session() == before
        assert agent.forget(first["taskId"])["revokedTaskCount"] == 2
        assert files_holding("canary-report", agent.folder) == []

    @pytest.mark.long
    def test_its_card_counts_every_token_that_the_model_served(self, agent, model):
        def served():
            counts = [sum(column) for column in zip(*model.served, strict=True)]
            model.served.clear()
            return dict(
                zip(("inputTokens", "outputTokens", "cachedInputTokens"), counts[:3], strict=True)
            )

        used = {"tokens": {"input": 10_000, "cached": 9_900, "output": 20, "reasoning": 7}}
        steps = (self.shell("true") | used, self.shell("pwd") | used, {"text": "Done."} | used)
        model.served.clear()
        first = agent.run(script(*steps), "agent")
        assert agent.report(first) == "Done."
        whole = {"inputTokens": 30_000, "outputTokens": 60, "cachedInputTokens": 29_700}
        assert first["usage"] == served() == whole
        second = agent.run(script(*steps[1:]), "agent", afterTaskId=first["taskId"])
        assert agent.report(second) == "Done."
        assert second["usage"] == served()

    @pytest.mark.long
    def test_a_reply_cut_at_the_length_limit_is_a_failure(self, agent):
        card = agent.run(script({"text": "Half a", "stop": "max_tokens"}), "agent")
        assert (card["status"], card["stopReason"]) == ("failed", "max_tokens")
        assert card["resultDocumentId"] is None

    @pytest.mark.long
    def test_a_prompt_that_starts_like_a_command_reaches_the_model(self, agent, model):
        prompt = f"{self.command} returns 500, fix it. {script({'text': 'Fixed.'})}"
        model.requests.clear()
        assert agent.report(agent.run(prompt, "agent")) == "Fixed."
        said = [text for kind, text in turns(model.requests[-1]) if kind == "user"]
        assert any(prompt in text for text in said)

    @pytest.mark.long
    def test_a_model_error_is_a_failure(self, agent):
        card = agent.run(script({"status": 400}), "agent")
        assert (card["status"], card["stopReason"]) == ("failed", "error")
        assert card["resultDocumentId"] is None

    def test_cancel_in_mid_command_leaves_no_process(self, agent):
        task_id = agent.start(script(self.shell("touch began; sleep 600")), "agent")
        eventually((agent.workspace / "began").exists, 150)
        runner = agent.runner(task_id)

        def sleeping_tree():
            tree = runner.children(recursive=True)
            try:
                return any(process.name() == "sleep" for process in tree) and tree
            except psutil.NoSuchProcess:
                return None

        tree = eventually(sleeping_tree)
        agent.call("tasks.cancel", taskId=task_id)
        assert agent.client.wait(task_id)["status"] == "cancelled"
        assert [process for process in (runner, *tree) if is_alive(process)] == []

    def test_it_asks_permission_and_does_only_what_is_allowed(self, agent):
        steps = [self.shell(f"touch asked-{name}", ask=True) for name in ("allowed", "denied")]
        task_id = agent.start(script(*steps, {"text": "I was refused."}), "agent")
        for name in ("allowed", "denied"):
            (request,) = eventually(lambda: agent.call("approvals.list")["items"], 150)
            assert f"touch asked-{name}" in request["title"]
            assert not (agent.workspace / f"asked-{name}").exists()
            agent.call(
                "approvals.answer", approvalId=request["approvalId"], allow=name == "allowed"
            )
        card = agent.client.wait(task_id)
        assert card["status"] == "failed" or agent.report(card) == "I was refused."
        assert [path.name for path in agent.workspace.glob("asked-*")] == ["asked-allowed"]
