"""The real agents, pinned and cut off from everything but the scripted model."""

import json
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.support.model import script
from tests.support.rig import eventually
from tests.support.user import REAL_ENVIRONMENT

PACKAGES = ("@agentclientprotocol/codex-acp@2.13.0", "opencode-ai@1.19.5")
FURTHER_PACKAGES = {
    "claude-agent-acp": "@agentclientprotocol/claude-agent-acp@0.117.1",
    "gemini": "@google/gemini-cli@0.72.0",
}
ERRAND = script({"text": "Looked."})
SKILL = "---\nname: sailing\ndescription: canary-skill\n---\nSail."
QUESTION = {
    "question": "Which database?",
    "header": "Database",
    "options": [
        {"label": "SQLite", "description": "One file"},
        {"label": "Postgres", "description": "A server"},
    ],
}


def node_modules(name, *packages):
    """Install npm packages inside the virtual environment, once."""
    folder = Path(sys.prefix, "npm", name)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        marker = folder / "installed"
        if not marker.exists() or marker.read_text() != str(packages):
            options = ["--silent", "--ignore-scripts", "--no-package-lock", "--prefix", folder]
            subprocess.run(
                ["npm", "install", *options, *packages], env=REAL_ENVIRONMENT, check=True
            )
            marker.write_text(str(packages))
    return folder / "node_modules"


def program(name):
    """The path of `codex`, `codex-acp`, `opencode`, `claude-agent-acp` or `gemini`."""
    if name in FURTHER_PACKAGES:
        return str(node_modules(name, FURTHER_PACKAGES[name]) / ".bin" / name)
    modules = node_modules("agents", *PACKAGES)
    if name == "opencode":  # its launcher would need an install script
        return str(min(modules.glob("opencode-*-*/bin/opencode"), key=lambda path: len(str(path))))
    return str(modules / ".bin" / name)


def codex_environment(model, user_home):
    """Writes the user's Codex settings, and returns the variables that go with them."""
    (user_home / ".codex").mkdir(parents=True, exist_ok=True)
    features = ("apps", "plugins", "remote_plugin", "daemon_auto_start")
    lines = [
        'model = "scripted"',
        'model_provider = "scripted"',
        'web_search = "disabled"',
        "check_for_update_on_startup = false",
        *(f"[{table}]\nenabled = false" for table in ("analytics", "feedback")),
        "[features]",
        *(f"{feature} = false" for feature in features),
        "[model_providers.scripted]",
        f'name = "scripted"\nbase_url = "{model.url}/v1"',
        'wire_api = "responses"\nenv_key = "SCRIPTED_KEY"\n',
    ]
    (user_home / ".codex/config.toml").write_text("\n".join(lines))
    return {"SCRIPTED_KEY": "dummy", "NO_BROWSER": "1", "DO_NOT_TRACK": "1"}


def opencode_environment(model, user_home):
    """Writes the user's OpenCode settings, and returns the variables that go with them."""
    options = {"baseURL": f"{model.url}/v1", "apiKey": "dummy"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options}
    provider["models"] = {"scripted": {}, "priced": {"cost": {"input": 2, "output": 10}}}
    settings = {
        "model": "scripted/scripted",
        "provider": {"scripted": provider},
        "enabled_providers": ["scripted"],
        "permission": {"bash": {"*": "allow", "touch asked*": "ask"}, "webfetch": "deny"},
        "autoupdate": False,
        "share": "disabled",
    }
    (folder := user_home / ".config/opencode").mkdir(parents=True, exist_ok=True)
    (folder / "opencode.json").write_text(json.dumps(settings, indent=2))
    off = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD CLAUDE_CODE EXTERNAL_SKILLS"
    quiet = {f"OPENCODE_DISABLE_{name}": "1" for name in off.split()}
    return quiet | {"OPENCODE_PURE": "1", "npm_config_offline": "true", "DO_NOT_TRACK": "1"}


def claude_environment(model):
    off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    return {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"} | dict.fromkeys(off, "1")


def gemini_environment(model, user_home):
    """Writes the user's Gemini CLI settings, and returns the variables that go with them."""
    settings = {
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
    }
    (user_home / ".gemini").mkdir(parents=True, exist_ok=True)
    (user_home / ".gemini/settings.json").write_text(json.dumps(settings))
    return {"GOOGLE_GEMINI_BASE_URL": model.url, "GEMINI_API_KEY": "dummy"}


def use(rig, preset, command, environment):
    """Make that agent the rig's worker `agent`."""
    worker = {"preset": preset, "command": command, "env": environment, "pass_env": []}
    rig.configure({"agent": worker | {"startup_timeout_seconds": 120}})
    return rig


def amend(path, **changes):
    """Change a JSON file of settings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def answer_question(agent, step, text):
    task_id = agent.start(script(step, {"text": "Thanks."}), "agent")
    attention = eventually(lambda: agent.card(task_id).get("attention"))
    assert "Which database?" in attention["question"] and "SQLite" in attention["question"]
    assert agent.call("tasks.send", taskId=task_id, prompt=text)["answered"]
    assert agent.report(agent.client.wait(task_id)) == "Thanks."
