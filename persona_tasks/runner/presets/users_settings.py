"""Reading the settings of a user's own agents."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.system import jsonc

_HOME = re.compile(r"^\$\{?HOME\}?/")
_OUTPUT = re.compile(r"(>|\btee( -a)? )\s*\S+")
_IMPORT = re.compile(r"(?<!\S)@(\S*[^\s.,;:)])")


def json_settings(path: Path) -> dict[str, Any]:
    """The caller must not change them."""
    try:
        if not path.exists():
            return {}
        found = path.stat()
        return _parsed(path, (found.st_ino, found.st_size, found.st_ctime_ns))
    except (OSError, ValueError) as error:
        raise TaskError(Code.HOST_UNAVAILABLE, f"Correct {path}: {error}.") from None


@functools.lru_cache(8)  # every call to the daemon looks for keys in them
def _parsed(path: Path, _version: object) -> dict[str, Any]:
    return dict(jsonc.get(path.read_text("utf-8-sig"), ()))


def table_in(outer: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        outer = inner if isinstance(inner := outer.get(key), dict) else {}
    return outer


def files_named_in(value: Any) -> Iterator[Path]:
    """Instructions, or a hook's script. Not a hook's log, which would get a task's text."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from files_named_in(inner)
    elif isinstance(value, str):
        words = _OUTPUT.sub("", value).split()
        for word in {value, *(re.sub("['\";]", "", word) for word in words)}:
            path = Path(os.path.normpath(os.path.expanduser(_HOME.sub("~/", word))))
            if path.is_absolute() and os.path.isfile(path):
                yield path


def imported_by(instructions: Iterable[Path]) -> set[Path]:
    """The files that these name as `@path`, and those that they name in turn."""
    found: set[Path] = set()
    waiting = list(filter(os.path.isfile, instructions))
    while waiting:
        source = waiting.pop()
        for word in _IMPORT.findall(source.read_text("utf-8-sig", "replace")):
            path = Path(os.path.normpath(source.parent / os.path.expanduser(word)))
            if path not in found and os.path.isfile(path):
                found.add(path)
                waiting.append(path)
    return found


def bring(home: PrivateHome, paths: Iterable[Path], folder: Path, name: str) -> None:
    """Put the user's files where `~` now leads. `name` is the place of the agent's `folder`."""
    for path in paths:
        if path.is_relative_to(folder):  # which is otherwise hidden
            home.link(f"{name}/{path.relative_to(folder)}", path, unless_reached=True)
        elif path.is_relative_to(Path.home()):
            home.point(str(path.relative_to(Path.home())), path)
