"""The real Codex and OpenCode as workers, through their presets. The model is scripted."""

import json

import pytest

from tests.support import agents
from tests.support.agents import use
from tests.support.model import script, shell
from tests.support.worker_cases import WorkerCases


class TestCodex(WorkerCases):
    command = "/status"

    @pytest.fixture
    def agent(self, rig, model, user_home):
        environment = agents.codex_environment(model, user_home)
        return use(rig, "codex", [agents.program("codex-acp")], environment)

    def shell(self, command, ask=False):
        escalation = {"sandbox_permissions": "require_escalated", "justification": "To test."}
        arguments = {"cmd": command, "login": False, "yield_time_ms": 30_000}
        return {"tool": "exec_command", "args": arguments | (escalation if ask else {})}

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


class TestOpenCode(WorkerCases):
    @pytest.fixture
    def agent(self, rig, model, user_home):
        environment = agents.opencode_environment(model, user_home)
        return use(rig, "opencode", [agents.program("opencode"), "acp"], environment)

    def shell(self, command, ask=False):
        return shell(command)  # its settings ask about `touch asked*`

    def test_a_subagents_tokens_count_too(self, agent, model):
        errand = {"description": "Look", "subagent_type": "general"}
        errand["prompt"] = "Look around."
        model.served.clear()
        card = agent.run(script({"tool": "task", "args": errand}, {"text": "Done."}), "agent")
        assert agent.report(card) == "Done."
        assert len(model.served) == 3
        assert card["usage"] == {"inputTokens": 300, "outputTokens": 60}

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
