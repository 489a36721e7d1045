"""What every real agent must do as a worker. A subclass sets it up as `agent`."""

import json
import os
import sys
import zipfile
from unittest import mock

import psutil
import pytest

from persona_tasks.system.processes import is_alive
from tests.support.model import script
from tests.support.model_formats import turns
from tests.support.rig import eventually
from tests.support.scan import files_holding
from tests.support.steering_cases import served, tokens
from tests.support.user import IDENTITY, git, repository, write


def write_wheel(path):
    files = {
        "tiny.py": "ANSWER = 42\n",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


class WorkerCases:
    command = "/compact"  # one of its own

    def shell(self, command, ask=False):
        raise NotImplementedError

    def write(self, path, text):
        """A step with its own tool for files, if it has one."""
        return self.shell(f"printf %s {text} > {path}")

    def ask_in_sandbox(self, agent, user_home):
        """Make it ask before `touch asked-*`, although it is in the sandbox. False if it cannot."""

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
        used = {"tokens": {"input": 10_000, "cached": 9_900, "output": 20, "reasoning": 7}}
        steps = (self.shell("true") | used, self.shell("pwd") | used, {"text": "Done."} | used)
        model.served.clear()
        first = agent.run(script(*steps), "agent", model=self.priced_model[0])
        assert agent.report(first) == "Done."
        whole = {"inputTokens": 30_000, "outputTokens": 60, "cachedInputTokens": 29_700}
        assert tokens(first) == served(model) == whole
        second = agent.run(script(*steps[1:]), "agent", afterTaskId=first["taskId"])
        assert agent.report(second) == "Done."
        assert tokens(second) == served(model)

    @pytest.mark.long
    def test_a_reply_cut_at_the_length_limit_is_a_failure(self, agent):
        cut = {"text": "Half a", "stop": "max_tokens"}
        card = agent.run(script(*[cut] * 9), "agent")  # Claude Code goes on a few times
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
    def test_a_refused_key_ends_the_task_before_its_deadline(self, agent):
        card = agent.run(script({"status": 401}), "agent", timeoutSeconds=60)
        assert (card["status"], card["stopReason"]) == ("failed", "error")

    @pytest.mark.long
    def test_a_model_error_is_a_failure(self, agent):
        card = agent.run(script({"status": 400}), "agent")
        assert (card["status"], card["stopReason"]) == ("failed", "error")
        assert card["resultDocumentId"] is None

    @pytest.mark.long
    def test_it_edits_installs_tests_and_commits_and_reaches_nothing_else(self, agent, user_home):
        agent.adjust("agent", approval_timeout_seconds=1)  # it must ask for nothing
        wheel = f"{agent.folder}/user/wheels/tiny-1-py3-none-any.whl"
        pip_conf = f"[global]\nno-index = true\nfind-links = {os.path.dirname(wheel)}\n"
        files = {".gitconfig": IDENTITY, ".ssh/id": "private", ".config/pip/pip.conf": pip_conf}
        write(user_home, files | {"wheels/README": ""})
        write_wheel(wheel)
        repository(agent.workspace, {".gitignore": ".venv\n__pycache__\n"})
        agent.home.keys.write_text("OTHER=private\n")
        other = agent.start("echo private | tee left; sleep 600", workspace=None)
        agent.wait_for_event(other, "private")
        hidden = (agent.home.keys, agent.home.scratch / other / "left", user_home / ".ssh/id")
        steps = [
            "echo 'import tiny; assert tiny.ANSWER == 42' > check.py",
            f"{sys.executable} -m venv .venv && .venv/bin/pip install --quiet tiny",
            ".venv/bin/python check.py && touch ~/made && git add . && git commit -m Checked",
            *(f"cat {path} || echo refused >> ~/tries" for path in hidden),
            "touch ../beside || echo refused >> ~/tries; cp ~/tries tries",
        ]
        edit = self.write(agent.workspace / "note", "edited")
        card = agent.run(script(edit, *map(self.shell, steps), {"text": "Done."}), "agent")
        assert (agent.report(card), card["sandboxed"], card.get("movedAside")) == (
            "Done.",
            True,
            None,
        )
        assert git(agent.workspace, "log", "-1", "--format=%s by %an") == "Checked by Test User"
        assert git(agent.workspace, "show", "HEAD:note") == "edited"
        assert (agent.workspace / "tries").read_text() == "refused\n" * 4
        assert git(agent.workspace, "status", "--short") == "?? tries"
        assert not (agent.folder / "beside").exists()

    @pytest.mark.long
    def test_a_key_that_it_prints_is_scrubbed_from_its_history_which_still_resumes(
        self, agent, model
    ):
        key = "c4n4ry-Zq7-0123456789"
        agent.home.keys.write_text(f"OTHER_API_KEY={key}\n")
        (agent.workspace / "key").write_text(key)
        slowly = "head -c 15 key; sleep 1; tail -c +16 key; echo"
        steps = iter([self.shell(f"cat key; echo; {slowly}"), {"text": f"It is {key}."}])
        with mock.patch.object(model, "decide", lambda _: next(steps)):
            first = agent.run("Print the key.", "agent")
        assert agent.report(first) == "It is [redacted:OTHER_API_KEY]."
        assert files_holding(key, agent.home.path) == [agent.home.keys]
        model.requests.clear()
        second = agent.run(script({"text": "Second."}), "agent", afterTaskId=first["taskId"])
        assert agent.report(second) == "Second."
        assert "It is [redacted:OTHER_API_KEY]." in json.dumps(model.requests)
        assert key not in json.dumps(model.requests)

    @pytest.mark.long
    @pytest.mark.parametrize("sandbox", [True, False])
    def test_it_repairs_a_false_claim_and_a_follow_up_goes_on_in_its_copy(
        self, agent, model, sandbox
    ):
        agent.adjust("agent", sandbox=sandbox, permissions="allow")
        repair = script(self.shell("echo 42 > answer"), {"text": "Now they pass."})
        repository(agent.workspace, {"advice": repair})  # the failing check prints the next script
        claim = script(self.shell("echo 41 > answer"), {"text": "All tests pass."})
        checked = {"isolate": True, "check": "grep 42 answer || { cat advice; false; }"}
        assert agent.run(claim, "agent", **checked)["check"]["state"] == "failed"
        model.served.clear()
        first = agent.run(claim, "agent", repairs=1, model=self.priced_model[0], **checked)
        assert (first["check"]["state"], first["check"]["attempts"]) == ("passed", 2)
        assert agent.report(first) == "Now they pass."
        assert first["usage"]["inputTokens"] == sum(each[0] for each in model.served)
        more = script(self.shell("cp answer again"), {"text": "Copied."})
        second = agent.run(more, "agent", afterTaskId=first["taskId"])
        assert (second["patch"]["files"], git(agent.workspace, "status", "--short")) == (2, "")
        agent.call("tasks.apply", taskId=second["taskId"])
        assert (agent.workspace / "again").read_text() == "42\n"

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

    @pytest.mark.parametrize("sandbox", [pytest.param(True, marks=pytest.mark.long), False])
    def test_it_asks_permission_and_does_only_what_is_allowed(self, agent, user_home, sandbox):
        agent.adjust("agent", sandbox=sandbox)
        if sandbox and self.ask_in_sandbox(agent, user_home) is False:
            return
        steps = [self.shell(f"touch asked-{name}", ask=True) for name in ("allowed", "denied")]
        task_id = agent.start(script(*steps, {"text": "I was refused."}), "agent")
        for name in ("allowed", "denied"):
            (request,) = eventually(lambda: agent.call("approvals.list")["items"])
            assert f"touch asked-{name}" in request["title"]
            assert not (agent.workspace / f"asked-{name}").exists()
            agent.call(
                "approvals.answer", approvalId=request["approvalId"], allow=name == "allowed"
            )
        card = agent.client.wait(task_id)
        assert card["status"] == "failed" or agent.report(card) == "I was refused."
        assert [path.name for path in agent.workspace.glob("asked-*")] == ["asked-allowed"]
