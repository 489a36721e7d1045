"""Pages of the persona's lists, each within `reply_bytes`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.wire import Json, Shape, to_json
from persona_tasks.features.learning.contract.replies import Report
from persona_tasks.features.learning.recall.presenting import as_many_as_fit
from persona_tasks.features.learning.tables import Table

_PAGE = 20
_PART = 10**12  # a cursor is a part's index times this, plus a row's number


class Part(NamedTuple):
    """The rows of one table that meet a condition, oldest first."""

    table: Table[Any]
    condition: str
    values: tuple[object, ...] = ()


def report(max_bytes: int, items: Sequence[Json], cursor: str | None) -> Report:
    start = int(cursor or 0)
    return _page(max_bytes, list(enumerate(items[start : start + _PAGE + 1], start)))


def report_rows(
    db: Db,
    /,
    max_bytes: int,
    parts: Sequence[Part],
    cursor: str | None,
    item_of: Callable[[Any], Json],
    **more: Any,
) -> Report:
    """The cursor names a row, so it stays true while earlier rows are cleaned or closed."""
    start = int(cursor or 0)
    found: list[tuple[int, Json]] = []
    for index, (table, condition, values) in enumerate(parts):
        rows = db.execute(
            f"SELECT number, body FROM {table.name} WHERE {condition} AND number >= ? "
            "ORDER BY number LIMIT ?",
            (*values, start - index * _PART, _PAGE + 1 - len(found)),
        ).fetchall()
        found += [(index * _PART + number, item_of(table.decode(body))) for number, body in rows]
    return _page(max_bytes, found, **more)


def item(kind: str, record: Shape, *names: str) -> Json:
    """The named fields, or all of them, without those that are empty."""
    fields = to_json(record).items()
    kept = {
        k: v for k, v in fields if v not in (None, "", (), [], {}) and (k in names or not names)
    }
    return {"type": kind, **kept}


def _page(max_bytes: int, found: list[tuple[int, Json]], **more: Any) -> Report:
    """`found` has each item with the cursor that leads to it."""

    def make(count: int) -> Report:
        cursor = str(found[count][0]) if count < len(found) else None
        return Report([each for _, each in found[:count]], cursor, **more)

    return as_many_as_fit(make, min(len(found), _PAGE), max_bytes)
