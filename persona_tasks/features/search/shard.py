"""One SQLite file with the words of about 20 MB of text, and where each passage is."""

import contextlib
import json
import sqlite3
from collections.abc import Container, Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from persona_tasks.contract.limits import MIB
from persona_tasks.features.search.passages import Batch, PassageSpan, Stretch, read_batches
from persona_tasks.features.search.words import TOKENIZER

VERSION = 3  # any other is thrown away, so raise it whenever the words or passages change

FULL_BYTES = 20_000_000
_BUFFERED_BYTES = 8 * MIB  # of words, before FTS5 writes them as a segment
_TABLES = f"""
CREATE VIRTUAL TABLE words USING fts5(said, further, content = '', tokenize = '{TOKENIZER}');
INSERT INTO words (words, rank) VALUES ('automerge', 0);  -- it is merged once, when it is full
INSERT INTO words (words, rank) VALUES ('hashsize', {_BUFFERED_BYTES});
-- `turn` numbers the messages, so that a message's neighbours are known.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, span, kind, first, last, start, chars, message, at, is_echo, turn
);
CREATE TABLE spans (id INTEGER PRIMARY KEY, task_id, start, end, size);
PRAGMA user_version = {VERSION};
"""
_MATCHING = """
FROM words(:expression) CROSS JOIN passages ON passages.id = words.rowid
WHERE (kind = :kind OR (:kind IS NULL AND NOT is_echo))
    AND at >= coalesce(:since, at) AND at < coalesce(:until, at + 1)
    AND (:spans IS NULL OR span IN (SELECT value FROM json_each(:spans)))
"""


class Scope(NamedTuple):
    """The passages that a search may find."""

    task_ids: Container[str] | None = None
    kind: str | None = None
    since: int | None = None
    until: int | None = None
    without: Container[str] = ()  # tasks

    def has(self, task_id: str) -> bool:
        return (self.task_ids is None or task_id in self.task_ids) and task_id not in self.without


class Scored(NamedTuple):
    passage: int
    task_id: str
    message: int
    turn: int
    kind: str
    score: float


def build(path: Path, wanted: list[Stretch]) -> None:
    """Fill an empty file with one shard's worth. It is not synced, and no journal is kept."""
    with contextlib.closing(Shard(path, is_draft=True)) as shard:
        shard.create()
        shard.add(read_batches(wanted, FULL_BYTES), is_last=True)


