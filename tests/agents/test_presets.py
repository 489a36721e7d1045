"""The real Codex and OpenCode read the user's own settings as a worker. The model is scripted."""

import json
import os
import subprocess

import pytest

from tests.support import agents
from tests.support.agents import use
from tests.support.model import script, shell
from tests.support.scan import files_holding

HELLO = script({"text": "Hello."})


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def skill(folder, name):
    text = f"---\nname: {name}\ndescription: Use for {name}-work.\n---\nDo it.\n"
    write(folder / name / "SKILL.md", text)


def unheard(agent, model, *words):
    """Those that the model is not told in a task."""
    assert agent.report(agent.run(HELLO, "agent")) == "Hello."
    return [each for each in words if each not in json.dumps(model.requests[-1])]


class TestCodex:
    @pytest.fixture
    def agent(self, rig, model, user_home):
        self.environment = agents.codex_environment(model, user_home)
        self.config = user_home / ".codex/config.toml"
        return use(rig, "codex", [agents.program("codex-acp")], self.environment)

    def set(self, line):
        self.config.write_text(f"{line}\n{self.config.read_text()}")

    def touch(self, agent, *names):
        calls = [{"cmd": f"touch {name}", "login": False} for name in names]
        steps = [{"tool": "exec_command", "args": arguments} for arguments in calls]
        assert agent.report(agent.run(script(*steps, {"text": "Done."}), "agent")) == "Done."
        return os.listdir(agent.workspace)

    def test_the_users_rules_hold(self, agent, user_home):
        rule = 'prefix_rule(pattern = ["touch", "forbidden"], decision = "forbidden")'
        write(user_home / ".codex/rules/mine.rules", rule)
        assert self.touch(agent, "forbidden", "allowed") == ["allowed"]

    def test_a_hook_that_the_user_trusts_holds(self, agent, user_home):
        guard = {"type": "command", "command": "! grep -q forbidden || { echo No >&2; exit 2; }"}
        write(
            user_home / ".codex/hooks.json",
            json.dumps({"hooks": {"PreToolUse": [{"hooks": [guard]}]}}),
        )
        (hook,) = self.hooks(agent, user_home)
        self.set(f'hooks.state."{hook["key"]}".trusted_hash = "{hook["currentHash"]}"')
        assert self.touch(agent, "forbidden", "allowed") == ["allowed"]

    def hooks(self, agent, user_home):
        """As the user's own Codex lists them."""
        hello = {"clientInfo": {"name": "test", "version": "1"}}
        with subprocess.Popen(
            [agents.program("codex"), "app-server"],
            env={"PATH": os.environ["PATH"], "HOME": str(user_home)} | self.environment,
            cwd=agent.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as server:
            for name, params in (("initialize", hello), ("hooks/list", {})):
                call = {"id": name, "method": name, "params": params}
                print(json.dumps(call), file=server.stdin, flush=True)
                reply = next(r for r in map(json.loads, server.stdout) if r.get("id") == name)
        return reply["result"]["data"][0]["hooks"]

    def test_the_users_instructions_and_skills_reach_the_model(self, agent, model, user_home):
        write(user_home / ".codex/AGENTS.md", "Mind the wombat.")
        skill(user_home / ".codex/skills", "quoll")
        skill(user_home / ".agents/skills", "bilby")
        assert unheard(agent, model, "Mind the wombat.", "quoll-work", "bilby-work") == []
        assert os.listdir(user_home / ".codex/skills") == ["quoll"]

    @pytest.mark.parametrize("path", ["mine.md", "../.codex/mine.md", "~/.codex/mine.md"])
    def test_a_path_means_what_it_means_to_the_users_codex(self, agent, model, user_home, path):
        write(user_home / ".codex/mine.md", "You are a numbat.")
        self.set(f'model_instructions_file = "{path}"')
        assert unheard(agent, model, "You are a numbat.") == []

    @pytest.mark.parametrize("layer", ["user", "project"])
    def test_forget_takes_its_state_wherever_the_user_keeps_theirs(self, agent, user_home, layer):
        elsewhere = f'sqlite_home = "{user_home}/state"\nlog_dir = "{user_home}/logs"'
        if layer == "user":
            self.set(elsewhere)
        else:
            self.set(f'projects."{agent.workspace}".trust_level = "trusted"')
            write(agent.workspace / ".codex/config.toml", elsewhere)
        card = agent.run(f"canary-prompt {HELLO}", "agent")
        assert agent.report(card) == "Hello."
        assert "worker_history" not in agent.forget(card["taskId"])["outOfReach"]
        assert files_holding("canary-prompt", agent.folder) == []

    def test_a_built_in_provider_needs_no_sign_in(self, agent, model):
        self.config.write_text(self.config.read_text().replace('er = "scripted"', 'er = "ollama"'))
        environment = self.environment | {"CODEX_OSS_BASE_URL": f"{model.url}/v1"}
        use(agent, "codex", [agents.program("codex-acp")], environment)
        assert agent.report(agent.run(HELLO, "agent")) == "Hello."


class TestOpenCode:
    @pytest.fixture
    def agent(self, rig, model, user_home):
        environment = agents.opencode_environment(model, user_home)
        del environment["OPENCODE_DISABLE_CLAUDE_CODE"]
        del environment["OPENCODE_DISABLE_EXTERNAL_SKILLS"]
        self.config = user_home / ".config/opencode/opencode.json"
        return use(rig, "opencode", [agents.program("opencode"), "acp"], environment)

    def set(self, **settings):
        self.config.write_text(json.dumps(json.loads(self.config.read_text()) | settings))

    def test_the_users_instructions_and_skills_reach_the_model(self, agent, model, user_home):
        write(user_home / ".claude/CLAUDE.md", "Mind the wombat.")
        write(user_home / "notes/style.md", "Feed the dingo.")
        write(user_home / ".config/role.md", "You are a numbat.")
        skill(user_home / ".config/opencode/skills", "quoll")
        skill(user_home / ".agents/skills", "bilby")
        self.set(instructions=["~/notes/*.md"], agent={"build": {"prompt": "{file:../role.md}"}})
        told = ("the wombat.", "the dingo.", "a numbat.", "quoll-work", "bilby-work")
        assert unheard(agent, model, *told) == []

    def test_a_rule_about_the_users_home_holds(self, agent, model, user_home):
        for name in ("secret", "open"):
            write(user_home / name / "note", f"{name}-words")
        self.set(permission={"external_directory": {"~/secret/*": "deny"}})
        steps = [shell(f"cat {user_home}/{name}/note") for name in ("secret", "open")]
        transcript = agent.transcript(agent.run(script(*steps, {"text": "Done."}), "agent"))
        assert "open-words" in transcript and "secret-words" not in transcript
