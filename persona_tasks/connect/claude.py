"""Claude Code: a server in `.claude.json`, and rules in `settings.json` that allow its tools."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from persona_tasks.connect import files
from persona_tasks.connect.files import FileEdit
from persona_tasks.connect.hooks import WHILE_TASKS_RUN_SECONDS, Hook, Hooks
from persona_tasks.connect.host import APPROVED_TOOLS, SERVER, Registration, server_command, words
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.system import jsonc

NEXT_STEP = "Start Claude Code again, and ask it to delegate something."
HOOKS = Hooks(
    lambda: _settings_path(),
    (
        Hook("SessionStart", ("hook",), is_for_recall=True),
        Hook("UserPromptSubmit", ("hook",), is_for_recall=True),
        # Its tool calls name no session, so only a hook can tie them to one.
        Hook("PreToolUse", ("hook",), f"mcp__{SERVER}__.*"),
        Hook("UserPromptSubmit", ("wake",)),
        Hook("Stop", ("wake",), options={"asyncRewake": True, "timeout": WHILE_TASKS_RUN_SECONDS}),
        Hook("SessionEnd", ("wake",)),
    ),
)

_KEYS = ("mcpServers", SERVER)
_ALLOWED = ("permissions", "allow")
_RULES = [f"mcp__{SERVER}__{tool}" for tool in APPROVED_TOOLS]
_DEFAULTS = {"alwaysLoad": True}  # or the model must first find the tools by a search
_COMMAND_SECONDS = 60


def registration() -> Registration | None:
    files.examine(_settings_path(), _rules)
    entry = files.examine(_state_path(), _entry)
    if entry is None:
        return None
    return Registration(_state_path(), words(entry.get("command"), entry.get("args")))


def connect(home: Home) -> list[FileEdit]:
    program, *arguments = server_command(home)

    def register(text: str) -> str:
        old = _entry(text) or {}
        kept = {} if "url" in old else old
        wanted = {"type": "stdio", "command": program, "args": arguments}
        return jsonc.put(text, _KEYS, _DEFAULTS | kept | wanted)

    def allow(text: str) -> str:
        for rule in _RULES:
            if rule not in (rules := _rules(text)):
                text = jsonc.put(text, (*_ALLOWED, len(rules)), rule)
        return text

    return files.plan(_state_path(), register) + files.plan(_settings_path(), allow)


def disconnect() -> list[FileEdit]:
    def unregister(text: str) -> str:
        return text if _entry(text) is None else jsonc.remove(text, _KEYS)

    def disallow(text: str) -> str:
        for rule in _RULES:
            while rule in (rules := _rules(text)):
                text = jsonc.remove(text, (*_ALLOWED, rules.index(rule)))
        return text

    return files.plan(_state_path(), unregister) + files.plan(_settings_path(), disallow)


def apply(change: FileEdit) -> None:
    """A running Claude Code rewrites `.claude.json`, so its own command is the safer writer."""
    program = shutil.which("claude")
    # To that command an empty file is a damaged one.
    if program is None or change.path != _state_path() or not change.before.strip():
        change.write()
        return
    if registration():
        _run(program, "remove", SERVER)
    if entry := _entry(change.after.removeprefix("\ufeff")):
        _run(program, "add-json", SERVER, json.dumps(entry))


def _run(program: str, verb: str, *arguments: str) -> None:
    try:
        subprocess.run(
            [program, "mcp", verb, "--scope", "user", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_COMMAND_SECONDS,
            check=True,
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        cause = (error.stderr or b"").decode(errors="replace").strip() or "it did not say why"
        raise TaskError(
            Code.HOST_UNAVAILABLE,
            f"`claude mcp {verb}` failed ({cause}). "
            "Repair Claude Code, or make the change that --print shows by hand.",
        ) from None


def _state_path() -> Path:
    return files.folder_from("CLAUDE_CONFIG_DIR", "~") / ".claude.json"


def _settings_path() -> Path:
    return files.folder_from("CLAUDE_CONFIG_DIR", "~/.claude") / "settings.json"


def _entry(text: str) -> Any:
    if text.strip():
        json.loads(text)  # Claude Code takes no comments in this file, and would start a new one
    return jsonc.get(text, _KEYS)


def _rules(text: str) -> list[object]:
    return jsonc.get(text, _ALLOWED, list) or []
