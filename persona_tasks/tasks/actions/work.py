"""Actions that start, await and stop work."""

import dataclasses
import os
from collections.abc import Callable

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.contract import replies, requests
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.features.learning.actors import caller_with_recalled, store_of
from persona_tasks.features.learning.recall import briefing
from persona_tasks.features.remote import agents
from persona_tasks.runner import recording
from persona_tasks.tasks.cards import card, cards
from persona_tasks.tasks.context import Context
from persona_tasks.tasks.intake import Draft, Order

_CONFIRM_CANCEL_SECONDS = 8


async def create(context: Context, request: requests.Create) -> replies.Created:
    caller = await run_sync(caller_with_recalled, context)
    if context.is_remote:
        caller = structs.replace(caller, workspace=None)
    order = Order(
        request, caller, Origin.ASSISTANT, None, context.is_remote, _briefer(context, request)
    )
    return await _place(context, order)


async def run(context: Context, request: requests.Create) -> replies.Created:
    order = Order(request, Caller(), Origin.COMMAND_LINE, complete=_briefer(context, request))
    return await _place(context, order)


async def replay(context: Context, request: requests.Replay) -> replies.Created:
    if not os.path.isabs(request.path):
        raise TaskError(Code.INVALID, "Give the recording's absolute path.")
    name = os.path.basename(request.path)
    title = request.title or await run_sync(recording.title_of, request.path)
    run_request = requests.NewTask(f"Replay {name}", title, wait_seconds=request.wait_seconds)
    return await _place(context, Order(run_request, Caller(), Origin.REPLAY, request.path))


async def wait(context: Context, request: requests.Wait) -> replies.Waited:
    return await owner_wait(context, requests.OwnerWait(request.task_ids, request.wait_seconds))


async def owner_wait(context: Context, request: requests.OwnerWait) -> replies.Waited:
    tracker, task_ids = context.scheduler.tracker, list(dict.fromkeys(request.task_ids))

    def ready() -> list[str]:
        for task_id in task_ids:
            context.archive.tombstones.refuse(task_id)
        return [task_id for task_id in task_ids if tracker.has_ended(task_id) or is_asking(task_id)]

    def is_asking(task_id: str) -> bool:
        return any(
            each.approval_id != request.seen_approval_id for each in tracker.approvals(task_id)[:1]
        )

    await tracker.wait(lambda: bool(ready()), request.wait_seconds)
    if not (ready_ids := ready()):
        tracker.refuse_if_stopped()
    items = await run_sync(cards, context, ready_ids)
    pending = [task_id for task_id in task_ids if task_id not in ready_ids]
    return replies.Waited(items, pending, timed_out=not items)


async def cancel(context: Context, request: requests.OneTask) -> replies.Cancelled:
    task_id = request.task_id
    requested = await context.scheduler.cancel(task_id)
    tracker = context.scheduler.tracker
    await tracker.wait(lambda: tracker.has_ended(task_id), _CONFIRM_CANCEL_SECONDS)
    current = await run_sync(card, context, task_id)
    cancellation = replies.Cancellation(
        context.archive.row(task_id).cancel_requested_at, current.status is Status.CANCELLED
    )
    return extend(current, replies.Cancelled, duplicate=not requested, cancellation=cancellation)


async def collect(context: Context, request: requests.OneTask) -> replies.Card:
    await context.scheduler.collect(request.task_id)
    return await run_sync(card, context, request.task_id)


def _briefer(context: Context, request: requests.Create) -> Callable[[Receipt], Draft]:
    def complete(receipt: Receipt) -> Draft:
        is_agent = context.archive.catalogue.read(agents.is_agent, context.settings, receipt.worker)
        return briefing.complete(store_of(context), request, receipt, is_agent=is_agent)

    return complete


async def _place(context: Context, order: Order) -> replies.Created:
    order = dataclasses.replace(order, environment=context.environment)
    task_id, duplicate = await context.scheduler.create(order)
    await context.scheduler.tracker.wait_until_ready(task_id, order.request.wait_seconds)
    current = await run_sync(card, context, task_id)
    return extend(current, replies.Created, duplicate=duplicate)
