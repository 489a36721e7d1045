"""Actions that start, await and stop work."""

from functools import partial

import anyio
import msgspec
from anyio.to_thread import run_sync

from persona_tasks import feature
from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.contract.activity import id_of
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.actions.budgets import configure_limits
from persona_tasks.tasks.attaching import attach
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.hooks import personas_caller
from persona_tasks.tasks.intake import Draft, Order
from persona_tasks.tasks.room import needed_limits
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.tracker import StatusTracker

_CONFIRM_CANCEL_SECONDS = 8

actions = Actions()
_CREATE = feature.create_request()


@actions.add(tool="persona_task.create", request=_CREATE, repeatable=True, takes_toolchains=True)
@actions.add(socket="tasks.run", request=_CREATE, takes_toolchains=True)
async def create(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    cards: Cards,
    call: Call,
    request: requests.NewTask,
) -> replies.Created:
    """Start a task.

    A persona's repeat returns the first task, with `duplicate`. The owner may name any absolute
    `workspace` outside the home, and each call is a new task. `timeoutSeconds` is at most the
    worker's own.
    """

    def complete(receipt: Receipt) -> Draft:
        draft = Draft(receipt)
        for hook in scheduler.hooks:
            draft = hook.on_create(draft, request, call)
        return attach(draft, request.attachments, call, settings, archive)

    caller, origin = Caller(), Origin.COMMAND_LINE
    if call.is_persona:
        caller, origin = await run_sync(personas_caller, scheduler.hooks, call), Origin.ASSISTANT
    order = Order(
        request,
        caller,
        origin,
        complete=complete,
        environment=call.environment,
        redactions=call.redactions,
    )
    return await place(order, scheduler, cards, call)


@actions.add(tool="persona_task.wait", request=requests.Wait, repeatable=True)
@actions.add(owner="tasks.wait", request=requests.OwnerWait, repeatable=True)
async def wait(
    archive: Archive, tracker: StatusTracker, cards: Cards, call: Call, request: requests.Wait
) -> replies.Waited:
    """Wait until any of some tasks has ended or needs attention.

    With `all`, endings count only once all have ended. The reply has those that are ready, also
    after a timeout.
    """
    task_ids = list(dict.fromkeys(request.task_ids))
    seen_ids = set()
    if isinstance(request, requests.OwnerWait):
        seen_ids = {request.seen_approval_id, request.seen_question_id}

    def ready() -> list[str]:
        for task_id in task_ids:
            archive.tombstones.refuse(task_id)
        return [task_id for task_id in task_ids if is_ready(task_id)]

    def is_ready(task_id: str) -> bool:
        attention = tracker.attention(task_id)
        is_seen = attention and id_of(attention) in seen_ids
        return tracker.has_ended(task_id) if is_seen else tracker.is_ready(task_id, call.listener)

    def is_over(ready_ids: list[str]) -> bool:
        if request.all and len(ready_ids) < len(task_ids):
            return not all(map(tracker.has_ended, ready_ids))
        return bool(ready_ids)

    await tracker.wait(lambda: is_over(ready()), request.wait_seconds)
    ready_ids = await run_sync(ready)
    timed_out = not await run_sync(is_over, ready_ids)
    card_of = partial(cards.with_report, chars=request.report_chars, is_masked=call.is_persona)
    items = await run_sync(lambda: list(map(card_of, ready_ids)))
    if timed_out:
        tracker.refuse_if_stopped()
    for card in items:
        tracker.note_heard(card.task_id, card.attention, call.listener)
    pending = [task_id for task_id in task_ids if task_id not in ready_ids]
    return replies.Waited(items, pending, timed_out)


@actions.add(tool="persona_task.cancel", owner="tasks.cancel", repeatable=True)
async def cancel(
    scheduler: Scheduler, cards: Cards, request: requests.OneTask
) -> replies.Cancelled:
    """Ask a task to stop.

    `duplicate` means that it had already ended.
    """
    task_id, tracker = request.task_id, scheduler.tracker
    requested = await scheduler.cancel(task_id)
    await tracker.wait(lambda: tracker.has_ended(task_id), _CONFIRM_CANCEL_SECONDS)
    current, row = await run_sync(cards.card, task_id), await tracker.row(task_id)
    cancellation = replies.Cancellation(row.cancel_requested_at, current.status is Status.CANCELLED)
    return extend(current, replies.Cancelled, duplicate=not requested, cancellation=cancellation)


@actions.add(owner="tasks.collect", repeatable=True)
async def collect(
    archive: Archive, scheduler: Scheduler, cards: Cards, request: requests.Collect
) -> replies.Card:
    """Resume a halted capture."""
    if request.raise_limits:
        needed = await run_sync(lambda: needed_limits(archive, archive.row(request.task_id)))
        await run_sync(configure_limits, archive, msgspec.convert(needed, requests.ConfigureLimits))
    await scheduler.collect(request.task_id)
    return await run_sync(cards.card, request.task_id)


async def place(order: Order, scheduler: Scheduler, cards: Cards, call: Call) -> replies.Created:
    """Create the task, and wait for it as long as its request asks."""
    task_id, duplicate = await scheduler.create(order)
    started = anyio.current_time()
    if not duplicate:
        await scheduler.await_copy(task_id)
    seconds = max(0, order.request.wait_seconds - (anyio.current_time() - started))
    await scheduler.tracker.wait_until_ready(task_id, call.listener, seconds)
    chars = order.request.report_chars
    card = await run_sync(partial(cards.with_report, task_id, chars, is_masked=call.is_persona))
    return extend(card, replies.Created, duplicate=duplicate)
