"""Actions that take a task's patch into the project, or drop it."""

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import PatchState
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
        if is_pending := await run_sync(_is_pending, archive, task_id, PatchState.APPLIED):
            application = await run_sync(patches.application, archive, task_id)
            await scheduler.sites.of_task(receipt).apply(application)
    scheduler.tracker.announce()
    return extend(await run_sync(cards.card, task_id), replies.Decided, duplicate=not is_pending)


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

    The patch stays in the archive. `duplicate` means that it was discarded before, or is empty.
    """
    task_id = request.task_id
    receipt = await run_sync(_receipt, settings, archive, call, task_id)
    async with scheduler.deciding:
        if is_pending := await run_sync(_is_pending, archive, task_id, PatchState.DISCARDED):
            await run_sync(patches.set_state, archive, task_id, PatchState.DISCARDED)
        await scheduler.sites.of_task(receipt).remove_copy(task_id)
    scheduler.tracker.announce()
    return extend(await run_sync(cards.card, task_id), replies.Decided, duplicate=not is_pending)


def _receipt(settings: Settings, archive: Archive, call: Call, task_id: str) -> Receipt:
    patches.note_of(archive, task_id)
    receipt = archive.task(task_id).receipt
    if call.is_persona and not receipt.queue:
        refuse_foreign(receipt.workspace, call.folder, settings, archive.home)
    return receipt


def _is_pending(archive: Archive, task_id: str, wanted: PatchState) -> bool:
    state = patches.note_of(archive, task_id).state
    if state not in (wanted, PatchState.PENDING, PatchState.EMPTY):
        raise TaskError(
            Code.APPLY_REFUSED,
            f"That patch was {state}, which is final. `persona-tasks diff` still prints it.",
        )
    return state is PatchState.PENDING
