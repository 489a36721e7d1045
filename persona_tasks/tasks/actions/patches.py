"""Actions that take a task's patch into the project, or drop it."""

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import PatchState
from persona_tasks.runner.patches.applying import Application
from persona_tasks.settings import Settings
from persona_tasks.tasks import patches
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.choice import refuse_foreign
from persona_tasks.tasks.scheduler import Scheduler

actions = Actions()


@actions.add(tool="persona_task.apply", owner="tasks.apply", repeatable=True, long=True)
async def apply(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    cards: Cards,
    call: Call,
    request: requests.OneTask,
) -> replies.Decided:
    """Merge a task's patch into its workspace, and commit nothing.

    A conflict changes no file. `duplicate` means that it was applied before, or is empty.
    """
    task_id = request.task_id
    receipt = await run_sync(_receipt, settings, archive, call, task_id)
    async with scheduler.deciding:
        application = await run_sync(_due, archive, task_id)
        if application:
            await scheduler.sites.of_task(receipt).apply(application)
    scheduler.tracker.announce()
    return extend(await run_sync(cards.card, task_id), replies.Decided, duplicate=not application)


@actions.add(tool="persona_task.discard", owner="tasks.discard", repeatable=True, long=True)
async def discard(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    cards: Cards,
    call: Call,
    request: requests.OneTask,
) -> replies.Decided:
    """Drop a task's patch and remove its copy.

    The patch stays in the archive. `duplicate` means that it was not pending.
    """
    task_id = request.task_id
    receipt = await run_sync(_receipt, settings, archive, call, task_id)
    async with scheduler.deciding:
        note = await run_sync(patches.note_of, archive, task_id)
        if note.state is PatchState.APPLIED and note.applied_with is None:
            raise _final(note.state)
        if is_pending := note.state is PatchState.PENDING:
            await run_sync(patches.note_discarded, archive, task_id)
        await scheduler.sites.of_task(receipt).remove_copy(task_id)
    scheduler.tracker.announce()
    return extend(await run_sync(cards.card, task_id), replies.Decided, duplicate=not is_pending)


def _receipt(settings: Settings, archive: Archive, call: Call, task_id: str) -> Receipt:
    patches.note_of(archive, task_id)
    receipt = archive.task(task_id).receipt
    if call.is_persona and not receipt.queue:
        refuse_foreign(receipt.workspace, call.folder, settings, archive.home)
    return receipt


def _due(archive: Archive, task_id: str) -> Application | None:
    state = patches.note_of(archive, task_id).state
    if state is PatchState.DISCARDED:
        raise _final(state)
    if state is PatchState.APPLIED:
        return None
    application = patches.application(archive, task_id)
    # An empty patch has work to do if it undid an earlier one that was applied.
    return application if state is PatchState.PENDING or application.applied else None


def _final(state: PatchState) -> TaskError:
    return TaskError(
        Code.APPLY_REFUSED,
        f"That patch was {state}, which is final. `persona-tasks diff` still prints it.",
    )
