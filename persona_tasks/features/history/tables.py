"""What the catalogue remembers of imports. It holds no path and no text."""

import json
from collections.abc import Collection, Iterable, Sequence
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


def counted_by_others(db: Db, calls: Sequence[int], task_id: str) -> dict[int, str | None]:
    """Each with its task, or None if that is a forgotten session which never became one."""
    query = "SELECT call, task FROM counted_calls WHERE task != ? "
    query += "AND call IN (SELECT value FROM json_each(?))"
    found: dict[int, int] = {}
    for start in range(0, len(calls), _CALLS_AT_ONCE):
        wanted = json.dumps(list(calls[start : start + _CALLS_AT_ONCE]))
        found.update(map(tuple, db.execute(query, (_number(task_id), wanted))))
    owners = {number: _task_id(db, number) for number in set(found.values())}
    return {call: owners[number] for call, number in found.items()}


def count_calls(db: Db, calls: Iterable[int], task_id: str) -> None:
    number = _number(task_id)
    db.executemany(
        "INSERT OR IGNORE INTO counted_calls VALUES (?, ?)", ((c, number) for c in calls)
    )


def note_shared(db: Db, task_id: str, others: Iterable[str]) -> None:
    pairs = [pair for other in others for pair in ((task_id, other), (other, task_id))]
    db.executemany("INSERT OR IGNORE INTO shared_history VALUES (?, ?)", pairs)


def sharing_history(db: Db, nodes: Collection[str]) -> set[str]:
    """Without a session that one of these says that it came from."""
    query = (
        "SELECT other_id FROM shared_history WHERE task_id IN (SELECT value FROM json_each(?)) AND "
        "NOT EXISTS (SELECT 1 FROM derived_from WHERE source = other_id AND derived = task_id)"
    )
    return {each for (each,) in db.execute(query, (json.dumps(list(nodes)),))} - set(nodes)


def copy_tables(old: Db, new: Db) -> None:
    """Those that no pack can rebuild."""
    for table in ("counted_calls", "shared_history"):
        found = map(tuple, old.execute(f"SELECT * FROM {table}"))
        new.executemany(f"INSERT INTO {table} VALUES (?, ?)", found)


def _number(task_id: str) -> int:
    return int(task_id.removeprefix("task-")[:_DIGITS], 16)


def _task_id(db: Db, number: int) -> str | None:
    start = f"task-{number:0{_DIGITS}x}"
    query = "SELECT task_id FROM tasks WHERE task_id BETWEEN ?1 AND ?1 || 'g'"
    return next((task_id for (task_id,) in db.execute(query, (start,))), None)
