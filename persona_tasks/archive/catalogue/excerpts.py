"""The catalogue's feed of retained and revoked excerpts. Their ranges and text stay in packs."""

import re
from collections.abc import Iterable

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db, get_property, set_property
from persona_tasks.contract import ids
from persona_tasks.contract.errors import foreign_cursor

_EDITION = "excerpts_edition"


def add(db: Db, task_id: str, record_ids: Iterable[str]) -> None:
    listed = set(of_task(db, task_id))
    for record_id in record_ids:
        if record_id not in listed:
            db.execute(
                "REPLACE INTO excerpts (record_id, task_id) VALUES (?, ?)", (record_id, task_id)
            )
            provenance.link(db, [task_id], provenance.record_node(record_id))


def revoke(db: Db, record_ids: Iterable[str]) -> None:
    """Replacing a row gives it a new number, so a host that polls sees the revocation."""
    values = [(record_id,) for record_id in record_ids]
    db.executemany("REPLACE INTO excerpts (record_id, task_id) VALUES (?, NULL)", values)


def of_task(db: Db, task_id: str) -> list[str]:
    found = db.execute("SELECT record_id FROM excerpts WHERE task_id = ?", (task_id,))
    return [record_id for (record_id,) in found]


def every(db: Db) -> dict[str, str | None]:
    """Each record's task, or None if it is revoked."""
    return dict(map(tuple, db.execute("SELECT record_id, task_id FROM excerpts ORDER BY number")))


def find(db: Db, record_id: str) -> tuple[bool, str | None]:
    """Whether the record is ours, and its task unless it is revoked."""
    row = db.execute("SELECT task_id FROM excerpts WHERE record_id = ?", (record_id,)).fetchone()
    return (True, row["task_id"]) if row else (False, None)


def page(
    db: Db, cursor: str | None, limit: int, *, newest_first: bool = False
) -> tuple[list[tuple[str, str | None]], str]:
    """Record and task ids after the cursor, and the cursor after them."""
    edition, after = get_property(db, _EDITION) or "first", 0
    if cursor is not None:
        parts = re.fullmatch(r"([a-z0-9-]+)\.(\d{1,18})", cursor)
        if parts is None:
            raise foreign_cursor()
        after = int(parts[2]) if parts[1] == edition else 0
    clause = "number > ? ORDER BY number"
    if newest_first:
        clause, after = "number < ? AND task_id NOT NULL ORDER BY number DESC", after or 10**17
    found = db.execute(f"SELECT * FROM excerpts WHERE {clause} LIMIT ?", (after, limit)).fetchall()
    last = found[-1]["number"] if found else after
    return [(row["record_id"], row["task_id"]) for row in found], f"{edition}.{last}"


def renumber(db: Db) -> None:
    """Send every host back to the start: in a catalogue from the past, numbers get used again."""
    set_property(db, _EDITION, ids.mint("feed"))
