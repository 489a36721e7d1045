"""A run's log of checks: one line of JSON when an attempt begins, and one when it has ended."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from persona_tasks.contract.terms import CheckState
from persona_tasks.system.disk import sync_file


class Verdict(Struct, frozen=True):
    exit_code: int | None = None
    problem: str | None = None


class Attempt(Struct, frozen=True, omit_defaults=True):
    number: int
    state: CheckState
    exit_code: int | None = None
    problem: str | None = None  # why it is broken, in our words
    output: bytes | None = None
    redactions: int = 0
    report: bytes | None = None  # the one that was judged, if a repair follows


def append(path: Path, attempt: Attempt) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
        file.write(msgspec.json.encode(attempt) + b"\n")
        file.flush()
        sync_file(file.fileno())


def read(path: Path, cursor: int) -> Iterator[tuple[Attempt, int]]:
    """Each whole record from the cursor on, with the cursor after it."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        file.seek(cursor)
        while (line := file.readline()).endswith(b"\n"):
            try:
                yield msgspec.json.decode(line, type=Attempt), file.tell()
            except msgspec.DecodeError:
                return
