"""Which lesson was shown to whom, and who says that they adopted it. The two are counted apart."""

from collections.abc import Iterable, Mapping

import msgspec

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning.contract.records import Use
from persona_tasks.features.learning.contract.replies import Stats
from persona_tasks.features.learning.store import Tx

_FEWEST_RINGS = 3
_STATS = """
SELECT lesson_id, count(shown_at) FILTER (WHERE NOT shadow), count(adopted_at),
    count(adopted_at) FILTER (WHERE state = 'completed' AND validity != 'incorrect'),
    count(adopted_at) FILTER (WHERE state = 'failed' OR validity = 'incorrect'),
    max(shown_at) FILTER (WHERE NOT shadow), max(adopted_at), sum(shadow)
FROM uses LEFT JOIN rings ON id = user
"""


def show(tx: Tx, user: str, versions: Mapping[str, int]) -> None:
    """Once for each user. A lesson that was forgotten meanwhile gets no row."""
    shadow = tx.settings.playbook == "shadow"
    tx.db.executemany(
        "INSERT INTO uses (lesson_id, user, version, shown_at, shadow) "
        "SELECT id, ?, ?, ?, ? FROM lessons WHERE id = ? "
        "ON CONFLICT (lesson_id, user) DO UPDATE SET "
        "version = excluded.version, shown_at = excluded.shown_at, shadow = excluded.shadow "
        "WHERE shadow OR NOT excluded.shadow",
        [(user, version, tx.now, shadow, lesson_id) for lesson_id, version in versions.items()],
    )


def adopt(tx: Tx, user: str, lesson_ids: Iterable[str]) -> None:
    tx.db.executemany(
        "INSERT INTO uses (lesson_id, user, version, adopted_at) "
        "SELECT id, ?, version, ? FROM lessons WHERE id = ? "
        "ON CONFLICT (lesson_id, user) DO UPDATE "
        "SET adopted_at = coalesce(adopted_at, excluded.adopted_at)",
        [(user, tx.now, lesson_id) for lesson_id in lesson_ids],
    )


def note_followed(tx: Tx, lesson_id: str, users: Iterable[str], *, followed: bool) -> None:
    query = "UPDATE uses SET followed = ? WHERE lesson_id = ? AND user = ?"
    tx.db.executemany(query, [(followed, lesson_id, user) for user in users])


def of_user(db: Db, user: str) -> list[Use]:
    return _select(db, "WHERE user = ? AND NOT shadow", user)


def of_lesson(db: Db, lesson_id: str, limit: int = -1) -> list[Use]:
    order = "ORDER BY coalesce(adopted_at, shown_at) DESC LIMIT ?"
    return _select(db, f"WHERE lesson_id = ? {order}", lesson_id, limit)


def stats(db: Db, lesson_id: str | None = None) -> dict[str, Stats]:
    """Of one lesson, or of all that were ever used."""
    clause, values = ("WHERE lesson_id = ?", [lesson_id]) if lesson_id else ("", [])
    found = {}
    for each, *counts in db.execute(f"{_STATS} {clause} GROUP BY lesson_id", values):
        counted = Stats(*counts)
        closed = counted.succeeded + counted.failed
        health = round(counted.succeeded / closed, 2) if closed >= _FEWEST_RINGS else None
        found[each] = msgspec.structs.replace(counted, health=health)
    return found


def _select(db: Db, clause: str, *values: object) -> list[Use]:
    found = []
    for row in db.execute(f"SELECT * FROM uses {clause}", values):
        followed = None if row["followed"] is None else bool(row["followed"])
        found.append(Use(**{**row, "followed": followed, "shadow": bool(row["shadow"])}))
    return found
