"""Gemini CLI, through `gemini --acp`."""

import json
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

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

NO_YOLO = "PERSONA_TASKS_NO_YOLO"  # tells the runner of the user's `disableYoloMode`

_KEYS = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_SIGN_INS = ("oauth_creds.json", "google_accounts.json")
_LINKED = ("skills", "agents", "commands", "hooks", "trustedFolders.json")
# The first could lead back to persona-tasks, and the second log a task's text elsewhere.
_DROPPED = ("mcpServers", "telemetry")
# ACP does not tell that the model's reply was cut or blocked. A hook is told.
_NOTE_FINISH = (
    """grep -o '"finishReason":"[A-Z_]*"' | sed 's/.*/{&}/' >> ~/.gemini/tmp/finishes.jsonl"""
)
_READ_ONLY = """
[[rule]]
toolName = ["run_shell_command", "write_file", "replace", "save_memory", "invoke_agent"]
decision = "deny"
priority = 999
"""


def further_variables(environment: dict[str, str], keys: Path) -> dict[str, str]:
    further = _variables_in_file()
    if table_in(_users_settings(), "security").get("disableYoloMode"):
        further[NO_YOLO] = "1"
    has_key = any(map((further | environment).get, _KEYS))
    if (
        has_key
        or _has_sign_in()
        or _chosen_sign_in() in ("vertex-ai", "compute-default-credentials")
    ):
        return further
    raise TaskError(
        Code.HOST_UNAVAILABLE,
        f"Gemini CLI has no sign-in. Put GEMINI_API_KEY=... in {keys}, or run `gemini` and sign "
        "in with Google.",
    )


def prepare_home(home: PrivateHome, rights: Rights) -> None:
    folder = _users_folder()
    for name in _SIGN_INS:
        home.link_sign_in(f".gemini/{name}", folder / name)
    instructions = list(folder.glob("*.md"))  # its settings may give GEMINI.md another name
    for name in (*_LINKED, *(each.name for each in instructions)):
        home.link(f".gemini/{name}", folder / name)
    for name in ("extensions", "policies"):
        home.link_each(f".gemini/{name}", folder / name)
    if rights.is_denied and not rights.is_confined:  # the user's own policies may allow these
        home.write(".gemini/policies/persona-tasks.toml", _READ_ONLY.encode())
    home.link(".agents", Path.home() / ".agents")
    settings = {key: value for key, value in _users_settings().items() if key not in _DROPPED}
    bring(home, files_named_in(settings), folder, ".gemini")
    for path in imported_by(instructions):  # it imports no link that leads out of its folder
        if path.is_relative_to(folder) and home.readable.isdisjoint(path.parents):
            home.write(f".gemini/{path.relative_to(folder)}", path.read_bytes())
    home.write(".gemini/settings.json", json.dumps(_for_a_task(settings)).encode())


def _for_a_task(settings: dict[str, Any]) -> dict[str, Any]:
    def changed(key: str, **changes: object) -> dict[str, Any]:
        return {key: table_in(settings, key) | changes}

    theirs = table_in(settings, "hooks").get("AfterModel")
    own = {"hooks": [{"type": "command", "name": "persona-tasks", "command": _NOTE_FINISH}]}
    if _chosen_sign_in() == "oauth-personal" and not _has_sign_in():  # it would open a browser
        settings = settings | changed("security", auth={})
    return (
        settings
        | changed("general", enableAutoUpdate=False, checkpointing={"enabled": False})
        | changed("hooks", AfterModel=[*(theirs if isinstance(theirs, list) else ()), own])
    )


def _variables_in_file() -> dict[str, str]:
    told = dotenv_values(_users_folder() / ".env").items()
    return {name: text for name, text in told if text and name not in variables.SESSION_FOLDERS}


def _has_sign_in() -> bool:
    return _chosen_sign_in() == "oauth-personal" and (_users_folder() / _SIGN_INS[0]).exists()


def _chosen_sign_in() -> object:
    return table_in(_users_settings(), "security", "auth").get("selectedType")


def _users_settings() -> dict[str, Any]:
    return json_settings(_users_folder() / "settings.json")


def _users_folder() -> Path:
    return users_folder("GEMINI_CLI_HOME", "") / ".gemini"


PRESET = Preset(
    settings={
        "command": ["gemini", "--acp"],
        "pass_env": [*_KEYS, "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"],
        # A container, which a project's settings can ask for, would not have the task's folders.
        "env": {"GEMINI_CLI_NO_RELAUNCH": "1", "NO_BROWSER": "true", "GEMINI_SANDBOX": "false"},
        "startup_timeout_seconds": 60,
        "description": "Gemini CLI: a coding agent with shell and file tools",
    },
    install="npm install -g @google/gemini-cli",
    prepare_home=prepare_home,
    further_variables=further_variables,
    stored_variables=(_variables_in_file,),
    confined={"GEMINI_CLI_TRUST_WORKSPACE": "true"},  # or it has no mode in which it does not ask
)
