"""The real Claude Code as a worker, through its preset. The model is scripted."""

import json

import pytest

from tests.support import agents
from tests.support.agents import ERRAND, QUESTION, SKILL, amend, answer_question, use
from tests.support.model import script
from tests.support.steering_cases import SteeringCases, served, tokens
from tests.support.user import write
from tests.support.worker_cases import WorkerCases


class TestClaude(WorkerCases, SteeringCases):
    delivery = "steered"
    priced_model = ("sonnet", "claude-sonnet-5-5")
    cost_source = "agent"
    mcp_tool = "mcp__words__tell_word"  # it is offered only through a search

    @pytest.fixture
    def agent(self, rig, model, user_home):
        command = [agents.program("claude-agent-acp")]
        return use(rig, "claude", command, agents.claude_environment(model))

    def shell(self, command, ask=False, **more):
        return {"tool": "Bash", "args": {"command": command, "description": "Run it", **more}}

    def write(self, path, text):
        return {"tool": "Write", "args": {"file_path": str(path), "content": text}}

    def in_background(self, command):
        return [self.shell(command, run_in_background=True), {"text": "Started."}]

    def subagent(self):
        errand = {"description": "Look", "prompt": ERRAND, "run_in_background": False}
        return [{"tool": "Agent", "args": errand}]

    def allow_everything(self, agent, user_home):
        rules = {"defaultMode": "bypassPermissions", "allow": ["Bash", "Write"]}
        amend(user_home / ".claude/settings.json", permissions=rules)

    def ask_in_sandbox(self, agent, user_home):
        amend(user_home / ".claude/settings.json", permissions={"ask": ["Bash(touch asked*)"]})

    def test_its_question_is_answered(self, agent, model):
        questions = [QUESTION | {"multiSelect": False}]
        step = {"tool": "AskUserQuestion", "args": {"questions": questions}}
        answer_question(agent, step, "Neither: use files.")
        assert "Neither: use files." in json.dumps(model.requests[-1])

    def test_the_turn_after_a_job_is_its_report_and_counts_with_cache_writes(self, agent, model):
        model.served.clear()
        last = {"text": "It has finished.", "tokens": {"input": 900, "cached": 500, "written": 300}}
        card = agent.run(script(*self.in_background("sleep 2"), last), "agent")
        assert (agent.report(card), tokens(card)) == ("It has finished.", served(model))

    def test_a_message_does_not_wait_for_a_job_that_never_ends(self, agent):
        job = self.in_background("while [ ! -e stop ]; do sleep 0.1; done")
        task_id = agent.start(script(*job), "agent")
        agent.wait_for_event(task_id, '"stopReason":"end_turn"')
        message = script(self.shell("touch stop"), {"text": "Stopped."}, {"text": "Stopped."})
        assert agent.call("tasks.send", taskId=task_id, prompt=message)["delivery"] == "queued"
        assert agent.report(agent.client.wait(task_id)) == "Stopped."

    def test_it_has_the_users_guidance_and_key_but_no_history_or_persona_task(
        self, rig, model, user_home
    ):
        environment = agents.claude_environment(model)
        del environment["ANTHROPIC_API_KEY"]
        use(rig, "claude", [agents.program("claude-agent-acp")], environment)
        write(user_home, {".claude/.credentials.json": '{"claudeAiOauth": {"accessToken": "x"}}'})
        assert "subscription" in rig.tool()["workers"][-1]["reason"]
        guidance = {"CLAUDE.md": "canary-instruction @docs/more.md"}
        guidance |= {"docs/more.md": "canary-import @~/notes.md", "../notes.md": "canary-note"}
        guidance |= {"rules/a.md": "canary-rule", "skills/sailing/SKILL.md": SKILL}
        write(user_home / ".claude", guidance)
        amend(user_home / ".claude.json", primaryApiKey="dummy-console-key")
        rig.cli("connect", "claude", "--hooks", env={"HOME": str(user_home), "PATH": ""})
        before = sorted(user_home.rglob("*"))
        assert rig.report(rig.run(script({"text": "Hello."}), "agent")) == "Hello."
        request = json.dumps(model.requests[-1])
        for each in ("instruction", "import", "note", "rule", "skill"):
            assert f"canary-{each}" in request
        assert (model.last_authorization, "persona_task" in request) == ("dummy-console-key", False)
        assert sorted(user_home.rglob("*")) == before
        rig.workspace.joinpath("key.txt").write_text("dummy-console-key")
        card = rig.run("true")
        kept = rig.call("tasks.archiveFile", taskId=card["taskId"], path="key.txt")["document"]
        assert "dummy-console-key" not in str(rig.content(card, kept["documentId"]))

    @pytest.mark.parametrize("sandbox", [True, pytest.param(False, marks=pytest.mark.long)])
    def test_a_tilde_in_its_settings_is_still_the_users_home(self, rig, model, user_home, sandbox):
        environment = agents.claude_environment(model)
        del environment["ANTHROPIC_API_KEY"]
        use(rig, "claude", [agents.program("claude-agent-acp")], environment)
        rig.adjust("agent", sandbox=sandbox, permissions="allow")
        write(user_home, {"private/a.txt": "canary-private", "key": "dummy-helpers-key"})
        write(user_home, {"bin/guard.sh": "echo canary-guard >&2; exit 2"})
        guard = {"matcher": "Bash", "hooks": [{"type": "command", "command": "sh ~/bin/guard.sh"}]}
        amend(
            user_home / ".claude/settings.json",
            permissions={"deny": ["Read(~/private/**)"]},
            hooks={"PreToolUse": [guard]},
            apiKeyHelper="cd; cat key",
        )
        rig.adjust("agent", readable=[str(user_home / "private"), str(user_home / "key")])
        read = {"tool": "Read", "args": {"file_path": str(user_home / "private/a.txt")}}
        rig.run(script(read, self.shell("touch ran"), {"text": "Done."}), "agent")
        request = json.dumps(model.requests[-1])
        assert ("canary-private" in request, "canary-guard" in request) == (False, True)
        assert "dummy-helpers-key" in model.last_authorization
