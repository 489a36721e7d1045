"""The SQLite file: one connection that writes, one that reads, and numbered migrations."""

import re
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from persona_tasks.contract.errors import Code, TaskError, newer_format
from persona_tasks.system.disk import sync_folder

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


def needs_salvage(path: Path, cause: str) -> TaskError:
    return TaskError(
        Code.STORAGE, f"Cannot use {path} ({cause}). Run `persona-tasks verify --salvage`."
    )


class Catalogue:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._writer = _connect(path)
        self._migrate(path)
        self._reader = _connect(path)
        self._reader.execute("PRAGMA query_only = ON")
        self._path = path
        self._write_lock = threading.Lock()
        self._read_lock = threading.Lock()

    def write(
        self, change: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run `change` as one durable transaction. It may block, so call it from a thread."""
        with self._write_lock, self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            return change(self._writer, *args, **kwargs)

    def read(self, query: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `query` on committed data. It never waits for a write."""
        with self._read_lock:
            return query(self._reader, *args, **kwargs)

    def copy_to(self, path: Path) -> list[str]:
        """Write a snapshot without holding up reads or writes, and return its tasks' ids."""
        with closing(_connect(self._path)) as source, closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
            return [task_id for (task_id,) in copy.execute("SELECT task_id FROM tasks")]

    def compact(self) -> bool:
        """Leave no deleted row in any file. False if a backup still reads the old pages."""
        with self._write_lock:
            self._writer.execute("VACUUM")
            with self._read_lock:
                is_busy = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        return not is_busy

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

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
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    for pragma in ("synchronous = FULL", "fullfsync = ON", "foreign_keys = ON"):
        db.execute(f"PRAGMA {pragma}")
    return db


def get_property(db: Db, name: str) -> str | None:
    row = db.execute("SELECT value FROM properties WHERE name = ?", (name,)).fetchone()
    return row["value"] if row else None


def set_property(db: Db, name: str, value: str) -> None:
    db.execute("INSERT OR REPLACE INTO properties VALUES (?, ?)", (name, value))
