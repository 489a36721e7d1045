"""The catalogue's part of pruning. A task counts as pruned before its files are removed."""

from collections.abc import Iterable

import msgspec

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.listing import counters
from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.pack.layout import Span
from persona_tasks.contract.terms import CaptureState, Origin, Status

_WITHOUT_PACK = ("pack_bytes", "used_bytes", "largest_bytes", "document_count", "event_count")


def begin(db: Db, task_id: str, cited: Iterable[Span]) -> bool:
    """False if the task has been forgotten meanwhile."""
    changes = {"status": Status.PRUNED, "capture": CaptureState.INCOMPLETE, "capture_error": None}
    if is_live := rows.overwrite(db, task_id, **changes):
        spans = msgspec.json.encode(list(cited)).decode()
        db.execute("INSERT OR IGNORE INTO pruning VALUES (?, ?)", (task_id, spans))
    return is_live


def unfinished(db: Db) -> dict[str, list[Span]]:
    found = db.execute("SELECT task_id, spans FROM pruning")
    return {task_id: msgspec.json.decode(spans, type=list[Span]) for task_id, spans in found}


def finish(db: Db, remains: dict[str, Pack | None]) -> int:
    """Returns what that frees of `maxArchiveBytes`."""
    freed = 0
    for task_id, pack in remains.items():
        db.execute("DELETE FROM pruning WHERE task_id = ?", (task_id,))
        before, left = (
            rows.get(db, task_id),
            counters(pack) if pack else dict.fromkeys(_WITHOUT_PACK, 0),
        )
        if rows.overwrite(db, task_id, run_bytes=0, **left) and before.origin is not Origin.IMPORT:
            freed += before.used_bytes - left["used_bytes"]
    return freed
