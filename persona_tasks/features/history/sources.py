"""Finds the files that may hold sessions, and reads their lines. It never writes to them."""

import codecs
import contextlib
import os
import re
import sqlite3
import stat
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from persona_tasks.capture.formats import opencode
from persona_tasks.capture.formats.steps import arguments_of, parse_object
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.features.history.contract import Problem
from persona_tasks.home import Home
from persona_tasks.runner import recording
from persona_tasks.system.logs import cause_of
from persona_tasks.system.text import as_utf8

MAX_LINE_BYTES = 64 * MIB

_NAMED_AS_A_LOG = re.compile(r".*\.jsonl(\.zstd?)?|session-.*\.json|opencode.*\.db", re.I | re.S)
_DATABASES = (".db", ".sqlite")


class Skipped(Exception):
    """The file is not imported, for the cause that is given."""


class Source(Struct, frozen=True):
    """A file, or one session in OpenCode's database."""

    path: str
    size: int
    changed_at: int
    stamp: int  # differs after any change
    row_id: str | None = None

    @property
    def key(self) -> int:
        return number_of(os.fsencode(self.path), self.row_id)

    @property
    def name(self) -> str:
        return as_utf8(self.path) + (f"#{self.row_id}" if self.row_id else "")


def number_of(*parts: object) -> int:
    """A hash that SQLite can store."""
    return xxh3_64_intdigest(ascii(parts).encode()) >> 1


def problem_with(name: str, error: Exception) -> Problem:
    if isinstance(error, OSError):
        return Problem(name, "failed", f"It cannot be read ({error.strerror}).")
    if isinstance(error, Skipped):
        return Problem(name, "skipped", str(error))
    if isinstance(error, TaskError):
        return Problem(name, "failed", error.message)
    return Problem(name, "failed", f"It has a line that cannot be understood ({cause_of(error)}).")


def find(paths: Iterable[str], home: Home, problems: list[Problem]) -> list[Source]:
    """In a folder, only files that are named as some agent names its logs are looked at."""
    found: dict[str, list[Source]] = {}
    for given in map(os.path.realpath, paths):
        for path in _files_in(given, home, problems) if os.path.isdir(given) else [given]:
            try:
                found[path] = list(_sources_in(path))
            except (Skipped, OSError) as error:
                problems.append(problem_with(as_utf8(path), error))
    return [source for sources in found.values() for source in sources]


def with_size(source: Source) -> Source:
    """Adding up a session in a database takes time, so `find` leaves that out."""
    if source.row_id is None:
        return source
    with _database(source.path) as db:
        return msgspec.structs.replace(source, size=opencode.size_of(db, source.row_id))


class Lines:
    """A source's whole lines. Afterwards `is_cut` says whether part of a further one was there."""

    def __init__(self, source: Source) -> None:
        self.is_cut = False
        self._source = source

    def __iter__(self) -> Generator[bytes, None, None]:
        source = self._source
        if source.row_id:
            with _database(source.path) as db:
                db.execute("BEGIN")  # so that all its rows are of one moment
                yield from opencode.lines_of(db, source.row_id)
            return
        with open(source.path, "rb") as file:
            if file.peek().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise Skipped("It is UTF-16. Save it as UTF-8.")
            if source.path.endswith(".json") and (whole := _as_lines(file.read(MAX_LINE_BYTES))):
                yield from whole
                return
            file.seek(0)
            yield from self._split(recording.blocks(file))
            if os.fstat(file.fileno()).st_size < max(source.size, file.tell()):
                raise Skipped("It got shorter during the import. Import it again.")

    def _split(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        held: list[bytes] = []
        try:
            for block in blocks:
                *lines, last = block.split(b"\n")
                if lines:
                    lines[0], held = b"".join([*held, lines[0]]), []
                    yield from lines
                held.append(last)
                if len(held) > 1 and sum(map(len, held)) > MAX_LINE_BYTES:
                    raise Skipped(f"It has a line of over {MAX_LINE_BYTES // MIB} MiB.")
        except zstandard.ZstdError:
            self.is_cut = True
            return
        if parse_object(rest := b"".join(held)):
            yield rest
        elif rest.strip():
            self.is_cut = True


def last_lines(source: Source, size: int) -> list[bytes]:
    """Those in its last `size` bytes, the first of which may be cut."""
    with open(source.path, "rb") as file:
        file.seek(max(0, source.size - size))
        return file.read(size).split(b"\n")


def _files_in(folder: str, home: Home, problems: list[Problem]) -> Iterator[str]:
    def note(error: OSError) -> None:
        problems.append(problem_with(as_utf8(error.filename), error))

    for parent, folders, names in os.walk(folder, onerror=note):
        if home.owns(Path(parent)):  # a worker's own log is its task's, and goes with that
            folders.clear()
        else:
            folders.sort()
            yield from (
                f"{parent}/{each}" for each in sorted(filter(_NAMED_AS_A_LOG.fullmatch, names))
            )


def _sources_in(path: str) -> Iterator[Source]:
    found = os.stat(path)
    if not stat.S_ISREG(found.st_mode):
        raise Skipped("It is not a regular file.")
    if not found.st_size:
        raise Skipped("It is empty.")
    if not path.endswith(_DATABASES):
        stamp = number_of(found.st_ino, found.st_size, found.st_mtime_ns)
        yield Source(path, found.st_size, found.st_mtime_ns // 10**6, stamp)
        return
    with _database(path) as db:
        for row_id, (changed_at, version) in opencode.versions(db).items():
            yield Source(path, 0, changed_at, number_of(version), row_id)


@contextlib.contextmanager
def _database(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(opencode.connect(Path(path))) as db:
            yield db
    except sqlite3.Error as error:
        raise Skipped(f"It is no database of a known version of OpenCode ({error}).") from None


def _as_lines(content: bytes) -> list[bytes]:
    """An earlier Gemini CLI kept a session as one JSON object."""
    match parse_object(content):
        case {"messages": list(messages), "lastUpdated": _, **header}:
            return [arguments_of(each).encode(errors="replace") for each in (header, *messages)]
    return []
