"""Finds a task's document by its name, such as `report`. Its functions block."""

from persona_tasks.archive.store import Archive
from persona_tasks.archive.task import BRIEFING_ORDINAL
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Status
from persona_tasks.contract.wire import DOCUMENT_NAMES


def document_id_of(archive: Archive, task_id: str, id_or_name: str) -> str:
    name = id_or_name.strip()
    if name not in DOCUMENT_NAMES:
        return id_or_name
    row, notes = archive.row(task_id), archive.task(task_id).pack.notes
    report = notes.report if row.status is Status.COMPLETED else None
    ordinals = {
        "report": report.ordinal if report else None,
        "patch": notes.patch.ordinal if notes.patch else None,
        "check": notes.check.ordinal if notes.check else None,
        "transcript": notes.transcript_ordinal,
        "prompt": 0,
        "briefing": BRIEFING_ORDINAL if notes.receipt and notes.receipt.lesson_ids else None,
    }
    if (ordinal := ordinals[name]) is None:
        others = ", ".join(each for each, found in ordinals.items() if found is not None)
        raise TaskError(
            Code.DOCUMENT_NOT_FOUND,
            f"The task is {row.status} and has no {name}. It has: {others}.",
        )
    return ids.document_id(task_id, ordinal)
