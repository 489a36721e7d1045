"""How far the budgets must rise for a halted capture to go on. It blocks."""

import contextlib

from msgspec import structs

from persona_tasks.archive.budget import OVER_BUDGET, used_bytes
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB, RANGES, Limits
from persona_tasks.contract.terms import CaptureState
from persona_tasks.runner.folder import RunFolder

_SPARE_BYTES = 2 * MIB  # for the report, and the room that is kept for it


def needed_limits(archive: Archive, row: TaskRow) -> dict[str, int]:
    """Those that are too small, by their names in JSON."""
    if row.capture is not CaptureState.HALTED or row.capture_error not in OVER_BUDGET:
        return {}
    try:
        pack = archive.task(row.task_id).pack
    except TaskError:
        return {}
    folder, limits = RunFolder(archive.home.runs / row.task_id), archive.budget.limits
    waiting = -(pack.notes.cursor or 0)
    for path in (folder.spool, folder.patch, folder.bases):
        with contextlib.suppress(FileNotFoundError):
            waiting += path.stat().st_size
    stored = used_bytes(pack.totals)
    more = stored + 2 * max(0, waiting) + _SPARE_BYTES  # the transcript can repeat all events
    document = waiting if row.capture_error is Code.DOCUMENT_CAPACITY else 0
    task = stored + more
    whole = max(task, (archive.budget.used + more) * 8 // 7)
    wanted = {"max_document_bytes": document, "max_task_bytes": task, "max_archive_bytes": whole}
    return {
        field.encode_name: min(-(-wanted[field.name] // MIB) * MIB, RANGES[field.name][1])
        for field in structs.fields(Limits)
        if getattr(limits, field.name) < min(wanted.get(field.name, 0), RANGES[field.name][1])
    }
