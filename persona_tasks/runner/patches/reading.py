"""Reads a diff that git wrote, file by file."""

import codecs
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_START = b"diff --git "


@dataclass
class FileDiff:
    path: str
    start: int  # in bytes of the whole diff
    end: int = 0
    hunks_start: int | None = None
    renamed_from: str | None = None
    old_mode: str | None = None  # given for a deleted file, and with a change of mode
    new_mode: str | None = None  # given for a new file, and with a change of mode
    is_binary: bool = False
    added: int = 0
    removed: int = 0


def files_of(lines: Iterable[bytes]) -> Iterator[FileDiff]:
    """`lines` keep their ends. A file that became a link comes twice: deleted, then new."""
    file, offset = None, 0
    for line in lines:
        if line.startswith(_START):
            if file:
                yield file
            names = line[len(_START) : -1]  # the same name twice, unless it was renamed
            file = FileDiff(_name(names[: len(names) // 2])[2:], offset)
        elif file and file.hunks_start is not None:
            file.added += line.startswith(b"+")
            file.removed += line.startswith(b"-")
        elif file and line.startswith(b"@@"):
            file.hunks_start = offset
        elif file and not file.is_binary:
            _read_header(file, line[:-1])
        offset += len(line)
        if file:
            file.end = offset
    if file:
        yield file


def _read_header(file: FileDiff, line: bytes) -> None:
    match line.split(b" ", 2):
        case [b"rename", b"from", name]:
            file.renamed_from = _name(name)
        case [b"rename", b"to", name]:
            file.path = _name(name)
        case [b"old" | b"deleted", *_]:
            file.old_mode = os.fsdecode(line[-6:])
        case [b"new", *_]:
            file.new_mode = os.fsdecode(line[-6:])
        case [b"GIT", b"binary", _]:
            file.is_binary = True


def _name(written: bytes) -> str:
    if written.startswith(b'"') and written.endswith(b'"'):
        written = codecs.decode(written[1:-1], "unicode_escape", "ignore").encode("latin-1")
    return os.fsdecode(written)
