"""The real Gemini CLI as a worker, through its preset. The model is scripted."""

import json

import pytest

from tests.support import agents
from tests.support.agents import SKILL, amend, use
from tests.support.model import script
from tests.support.steering_cases import SteeringCases, served
from tests.support.user import write
from tests.support.worker_cases import WorkerCases


class TestGemini(WorkerCases, SteeringCases):
    command = "/memory"
    has_router = True
    priced_model = ("gemini-2.5-pro", "gemini-2.5-pro")

    @pytest.fixture
    def agent(self, rig, model, user_home):
        environment = agents.gemini_environment(model, user_home)
        return use(rig, "gemini", [agents.program("gemini"), "--acp"], environment)

    def shell(self, command, ask=False, **more):
        return {"tool": "run_shell_command", "args": {"command": command, **more}}

    def write(self, path, text):
        return {"tool": "write_file", "args": {"file_path": str(path), "content": text}}

    def in_background(self, command):
        return [self.shell(command, is_background=True)]

    def subagent(self):
        done = script({"tool": "complete_task", "args": {"result": {"response": "Looked."}}})
        return [{"tool": "invoke_agent", "args": {"agent_name": "generalist", "prompt": done}}]

    def at_limit(self, seconds):
        daily = {"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}
        details = [{"@type": "type.googleapis.com/google.rpc.QuotaFailure"} | daily]
        return {"status": 429, "error": {"status": "RESOURCE_EXHAUSTED", "details": details}}

    def allow_everything(self, agent, user_home):
        rule = '[[rule]]\npriority = 900\ntoolName = "*"\ndecision = "allow"'
        write(user_home, {".gemini/policies/mine.toml": rule})

    def ask_in_sandbox(self, agent, user_home):
        amend(user_home / ".gemini/settings.json", security={"disableYoloMode": True})

    def test_on_auto_it_leaves_out_only_its_routers_call(self, agent, model):
        model.served.clear()
        card = agent.run(script({"text": "Hello.", "tokens": {"input": 7000}}), "agent")
        assert (card["usage"]["inputTokens"], served(model)["inputTokens"]) == (7000, 7100)
        assert card["model"] == model.requests[-1]["model"]

    def test_it_has_the_users_guidance_and_key_but_not_their_history(self, rig, model, user_home):
        environment = agents.gemini_environment(model, user_home)
        del environment["GEMINI_API_KEY"]
        use(rig, "gemini", [agents.program("gemini"), "--acp"], environment)
        assert "GEMINI_API_KEY" in rig.tool()["workers"][-1]["reason"]
        guidance = {
            "GEMINI.md": "@./docs/a.md",
            "docs/a.md": "canary-instruction",
            "skills/sailing/SKILL.md": SKILL,
        }
        write(user_home / ".gemini", guidance | {".env": "GEMINI_API_KEY=dummy-users-key"})
        write(rig.workspace, {".gemini/settings.json": '{"tools": {"sandbox": "no-such-program"}}'})
        before = sorted(user_home.rglob("*"))
        assert rig.report(rig.run(script({"text": "Hello."}), "agent")) == "Hello."
        request = json.dumps(model.requests[-1])
        assert "canary-instruction" in request and "canary-skill" in request
        assert model.last_authorization == "dummy-users-key"
        assert sorted(user_home.rglob("*")) == before
