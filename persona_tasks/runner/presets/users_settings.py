"""Reading the settings of a user's own agents."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.system import jsonc


def json_settings(path: Path) -> dict[str, Any]:
    try:
        found: dict[str, Any] = jsonc.get(path.read_text("utf-8-sig"), ()) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise TaskError(Code.HOST_UNAVAILABLE, f"Correct {path}: {error}.") from None
    return found


def table_in(outer: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        outer = inner if isinstance(inner := outer.get(key), dict) else {}
    return outer


def files_named_in(value: Any, folder: Path) -> Iterator[Path]:
    """Those in an agent's own folder, which is hidden: its instructions, a hook's script."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from files_named_in(inner, folder)
    elif isinstance(value, str):
        for word in {value, *(word.strip("'\"") for word in value.split())}:
            path = Path(os.path.normpath(os.path.expanduser(word.replace("$HOME/", "~/", 1))))
            if path.is_relative_to(folder) and os.path.isfile(path):
                yield path
