"""The SQLite file: one connection that writes, one for each read, and numbered migrations."""

import asyncio
import logging
import re
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from persona_tasks.contract.errors import Code, TaskError, newer_format
from persona_tasks.system.disk import sync_folder

log = logging.getLogger(__name__)

Db = sqlite3.Connection
P = ParamSpec("P")
T = TypeVar("T")

_PACKAGE = Path(__file__).parents[2]
# A feature keeps its tables' scripts in its own folder. All are applied, whichever features are in
# use, so that a home has one format. File managers and editors leave other files there.
_MIGRATIONS = {
    int(match[1]): script
    for owner in ("archive/catalogue", "features/*")
    for script in _PACKAGE.glob(f"{owner}/migrations/*.sql")
    if (match := re.fullmatch(r"([0-9]{3})_[a-z0-9_]+\.sql", script.name))
}
VERSION = max(_MIGRATIONS)

READ_ON_LOOP = "the catalogue was read on the event loop, where that holds up every call"

_IDLE_READERS = 8
_CHECKPOINT_TRIES, _CHECKPOINT_MS, _BUSY_MS = 50, 50, 5000


def needs_salvage(path: Path, cause: str) -> TaskError:
    return TaskError(
        Code.STORAGE, f"Cannot use {path} ({cause}). Run `persona-tasks verify --salvage`."
    )


class Catalogue:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._writer = _connect(path)
        self._migrate(path)
        self._path = path
        self._write_lock = threading.Lock()
        # One is opened now, while the disk and the limit on open files allow it.
        self._readers = deque([_connect_reader(path)])

    def write(
        self, change: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `change` as one durable transaction. It may block, so call it from a thread."""
        with self._write_lock, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            return change(self._writer, *args, **kwargs)

    def read(self, query: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` on committed data, from a thread. It waits for no write and no other read."""
        if asyncio._get_running_loop():
            log.error(READ_ON_LOOP, stack_info=True)
        try:
            reader = self._readers.pop()
        except IndexError:
            reader = _connect_reader(self._path)
        try:
            return query(reader, *args, **kwargs)
        finally:
            if len(self._readers) < _IDLE_READERS:
                self._readers.append(reader)
            else:
                reader.close()

    def copy_to(self, path: Path) -> list[str]:
        """Write a snapshot without holding up reads or writes, and return its tasks' ids."""
        with closing(_connect(self._path)) as source, closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
            return [task_id for (task_id,) in copy.execute("SELECT task_id FROM tasks")]

    def compact(self) -> bool:
        """Leave no deleted row in any file. False if a reader still needs the old pages."""
        self.write(_rebuild_word_indexes)
        with self._write_lock:
            self._writer.execute("VACUUM")
        return any(self._empty_log() for _ in range(_CHECKPOINT_TRIES))

    def close(self) -> None:
        with self._write_lock:
            while self._readers:
                self._readers.pop().close()
            self._writer.close()

    def _empty_log(self) -> bool:
        """It waits only briefly for readers, because writes wait for it meanwhile."""
        with self._write_lock:
            self._writer.execute(f"PRAGMA busy_timeout = {_CHECKPOINT_MS}")
            try:
                is_busy = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            finally:
                self._writer.execute(f"PRAGMA busy_timeout = {_BUSY_MS}")
        if is_busy:
            time.sleep(_CHECKPOINT_MS / 1000)
        return not is_busy

    def _migrate(self, path: Path) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise newer_format(str(path), version, VERSION)
        self._writer.execute("PRAGMA journal_mode = WAL")
        for number in range(version + 1, VERSION + 1):
            script = _MIGRATIONS[number].read_text("utf-8")
            self._writer.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
        sync_folder(path.parent)


def _connect(path: Path) -> Db:
    # A reader can come at any time, and must not make a new file where the catalogue once was.
    existing = f"{path.absolute().as_uri()}?mode=rw"
    db = sqlite3.connect(
        existing, _BUSY_MS / 1000, uri=True, isolation_level=None, check_same_thread=False
    )
    db.row_factory = sqlite3.Row
    for pragma in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON"):
        db.execute(f"PRAGMA {pragma}")
    return db


def _connect_reader(path: Path) -> Db:
    db = _connect(path)
    db.execute("PRAGMA query_only = ON")
    return db


def _rebuild_word_indexes(db: Db) -> None:
    """FTS5 only marks a deleted row, and keeps its words."""
    found = db.execute("SELECT name FROM sqlite_schema WHERE sql LIKE 'CREATE VIRTUAL TABLE%fts5%'")
    for (name,) in found.fetchall():
        db.execute(f"INSERT INTO {name} ({name}) VALUES ('rebuild')")


def get_property(db: Db, name: str) -> str | None:
    row = db.execute("SELECT value FROM properties WHERE name = ?", (name,)).fetchone()
    return row["value"] if row else None


def set_property(db: Db, name: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO properties VALUES (?, ?)", (name, value))
