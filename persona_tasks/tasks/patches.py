"""What becomes of a task's patch: it is applied, discarded, or built on. Functions block."""

from msgspec import structs

from persona_tasks.archive.pack.layout import Notes, PatchNote
from persona_tasks.archive.store import Archive
from persona_tasks.archive.task import TaskArchive
from persona_tasks.capture.results import stored_patch
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import PatchState, Status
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


def starting_patch(archive: Archive, receipt: Receipt) -> Application | None:
    if receipt.from_task_id is None:
        return None
    given = application(archive, receipt.from_task_id)
    is_applied = note_of(archive, receipt.from_task_id).state is PatchState.APPLIED
    return structs.replace(given, applied=given.patch) if is_applied else given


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


def note_applied(archive: Archive, task_id: str) -> None:
    """The tasks that it built on count as applied too, since its patch holds theirs."""
    if task_id in archive.tombstones:
        return
    for receipt in reversed(_chain(archive, archive.task(task_id).receipt)):
        task = archive.task(receipt.task_id)
        note, later_id = task.pack.notes.patch, None if receipt.task_id == task_id else task_id
        if note and (note.state is PatchState.PENDING or not (later_id or note.applied_at)):
            facts = {"state": PatchState.APPLIED, "applied_at": ids.now(), "applied_with": later_id}
            _keep(task, structs.replace(note, **facts))


def note_discarded(archive: Archive, task_id: str) -> None:
    note = structs.replace(note_of(archive, task_id), state=PatchState.DISCARDED)
    _keep(archive.task(task_id), note)


def _keep(task: TaskArchive, note: PatchNote) -> None:
    task.note(Notes(patch=note))
    task.record()


def _chain(archive: Archive, receipt: Receipt) -> list[Receipt]:
    """The task, then each that it built on, as far as those are not pruned."""
    chain = [receipt]
    while earlier_id := chain[-1].earlier_task_id:
        if archive.row(earlier_id).status is Status.PRUNED:
            break
        chain.append(archive.task(earlier_id).receipt)
    return chain


def _applied_part(archive: Archive, receipt: Receipt) -> Patch | None:
    """The patch of a task that this one built on, if the project got it after the copy."""
    chain = _chain(archive, receipt)
    copied_at = next((each for each in chain if each.parent_task_id is None), chain[-1]).created_at
    for task in (archive.task(each.task_id) for each in chain[1:]):
        if (note := task.pack.notes.patch) and note.applied_at:
            return stored_patch(task, note) if note.applied_at > copied_at else None
    return None
