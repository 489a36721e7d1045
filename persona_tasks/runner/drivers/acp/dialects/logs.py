"""Follows the JSONL logs in an agent's private home, which the worker could fill with anything."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persona_tasks.capture.formats.steps import parse_object
from persona_tasks.contract.limits import MIB
from persona_tasks.system.paths import real

_LONGEST_LINE = 16 * MIB


class Logs:
    """Only lines that hold one of the `marks` are parsed."""

    def __init__(self, home: Path, folder: str, *marks: bytes) -> None:
        self._home, self._folder, self._marks = home, home / folder, marks
        self._offsets: dict[str, int] = {}

    def news(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each whole line that has come since the last call, after its file's path."""
        if not real(self._folder).is_relative_to(real(self._home)):
            return
        for parent, _, names in os.walk(self._folder):
            for path in (os.path.join(parent, name) for name in names if name.endswith(".jsonl")):
                with contextlib.suppress(OSError):
                    yield from ((path, event) for event in self._read(path))

    def _read(self, path: str) -> Iterator[dict[str, Any]]:
        found, offset = os.lstat(path), self._offsets.get(path, 0)
        if found.st_size == offset:
            return
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return
            file.seek(offset if offset < found.st_size else 0)  # it may have been written anew
            while file.tell() < found.st_size:
                line = file.readline(_LONGEST_LINE)
                if not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
                    return
                self._offsets[path] = file.tell()
                if any(mark in line for mark in self._marks) and (event := parse_object(line)):
                    yield event
