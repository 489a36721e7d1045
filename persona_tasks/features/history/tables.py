"""What the catalogue remembers of imports. It holds no path and no text."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from persona_tasks.archive.catalogue.database import Db

_DIGITS = 15  # of a task's id: as many as fit in SQLite's integer
_CALLS_AT_ONCE = 10_000


class Seen(NamedTuple):
    stamp: int
    task_id: str
    status: str | None  # None: it never became a task, because it holds what is forgotten


def seen_sources(db: Db) -> dict[int, Seen]:
    query = (
        "SELECT source, stamp, task_id, status FROM import_sources LEFT JOIN tasks USING (task_id)"
    )
    return {source: Seen(*rest) for source, *rest in db.execute(query)}


def note_source(db: Db, source: int, stamp: int, task_id: str) -> None:
    db.execute("REPLACE INTO import_sources VALUES (?, ?, ?)", (source, stamp, task_id))


def counted_by_others(db: Db, calls: Sequence[int], task_id: str) -> dict[int, str]:
    query = "SELECT call, task FROM counted_calls WHERE task != ? "
    query += "AND call IN (SELECT value FROM json_each(?))"
    found: dict[int, int] = {}
    for start in range(0, len(calls), _CALLS_AT_ONCE):
        wanted = json.dumps(list(calls[start : start + _CALLS_AT_ONCE]))
        found.update(map(tuple, db.execute(query, (_number(task_id), wanted))))
    owners = {number: _task_id(db, number) for number in set(found.values())}
    return {call: owner for call, number in found.items() if (owner := owners[number])}


def count_calls(db: Db, calls: Iterable[int], task_id: str) -> None:
    number = _number(task_id)
    db.executemany(
        "INSERT OR IGNORE INTO counted_calls VALUES (?, ?)", ((c, number) for c in calls)
    )


def copy_counted_calls(old: Db, new: Db) -> None:
    found = map(tuple, old.execute("SELECT call, task FROM counted_calls"))
    new.executemany("INSERT INTO counted_calls VALUES (?, ?)", found)


def _number(task_id: str) -> int:
    return int(task_id.removeprefix("task-")[:_DIGITS], 16)


def _task_id(db: Db, number: int) -> str | None:
    start = f"task-{number:0{_DIGITS}x}"
    query = "SELECT task_id FROM tasks WHERE task_id BETWEEN ?1 AND ?1 || 'g'"
    return next((task_id for (task_id,) in db.execute(query, (start,))), None)
