"""Codex: a table in `config.toml`. Its own `codex mcp add` would drop the user's comments."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from persona_tasks.connect import files
from persona_tasks.connect.files import FileEdit
from persona_tasks.connect.hooks import WHILE_TASKS_RUN_SECONDS, Hook, Hooks
from persona_tasks.connect.host import (
    APPROVED_TOOLS,
    SERVER,
    TIMEOUT_SECONDS,
    Registration,
    server_command,
    words,
)
from persona_tasks.home import Home

NEXT_STEP = (
    "Start Codex again, and ask it to delegate something. "
    "Codex now needs this program, so use --remove before you uninstall it."
)
_WHOLE = {"additionalContextLimit": 0}  # recall has its own budget, and Codex would cut it
_HOLDING = {"timeout": WHILE_TASKS_RUN_SECONDS, "statusMessage": "Waiting for delegated tasks"}
HOOKS = Hooks(
    lambda: _path().with_name("hooks.json"),
    (
        Hook("SessionStart", ("hook",), options=_WHOLE, is_for_recall=True),
        Hook("UserPromptSubmit", ("hook",), options=_WHOLE, is_for_recall=True),
        Hook("UserPromptSubmit", ("wake",)),
        Hook("Stop", ("wake", "--hold"), options=_HOLDING),
    ),
    "Codex runs new or changed hooks only once you have trusted them, with /hooks.",
)
apply = FileEdit.write

_SERVERS = "mcp_servers"
_DEFAULTS = {
    "required": True,  # or Codex sends its first request before the tools are listed
    "startup_timeout_sec": 60,
    "tool_timeout_sec": TIMEOUT_SECONDS,
    "tools": {tool: {"approval_mode": "approve"} for tool in APPROVED_TOOLS},
}


def registration() -> Registration | None:
    entry = files.examine(_path(), _entry)
    if entry is None:
        return None
    return Registration(_path(), words(entry.get("command"), entry.get("args")))


def connect(home: Home) -> list[FileEdit]:
    program, *arguments = server_command(home)
    command = {"command": program, "args": arguments}

    def edit(text: str) -> str:
        old = _entry(text) or {}
        new = command | _DEFAULTS | old | command
        new.pop("url", None)  # Codex refuses a server that has both
        return text if new == old else _with_entry(text, new)

    return files.plan(_path(), edit)


def disconnect() -> list[FileEdit]:
    return files.plan(
        _path(), lambda text: text if _entry(text) is None else _with_entry(text, None)
    )


def _path() -> Path:
    return files.folder_from("CODEX_HOME", "~/.codex") / "config.toml"


def _entry(text: str) -> dict[str, Any] | None:
    servers = tomllib.loads(text).get(_SERVERS, {})
    if not isinstance(servers, dict) or not isinstance(servers.get(SERVER, {}), dict):
        raise ValueError(f"{_SERVERS} must be a table of tables")
    return servers.get(SERVER)


def _with_entry(text: str, entry: dict[str, Any] | None) -> str:
    old, document = _entry(text), tomlkit.parse(text)
    servers = document.setdefault(_SERVERS, tomlkit.table(is_super_table=True))
    if entry is None:
        edited = _without_entry(text, document)
    elif old is None:
        edited = _with_new_entry(text, document, entry)
    else:
        for key in old.keys() - entry.keys():
            del servers[SERVER][key]
        for key, value in entry.items():
            if old.get(key) != value:
                servers[SERVER][key] = _on_one_line(value)
        edited = tomlkit.dumps(document)
    # TOML has many ways to write a table, and an edit in the wrong place would move other keys.
    if _entry(edited) != entry or _others(edited) != _others(text):
        raise ValueError(f"its way of writing {_SERVERS} cannot be edited; use [{_SERVERS}.NAME]")
    return edited


def _with_new_entry(text: str, document: tomlkit.TOMLDocument, entry: dict[str, Any]) -> str:
    servers: Any = document[_SERVERS]
    if isinstance(servers, tomlkit.items.InlineTable):
        servers[SERVER] = _on_one_line(entry)
        return tomlkit.dumps(document)
    # At the very end, where it comes between no comment and the table that this describes.
    table = tomlkit.dumps({_SERVERS: {SERVER: {k: _on_one_line(v) for k, v in entry.items()}}})
    return text.removesuffix("\n") + "\n\n" + table if text else table


def _without_entry(text: str, document: tomlkit.TOMLDocument) -> str:
    """To tomlkit, the comments above the next table are the end of ours. They must stay."""
    servers: Any = document[_SERVERS]
    del servers[SERVER]
    lines, edited = text.splitlines(keepends=True), tomlkit.dumps(document)
    matcher = difflib.SequenceMatcher(None, lines, edited.splitlines(keepends=True), autojunk=False)
    kept = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            kept += [line for line in lines[start:end] if line.lstrip().startswith("#")]
        kept += edited.splitlines(keepends=True)[new_start:new_end]
    result = "".join(kept)
    return result.removesuffix("\n") if result.endswith("\n\n") else result


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _on_one_line(inner) for key, inner in value.items()})
    return table


def _others(text: str) -> str:
    settings = tomllib.loads(text)
    servers = settings.pop(_SERVERS, {})
    servers.pop(SERVER, None)
    return repr((settings, servers))  # as text, because nan differs from itself
