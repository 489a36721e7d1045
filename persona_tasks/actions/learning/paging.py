"""Pages of the persona's lists, each within `reply_bytes`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from persona_tasks.actions.context import Context
from persona_tasks.contract.learning.replies import Report
from persona_tasks.contract.wire import Json, Shape, to_json
from persona_tasks.learning.telling import as_many_as_fit

T = TypeVar("T")

_PAGE = 20


def report(
    context: Context,
    records: Sequence[T],
    cursor: str | None,
    item_of: Callable[[T], Json],
    **more: Any,
) -> Report:
    start = int(cursor or 0)
    items = [item_of(each) for each in records[start : start + _PAGE]]

    def make(count: int) -> Report:
        has_more = start + count < len(records)
        return Report(items[:count], str(start + count) if has_more else None, **more)

    # An item too long for any page goes alone, and is clipped.
    return make(max(1, as_many_as_fit(make, len(items), context.settings.reply_bytes)[1]))


def item(kind: str, record: Shape, *names: str) -> Json:
    """The named fields, or all of them, without those that are empty."""
    fields = to_json(record).items()
    kept = {
        k: v for k, v in fields if v not in (None, "", (), [], {}) and (k in names or not names)
    }
    return {"type": kind, **kept}
