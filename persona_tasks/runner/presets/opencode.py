"""OpenCode, through `opencode acp`."""

import json
import os
import re
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.presets.preset import Preset, Rights
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.system import jsonc, variables
from persona_tasks.system.paths import users_folder

_CONTENT = "OPENCODE_CONFIG_CONTENT"
_SETTINGS_FILES = ("config.json", "opencode.json", "opencode.jsonc")
_IN_HOME = (".agents", ".claude/CLAUDE.md", ".claude/skills")  # it reads other agents' guidance
_USERS_HOME = re.compile(rb'(?:(?<=")|(?<=\{file:))(?:~|\$HOME)(?=[/"])|\{env:HOME\}')
_RELATIVE_FILE = re.compile(rb"(?<=\{file:)(?![/{])")
# A rule about certain commands or files still holds in the sandbox.
_ASKS_FOR_ALL = re.compile(rb'("(?:permission|bash|edit|external_directory|\*)"\s*:\s*)"ask"')
# For the file that is read first, since of the rules that match, the last one holds.
_MAY_LOOK_AROUND = b'{"permission": {"external_directory": {"*": "allow"}}}'


def further_variables(_environment: dict[str, str], _keys: Path) -> dict[str, str]:
    """It has models that need no key, so nothing is refused."""
    return variables.own(["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"])


def prepare_home(home: PrivateHome, rights: Rights) -> None:
    data = users_folder("XDG_DATA_HOME", ".local/share") / "opencode"
    for name in ("auth.json", "mcp-auth.json"):
        home.link_sign_in(f".local/share/opencode/{name}", data / name)
    home.cache(".cache/opencode", users_folder("XDG_CACHE_HOME", ".cache") / "opencode")
    for name in _IN_HOME:
        home.link(name, Path.home() / name)
    # Without a model in its settings, it uses the one that was last chosen.
    chosen = users_folder("XDG_STATE_HOME", ".local/state") / "opencode/model.json"
    if chosen.is_file():
        home.write(".local/state/opencode/model.json", chosen.read_bytes())
    settings = users_folder("XDG_CONFIG_HOME", ".config") / "opencode"
    _mirror(home, ".config/opencode", settings, rights)
    if rights.is_confined and not (settings / _SETTINGS_FILES[0]).exists():
        home.write(f".config/opencode/{_SETTINGS_FILES[0]}", _MAY_LOOK_AROUND)
    if (Path.home() / ".opencode").is_dir():
        _mirror(home, ".opencode", Path.home() / ".opencode", rights)


def _mirror(home: PrivateHome, name: str, folder: Path, rights: Rights) -> None:
    """A folder of settings, with each path in them as the user's own OpenCode would read it."""
    home.link_each(name, folder)
    home.readable.update(filter(Path.exists, [folder]))
    for file in filter(Path.is_file, (folder / each for each in _SETTINGS_FILES)):
        text = _USERS_HOME.sub(lambda _: _in_json(Path.home()), file.read_bytes())
        text = _RELATIVE_FILE.sub(lambda _: _in_json(folder) + b"/", text)
        if rights.is_confined and not rights.is_denied:
            text = _ASKS_FOR_ALL.sub(rb'\1"allow"', text)
        home.write(f"{name}/{file.name}", text)


def _only_reading(environment: dict[str, str]) -> dict[str, str]:
    """An agent of our own, since the rules of each agent come after all others."""
    reading = ("read", "glob", "grep", "list", "skill", "todowrite", "webfetch")
    agent = {"mode": "primary", "permission": {"*": "deny"} | dict.fromkeys(reading, "allow")}
    try:
        text = jsonc.put(environment.get(_CONTENT) or "{}", ("agent", "read-only"), agent)
        return {_CONTENT: jsonc.put(text, ("default_agent",), "read-only")}
    except ValueError as error:
        raise TaskError(Code.HOST_UNAVAILABLE, f"Correct {_CONTENT}: {error}.") from None


def _in_json(path: Path) -> bytes:
    return os.fsencode(json.dumps(str(path), ensure_ascii=False)[1:-1])


PRESET = Preset(
    settings={
        "command": ["opencode", "acp"],
        "env": {
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            # Nobody sees a session's title, and OpenCode does not count the tokens that it takes.
            # Its snapshots would copy the workspace, keys and all, where no scrub can read it.
            _CONTENT: '{"agent": {"title": {"disable": true}}, "snapshot": false}',
        },
        "startup_timeout_seconds": 60,
        "description": "OpenCode: a coding agent with shell and file tools",
    },
    install="npm install -g opencode-ai",
    prepare_home=prepare_home,
    further_variables=further_variables,
    denied=_only_reading,
)
