"""Claude Code, through claude-agent-acp.

Anthropic's terms do not let another product use a claude.ai subscription, so that sign-in is never
given to a worker.
"""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.presets.preset import Preset, Rights
from persona_tasks.runner.presets.users_settings import (
    bring,
    files_named_in,
    imported_by,
    json_settings,
    table_in,
)
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.system import variables
from persona_tasks.system.paths import users_folder

_KEY = "ANTHROPIC_API_KEY"
_SIGN_INS = (
    _KEY,
    "ANTHROPIC_AUTH_TOKEN",
    *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")),
)
_FROM_HOME = re.compile(r"^((?!Bash)\w+\(|)~/")
_LINKED = ("CLAUDE.md", "rules", "skills", "agents", "commands", "hooks", "output-styles")
# Its variables are given apart, so that keys among them are redacted. The rest would put a task's
# state elsewhere, or make it sign in another way.
_DROPPED = ("env", "autoMemoryDirectory", "plansDirectory", "statusLine", "forceLoginMethod")


def further_variables(environment: dict[str, str], keys: Path) -> dict[str, str]:
    further = _variables_in_settings()
    if any(map((further | environment).get, _SIGN_INS)) or _users_settings().get("apiKeyHelper"):
        return further
    if key := _console_key():
        return further | key
    raise TaskError(
        Code.HOST_UNAVAILABLE,
        f"Claude Code has no key. Put {_KEY}=... in {keys}, or run "
        "`claude auth login --console`. Anthropic's terms do not let another product use "
        "a claude.ai subscription.",
    )


def prepare_home(home: PrivateHome, rights: Rights) -> None:
    folder = _users_folder()
    for name in _LINKED:
        home.link(f".claude/{name}", folder / name)
    home.link_each(".claude/plugins", folder / "plugins", but=["data", "store"])
    settings = {key: value for key, value in _users_settings().items() if key not in _DROPPED}
    rules = table_in(settings, "permissions")
    others = [value for key, value in settings.items() if key not in ("permissions", "sandbox")]
    imported = imported_by([folder / "CLAUDE.md", *folder.glob("rules/**/*.md")])
    bring(home, [*imported, *files_named_in(others)], folder, ".claude")
    if rules:
        settings["permissions"] = _in_users_home(rules)
    if isinstance(helper := settings.get("apiKeyHelper"), str):
        settings["apiKeyHelper"] = f"export HOME={shlex.quote(str(Path.home()))}; {helper}"
    if rights.is_confined:  # its own would ask to leave it, and adds nothing
        settings["sandbox"] = {"enabled": False}
    elif "sandbox" in settings:
        settings["sandbox"] = _in_users_home(settings["sandbox"])
    home.write(".claude/settings.json", json.dumps(settings).encode())


def _in_users_home(rules: Any) -> Any:
    """In a task, `~` is the private home. A rule writes an absolute path with two slashes."""
    if isinstance(rules, dict):
        return {key: _in_users_home(inner) for key, inner in rules.items()}
    if isinstance(rules, list):
        return rules + [other for each in rules if (other := _in_users_home(each)) != each]
    if isinstance(rules, str):
        return _FROM_HOME.sub(lambda at: f"{at[1] and at[1] + '/'}{Path.home()}/", rules)
    return rules


def _variables_in_settings() -> dict[str, str]:
    return {
        name: str(value)
        for name, value in table_in(_users_settings(), "env").items()
        if name not in (*variables.SESSION_FOLDERS, "CLAUDE_CODE_TMPDIR", "CLAUDE_CODE_OAUTH_TOKEN")
    }


def _console_key() -> dict[str, str]:
    state = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    key = json_settings(state).get("primaryApiKey")
    return {_KEY: key} if isinstance(key, str) else {}


def _users_settings() -> dict[str, Any]:
    return json_settings(_users_folder() / "settings.json")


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
    stored_variables=(_variables_in_settings, _console_key),
    confined={"IS_SANDBOX": "1"},  # or as root it would ask for everything
)
