"""The real Codex and OpenCode as workers, through their presets. The model is scripted."""

import json
import time

import pytest

from tests.support import agents
from tests.support.agents import ERRAND, QUESTION, amend, answer_question, use
from tests.support.model import script, shell
from tests.support.rig import eventually
from tests.support.steering_cases import SteeringCases
from tests.support.user import write
from tests.support.worker_cases import WorkerCases


class TestCodex(WorkerCases, SteeringCases):
    delivery = "steered"
    priced_model = ("gpt-5.5", "gpt-5.5")
    tells_reset_time = True
    command = "/status"

    @pytest.fixture
    def agent(self, rig, model, user_home):
        environment = agents.codex_environment(model, user_home)
        return use(rig, "codex", [agents.program("codex-acp")], environment)

    def shell(self, command, ask=False):
        escalation = {"sandbox_permissions": "require_escalated", "justification": "To test."}
        arguments = {"cmd": command, "login": False, "yield_time_ms": 30_000}
        return {"tool": "exec_command", "args": arguments | (escalation if ask else {})}

    def in_background(self, command):
        return [{"tool": "exec_command", "args": {"cmd": command, "yield_time_ms": 300}}]

    def subagent(self):
        return [{"tool": "spawn_agent", "args": {"message": ERRAND}}]

    def at_limit(self, seconds):
        at = int(time.time()) + seconds
        window = {"used-percent": 100, "window-minutes": 300, "reset-at": at}
        headers = {f"x-codex-primary-{name}": str(value) for name, value in window.items()}
        error = {"type": "usage_limit_reached", "resets_at": at, "code": "usage_limit_reached"}
        return {"status": 429, "error": error, "headers": headers}

    def allow_everything(self, agent, user_home):
        agent.set_variables("agent", INITIAL_AGENT_MODE="agent-full-access")
        write(user_home, {".codex/rules/a.rules": 'prefix_rule(["touch"], decision="allow")'})

    def ask_in_sandbox(self, agent, user_home):
        agent.set_variables("agent", INITIAL_AGENT_MODE="workspace-write")

    def test_a_subagent_that_outlives_the_turn_is_waited_for(self, agent):
        errand = script(self.shell("sleep 3; touch late"), {"text": "Looked."})
        steps = ({"tool": "spawn_agent", "args": {"message": errand}}, {"text": "Started."})
        assert agent.report(agent.run(script(*steps), "agent")) == "Started."
        assert (agent.workspace / "late").exists()

    def test_its_question_is_answered(self, agent, model, user_home):
        config = user_home / ".codex/config.toml"
        feature = "[features]\ndefault_mode_request_user_input = true"
        config.write_text(config.read_text().replace("[features]", feature))
        step = {"tool": "request_user_input", "args": {"questions": [QUESTION | {"id": "db"}]}}
        answer_question(agent, step, "Neither: use files.")
        assert "Neither: use files." in json.dumps(model.requests[-1])

    @pytest.mark.parametrize("kept_in", ["auth.json", "keys.env"])
    def test_the_users_sign_in_is_used(self, agent, model, user_home, kept_in):
        config = user_home / ".codex/config.toml"
        settings = config.read_text().replace(
            'env_key = "SCRIPTED_KEY"', "requires_openai_auth = true"
        )
        config.write_text(settings)
        environment = {"DO_NOT_TRACK": "1"}
        if kept_in == "auth.json":
            config.with_name("auth.json").write_text(json.dumps({"OPENAI_API_KEY": "dummy-user"}))
        else:
            environment["OPENAI_API_KEY"] = "dummy-user"
        use(agent, "codex", [agents.program("codex-acp")], environment)
        assert agent.report(agent.run(script({"text": "Hello."}), "agent")) == "Hello."
        assert model.last_authorization == "Bearer dummy-user"
        assert config.with_name("auth.json").exists() is (kept_in == "auth.json")


class TestOpenCode(WorkerCases, SteeringCases):
    priced_model = ("scripted/priced", "priced")
    cost_source = "agent"

    @pytest.fixture
    def agent(self, rig, model, user_home):
        environment = agents.opencode_environment(model, user_home)
        return use(rig, "opencode", [agents.program("opencode"), "acp"], environment)

    def shell(self, command, ask=False):
        return shell(command)  # its settings ask about `touch asked*`

    def write(self, path, text):
        return {"tool": "write", "args": {"filePath": str(path), "content": text}}

    def subagent(self):
        errand = {"description": "Look", "subagent_type": "general", "prompt": ERRAND}
        return [{"tool": "task", "args": errand}]

    def allow_everything(self, agent, user_home):
        path = user_home / ".config/opencode/opencode.json"
        amend(path, permission="allow", agent={"build": {"permission": {"*": "allow"}}})

    def test_it_ends_only_when_its_background_job_has(self, agent, model):
        """It has no way to start one."""
        agent.run(script({"text": "Hello."}), "agent")
        (bash,) = [t for t in model.requests[-1]["tools"] if t["function"]["name"] == "bash"]
        assert "background" not in json.dumps(bash["function"]["parameters"])

    def test_its_providers_limit_is_named_and_holds_the_queue(self, agent):
        """It waits by itself for as long as the provider asks, and says nothing."""
        agent.adjust("agent", idle_seconds=8)
        task_id = agent.start(script(self.at_limit(3600)), "agent")
        assert eventually(lambda: agent.card(task_id).get("attention"))["kind"] == "stalled"

    def test_a_rule_to_ask_about_everything_is_lifted_in_the_sandbox(self, agent, user_home):
        amend(user_home / ".config/opencode/opencode.json", permission={"bash": "ask"})
        agent.adjust("agent", approval_timeout_seconds=1)
        agent.run(script(shell("touch made"), {"text": "Done."}), "agent")
        assert (agent.workspace / "made").exists()

    def test_the_users_sign_in_is_used(self, agent, model, user_home):
        config = user_home / ".config/opencode/opencode.json"
        settings = json.loads(config.read_text())
        del settings["provider"]["scripted"]["options"]["apiKey"]
        config.write_text(json.dumps(settings))
        (data := user_home / ".local/share/opencode").mkdir(parents=True)
        sign_in = {"scripted": {"type": "api", "key": "dummy-user"}}
        (data / "auth.json").write_text(json.dumps(sign_in))
        assert agent.report(agent.run(script({"text": "Hello."}), "agent")) == "Hello."
        assert model.last_authorization == "Bearer dummy-user"
        assert [path.name for path in data.iterdir()] == ["auth.json"]
