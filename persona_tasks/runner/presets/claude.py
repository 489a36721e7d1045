"""Claude Code, through claude-agent-acp.

Anthropic's terms do not let another product use a claude.ai subscription, so that sign-in is never
given to a worker.
"""

import json
import os
from pathlib import Path
from typing import Any

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.presets.preset import Preset, Rights
from persona_tasks.runner.presets.users_settings import files_named_in, json_settings
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.system import variables
from persona_tasks.system.paths import users_folder

_KEY = "ANTHROPIC_API_KEY"
_SIGN_INS = (
    _KEY,
    "ANTHROPIC_AUTH_TOKEN",
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")),
)
_LINKED = ("rules", "skills", "agents", "commands", "hooks", "output-styles")
# Its variables are given apart, so that keys among them are redacted. The rest would put a task's
# state elsewhere, or make it sign in another way.
_DROPPED = ("env", "autoMemoryDirectory", "plansDirectory", "statusLine", "forceLoginMethod")


def further_variables(environment: dict[str, str]) -> dict[str, str]:
    settings = json_settings(_users_folder() / "settings.json")
    told = settings.get("env")
    further = {
        name: str(value)
        for name, value in (told.items() if isinstance(told, dict) else ())
        if name not in (*variables.SESSION_FOLDERS, "CLAUDE_CODE_TMPDIR", "CLAUDE_CODE_OAUTH_TOKEN")
    }
    if any(map((further | environment).get, _SIGN_INS)) or settings.get("apiKeyHelper"):
        return further
    state = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    if isinstance(key := json_settings(state).get("primaryApiKey"), str):  # of a Console sign-in
        return further | {_KEY: key}
    raise TaskError(
        Code.HOST_UNAVAILABLE,
        f"Claude Code has no key. Put {_KEY}=... in keys.env, or run "
        "`claude auth login --console`. Anthropic's terms do not let another product use "
        "a claude.ai subscription.",
    )


def prepare_home(home: PrivateHome, rights: Rights) -> None:
    folder = _users_folder()
    for name in (*_LINKED, *(each.name for each in folder.glob("*.md"))):  # CLAUDE.md may import
        home.link(f".claude/{name}", folder / name)
    home.link_each(".claude/plugins", folder / "plugins", but=["data", "store"])
    told = json_settings(folder / "settings.json")
    settings: dict[str, Any] = {key: value for key, value in told.items() if key not in _DROPPED}
    if rights.is_confined:  # its own would ask to leave it, and adds nothing
        settings["sandbox"] = {"enabled": False}
    for path in files_named_in(settings, folder):
        home.link(f".claude/{path.relative_to(folder)}", path, unless_reached=True)
    home.write(".claude/settings.json", json.dumps(settings).encode())


def _users_folder() -> Path:
    return users_folder("CLAUDE_CONFIG_DIR", ".claude")


PRESET = Preset(
    settings={
        "command": ["claude-agent-acp"],
        "pass_env": [_KEY, "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"],
        "env": {"DISABLE_AUTOUPDATER": "1"},
        "startup_timeout_seconds": 60,
        "description": "Claude Code: a coding agent with shell and file tools",
    },
    install="npm install -g @agentclientprotocol/claude-agent-acp",
    agents_program="claude",
    prepare_home=prepare_home,
    further_variables=further_variables,
    confined={"IS_SANDBOX": "1"},  # or as root it would ask for everything
)
