"""Copies the user's git settings, so that a worker commits as they do and ignores what they do."""

import os
import re
import subprocess
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.system.paths import system_program
from persona_tasks.system.variables import without_login

_CONFIGS = (".gitconfig", ".config/git/config")
_LISTS = (".config/git/ignore", ".config/git/attributes")
FILES = (*_CONFIGS, *_LISTS)

# Credentials; signing, whose keys are hidden; and what would start a service or write to a log.
_DROPPED = re.compile(
    r"(credential|sendemail|imap|gpg|maintenance|trace2)\..*|core\.(askpass|fsmonitor)"
    r"|.*\.(extraheader|cookiefile|sslkey|sslcert|gpgsign|[\w-]*(token|pass(word)?|secret|key))",
    re.I,
)
_INCLUDE = re.compile(r"include(if\..*)?\.path", re.I | re.S)
_NAMED_FILES = ("core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template")
_MOST_DEPTH = 10  # git's own limit
_GIT_SECONDS = 10


def copy_settings(home: PrivateHome, originals: dict[str, Path]) -> None:
    for name in _LISTS:
        home.link(name, originals[name])
    for name in _CONFIGS:
        _copy(home, name, originals[name], 0)


def _copy(home: PrivateHome, name: str, original: Path, depth: int) -> None:
    """An included file gets a copy of its own, so that git still decides whether it applies."""
    if depth > _MOST_DEPTH or not (original.is_file() and os.access(original, os.R_OK)):
        return
    lines = []
    for number, (key, value) in enumerate(_settings_in(original)):
        if _DROPPED.fullmatch(key):
            continue
        if value.startswith("~/"):
            value = os.path.expanduser(value)
        if _INCLUDE.fullmatch(key):
            included = f"{name}.{number}"
            _copy(home, included, original.parent / value, depth + 1)
            value = Path(included).name
            key = key.replace(":./", f":{original.parent}/").replace(":~/", f":{Path.home()}/")
        elif key in _NAMED_FILES and os.path.isabs(value) and os.path.exists(value):
            home.readable.add(Path(value))
        lines.append(_written(without_login(key), without_login(value)))
    home.copy(name, original, os.fsencode("".join(lines)))


def _settings_in(config: Path) -> list[tuple[str, str]]:
    if (git := system_program("git")) is None:
        return []
    listing = [git, "config", "--file", str(config), "--no-includes", "--null", "--list"]
    try:
        listed = subprocess.check_output(
            listing, cwd="/", env={}, stderr=subprocess.DEVNULL, timeout=_GIT_SECONDS
        )
    except subprocess.SubprocessError:
        raise TaskError(
            Code.HOST_UNAVAILABLE, f"Git cannot read {config}. Correct that file."
        ) from None
    entries = (each.partition("\n") for each in os.fsdecode(listed).split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def _written(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, has_subsection, name = rest.rpartition(".")
    heading = f"{section} {_quoted(subsection)}" if has_subsection else section
    return f"[{heading}]\n\t{name} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
