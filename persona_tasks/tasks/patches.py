"""What becomes of a task's patch: it is applied, discarded, or built on. Functions block."""

from msgspec import structs

from persona_tasks.archive.pack.layout import Notes, PatchNote
from persona_tasks.archive.store import Archive
from persona_tasks.capture.results import stored_patch
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import PatchState
from persona_tasks.runner.patches.applying import Application
from persona_tasks.runner.patches.stored import Patch
from persona_tasks.tasks.states import has_ended


def note_of(archive: Archive, task_id: str) -> PatchNote:
    """Raises, with the reason, if the task has no patch."""
    archive.tombstones.refuse(task_id)
    row = archive.row(task_id)
    if not has_ended(row.status, row.capture):
        raise TaskError(Code.APPLY_REFUSED, "That task has not ended. Wait for it first.")
    if note := archive.task(task_id).pack.notes.patch:
        return note
    if row.capture_error:
        advice = f"its capture is not complete ({row.capture_error}). Read its card"
    else:
        advice = "it did not work in a copy. Create a task with isolate to get one"
    raise TaskError(Code.APPLY_REFUSED, f"That task has no patch: {advice}.")


def starting_patch(archive: Archive, receipt: Receipt) -> Patch | None:
    if receipt.from_task_id is None:
        return None
    return stored_patch(archive.task(receipt.from_task_id), note_of(archive, receipt.from_task_id))


def application(archive: Archive, task_id: str) -> Application:
    task = archive.task(task_id)
    receipt = task.receipt
    return Application(
        task_id,
        str(receipt.workspace),
        stored_patch(task, note_of(archive, task_id)),
        _applied_part(archive, receipt),
        task.pack.notes.reach,
        # Its patch also holds an earlier task's work, which may well be in those paths.
        () if receipt.earlier_task_id else receipt.read_only,
    )


def set_state(archive: Archive, task_id: str, state: PatchState) -> None:
    if task_id in archive.tombstones:
        return
    task = archive.task(task_id)
    if (note := task.pack.notes.patch) and note.state is not state:
        applied_at = ids.now() if state is PatchState.APPLIED else None
        task.note(Notes(patch=structs.replace(note, state=state, applied_at=applied_at)))
        task.record()


def _applied_part(archive: Archive, receipt: Receipt) -> Patch | None:
    """The patch of a task that this one built on, if the project got it after the copy."""
    chain = [receipt]
    while earlier_id := chain[-1].earlier_task_id:
        chain.append(archive.task(earlier_id).receipt)
    copied_at = next(each.created_at for each in chain if each.parent_task_id is None)
    for task in (archive.task(each.task_id) for each in chain[1:]):
        if (note := task.pack.notes.patch) and note.applied_at:
            return stored_patch(task, note) if note.applied_at > copied_at else None
    return None
