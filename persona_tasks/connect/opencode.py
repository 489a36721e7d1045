"""OpenCode: an entry in its JSONC settings. `opencode mcp` can set no timeout, nor remove one."""

from functools import partial
from pathlib import Path

from persona_tasks.connect import files
from persona_tasks.connect.files import FileEdit
from persona_tasks.connect.host import SERVER, TIMEOUT_SECONDS, Registration, server_command, words
from persona_tasks.home import Home
from persona_tasks.system import jsonc

NEXT_STEP = "Start OpenCode again, and ask it to delegate something."
apply = FileEdit.write

_KEYS = ("mcp", SERVER)


def registration() -> Registration | None:
    for path in _paths():
        entry = files.examine(path, partial(jsonc.get, keys=_KEYS))
        if entry is not None:
            return Registration(path, words(entry.get("command")))
    return None


def connect(home: Home) -> list[FileEdit]:
    def edit(text: str) -> str:
        old = jsonc.get(text, _KEYS) or {}
        wanted = {"type": "local", "command": server_command(home)}
        wanted_timeout = {"timeout": old.get("timeout", TIMEOUT_SECONDS * 1000)}
        if old.get("type") == "remote":
            return jsonc.put(text, _KEYS, wanted | wanted_timeout)
        for key, value in (wanted | wanted_timeout).items():
            text = jsonc.put(text, (*_KEYS, key), value)
        return text

    if found := registration():
        return files.plan(found.path, edit)
    paths = _paths()
    return files.plan(next(filter(Path.exists, paths), paths[1]), edit)


def disconnect() -> list[FileEdit]:
    def edit(text: str) -> str:
        return text if jsonc.get(text, _KEYS) is None else jsonc.remove(text, _KEYS)

    return [change for path in _paths() for change in files.plan(path, edit)]


def _paths() -> list[Path]:
    """OpenCode merges all three, and the first here wins."""
    folder = files.folder_from("XDG_CONFIG_HOME", "~/.config") / "opencode"
    return [folder / name for name in ("opencode.jsonc", "opencode.json", "config.json")]