class Shard:
    """A forget removes the whole file, because FTS5 keeps the terms of deleted rows."""

    def __init__(self, path: Path, *, is_draft: bool = False) -> None:
        self.path = path
        self._is_draft = is_draft
        self.spans: dict[str, list[tuple[int, int]]] = {}
        self.size = self.passages = 0
        self._tasks: dict[int, str] = {}  # by span
        self._db: sqlite3.Connection | None = None
        self._stamp: tuple[int, ...] | None = None

    @property
    def is_full(self) -> bool:
        return self.size >= FULL_BYTES

    @property
    def is_untouched(self) -> bool:
        return self._stamp == self._read_stamp()

    def create(self) -> None:
        """In an empty file."""
        self._connection.executescript(f"PRAGMA auto_vacuum = FULL; BEGIN; {_TABLES} COMMIT;")
        self._stamp = self._read_stamp()

    def load(self) -> None:
        db = self._connection
        if db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
            raise sqlite3.DatabaseError("another version")
        for span, task_id, start, end, size in db.execute("SELECT * FROM spans"):
            self._note_span(span, task_id, start, end)
            self.size += size
        (self.passages,) = db.execute("SELECT coalesce(max(id), 0) FROM passages").fetchone()
        self._stamp = self._read_stamp()

    def add(self, batches: Iterable[Batch], *, is_last: bool = False) -> None:
        """Words and spans commit together, so a shard always knows whose words it holds.

        After a failure, the shard must be dropped.
        """
        with self._connection as db:
            query = "SELECT turn FROM passages WHERE id = ?"
            (turn,) = db.execute(query, (self.passages,)).fetchone() or (0,)
            for batch in batches:
                values = (batch.task_id, batch.start, batch.end)
                span = db.execute(
                    "INSERT INTO spans VALUES (NULL, ?, ?, ?, ?)", (*values, batch.size)
                )
                self._note_span(span.lastrowid or 0, *values)
                places, words, message = [], [], None
                for number, (place, *said) in enumerate(batch.passages, self.passages + 1):
                    turn, message = turn + (place.message != message), place.message
                    places.append((number, span.lastrowid, *structs.astuple(place), turn))
                    words.append((number, *said))
                db.executemany(
                    "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", places
                )
                db.executemany("INSERT INTO words (rowid, said, further) VALUES (?, ?, ?)", words)
                self.size, self.passages = self.size + batch.size, self.passages + len(words)
            if is_last or self.is_full:
                db.execute("INSERT INTO words (words) VALUES ('optimize')")
        self._stamp = self._read_stamp()

    def count(self, expression: str) -> int:
        found = self._connection.execute("SELECT count(*) FROM words(?)", (expression,))
        return int(found.fetchone()[0])

    def matching(self, expression: str) -> list[int]:
        found = self._connection.execute("SELECT rowid FROM words(?)", (expression,))
        return [passage for (passage,) in found]

    def is_within(self, scope: Scope) -> bool:
        return any(map(scope.has, self.spans))

    def scored(self, expression: str, scope: Scope, limit: int) -> list[Scored]:
        """The newest matches, with BM25 by this shard's own statistics."""
        found = self._connection.execute(
            f"SELECT words.rowid, span, message, turn, kind, -bm25(words) {_MATCHING} "
            "ORDER BY words.rowid DESC LIMIT :limit",
            self._values(expression, scope) | {"limit": limit},
        )
        return [Scored(passage, self._task_of(span), *rest) for passage, span, *rest in found]

    def tasks_matching(self, expression: str, scope: Scope) -> list[str]:
        """The latest first."""
        query = f"SELECT DISTINCT span {_MATCHING} ORDER BY words.rowid DESC"
        found = self._connection.execute(query, self._values(expression, scope))
        return [self._task_of(span) for (span,) in found]

    def place(self, passage: int) -> PassageSpan:
        query = f"SELECT {', '.join(PassageSpan.__struct_fields__)} FROM passages WHERE id = ?"
        if (found := self._connection.execute(query, (passage,)).fetchone()) is None:
            raise sqlite3.DatabaseError("a passage is missing")
        return PassageSpan(*found)

    def check(self) -> None:
        with self._connection as db:
            if db.execute("PRAGMA quick_check").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it fails its check")
            db.execute("INSERT INTO words (words) VALUES ('integrity-check')")
        self._stamp = self._read_stamp()

    def close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._db is None:
            self._db = sqlite3.connect(
                f"{self.path.as_uri()}?mode=rw", uri=True, check_same_thread=False
            )
            care = (
                ("journal_mode = OFF", "synchronous = OFF")
                if self._is_draft
                else ("fullfsync = ON",)
            )
            for pragma in ("cache_size = -256", "temp_store = MEMORY", *care):
                self._db.execute(f"PRAGMA {pragma}")
        return self._db

    def _values(self, expression: str, scope: Scope) -> dict[str, object]:
        spans = None
        if scope.task_ids is not None or scope.without:
            spans = json.dumps([span for span, task in self._tasks.items() if scope.has(task)])
        return scope._asdict() | {"expression": expression, "spans": spans}

    def _note_span(self, span: int, task_id: str, start: int, end: int) -> None:
        self._tasks[span] = task_id
        self.spans.setdefault(task_id, []).append((start, end))

    def _task_of(self, span: int) -> str:
        if span not in self._tasks:
            raise sqlite3.DatabaseError("a span is missing")
        return self._tasks[span]

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns
