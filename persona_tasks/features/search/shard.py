"""One SQLite file with the words of about 20 MB of text, and where each passage is."""

import sqlite3
from pathlib import Path

from msgspec import structs

from persona_tasks.features.search.passages import Batch, PassageSpan
from persona_tasks.features.search.words import TOKENIZER

VERSION = 2  # any other is thrown away, so raise it whenever the words or passages change

_FULL_BYTES = 20_000_000
_TABLES = f"""
CREATE VIRTUAL TABLE words USING fts5(said, further, content = '', tokenize = '{TOKENIZER}');
INSERT INTO words (words, rank) VALUES ('automerge', 0);  -- it is merged once, when it is full
CREATE TABLE passages (id INTEGER PRIMARY KEY, span, kind, first, last, start, chars);
CREATE TABLE spans (id INTEGER PRIMARY KEY, task_id, start, end, size);
PRAGMA user_version = {VERSION};
"""


class Shard:
    """A forget removes the whole file, because FTS5 keeps the terms of deleted rows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.spans: dict[str, list[tuple[int, int]]] = {}
        self.size = self.passages = 0
        self._db: sqlite3.Connection | None = None
        self._stamp: tuple[int, ...] | None = None

    @property
    def is_full(self) -> bool:
        return self.size >= _FULL_BYTES

    @property
    def is_untouched(self) -> bool:
        return self._stamp == self._read_stamp()

    def create(self) -> None:
        self.path.touch(0o600)
        self._connection.executescript(f"BEGIN; {_TABLES} COMMIT;")
        self._stamp = self._read_stamp()

    def load(self) -> None:
        db = self._connection
        if db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
            raise sqlite3.DatabaseError("another version")
        for task_id, start, end, size in db.execute("SELECT task_id, start, end, size FROM spans"):
            self.spans.setdefault(task_id, []).append((start, end))
            self.size += size
        (self.passages,) = db.execute("SELECT coalesce(max(id), 0) FROM passages").fetchone()
        self._stamp = self._read_stamp()

    def add(self, batches: list[Batch]) -> None:
        """Words and spans commit together, so a shard always knows whose words it holds."""
        size, last_id = self.size + sum(batch.size for batch in batches), self.passages
        with self._connection as db:
            for batch in batches:
                values = (batch.task_id, batch.start, batch.end, batch.size)
                span = db.execute("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
                numbered = list(enumerate(batch.passages, last_id + 1))
                places = [(n, span, *structs.astuple(place)) for n, (place, _, _) in numbered]
                db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?)", places)
                words = [(n, said, further) for n, (_, said, further) in numbered]
                db.executemany("INSERT INTO words (rowid, said, further) VALUES (?, ?, ?)", words)
                last_id += len(numbered)
            if size >= _FULL_BYTES:
                db.execute("INSERT INTO words (words) VALUES ('optimize')")
        for batch in batches:
            self.spans.setdefault(batch.task_id, []).append((batch.start, batch.end))
        self.size, self.passages, self._stamp = size, last_id, self._read_stamp()

    def count(self, expression: str) -> int:
        found = self._connection.execute("SELECT count(*) FROM words(?)", (expression,))
        return int(found.fetchone()[0])

    def matching(self, expression: str) -> list[int]:
        found = self._connection.execute("SELECT rowid FROM words(?)", (expression,))
        return [passage for (passage,) in found]

    def scored(
        self, expression: str, task_id: str | None, kind: str | None, limit: int
    ) -> list[tuple[int, int, str, float]]:
        """The newest matches: passage, span, kind, and BM25 by this shard's own statistics."""
        return self._connection.execute(
            "SELECT words.rowid, span, kind, -bm25(words) "
            "FROM words(:expression) CROSS JOIN passages ON passages.id = words.rowid "
            "WHERE (:kind IS NULL OR kind = :kind) "
            "AND (:task IS NULL OR span IN (SELECT id FROM spans WHERE task_id = :task)) "
            "ORDER BY words.rowid DESC LIMIT :limit",
            {"expression": expression, "task": task_id, "kind": kind, "limit": limit},
        ).fetchall()

    def place(self, passage: int) -> tuple[str, PassageSpan]:
        found = self._connection.execute(
            "SELECT task_id, kind, first, last, passages.start, chars "
            "FROM passages JOIN spans ON spans.id = span WHERE passages.id = ?",
            (passage,),
        ).fetchone()
        if found is None:
            raise sqlite3.DatabaseError("a passage is missing")
        return found[0], PassageSpan(*found[1:])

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
            for pragma in ("cache_size = -256", "temp_store = MEMORY", "fullfsync = ON"):
                self._db.execute(f"PRAGMA {pragma}")
        return self._db

    def _read_stamp(self) -> tuple[int, ...] | None:
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns
