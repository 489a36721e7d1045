"""Actions on requests for permission, from workers and critical tasks. No tool reaches them."""

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import requests
from persona_tasks.contract.approvals import Answer, Answered, Approval, ApprovalList
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.actors import store_of
from persona_tasks.features.learning.goals import rings
from persona_tasks.tasks.context import Context


async def listing(context: Context, _: requests.Nothing) -> ApprovalList:
    return ApprovalList([each for each in _open(context) if not each.has_expired()])


async def answer(context: Context, request: Answer) -> Answered:
    host, tracker = context.scheduler.host, context.scheduler.tracker
    for approval in _open(context):
        if approval.approval_id != request.approval_id:
            continue
        if context.archive.row(approval.task_id).held:
            await answer_critical(context, approval.task_id, allow=request.allow)
            return Answered(approval.approval_id, approval.task_id, request.allow)
        _refuse_expired(approval)
        if host.answer(approval, allow=request.allow):
            rest = [each for each in tracker.approvals(approval.task_id) if each is not approval]
            tracker.show_approvals(approval.task_id, rest)
            allowed = request.allow and approval.can_allow
            return Answered(approval.approval_id, approval.task_id, allowed)
    raise TaskError(
        Code.NOT_FOUND, "No such request is open: it was answered, expired, or its task has ended."
    )


async def answer_critical(context: Context, task_id: str, *, allow: bool) -> None:
    """Start a critical task or cancel it. Its ring moves with it."""
    store = store_of(context)

    def move_ring(db: Db) -> None:
        rings.answer_for_task(store.tx(db), task_id, allow=allow)

    for approval in context.scheduler.tracker.approvals(task_id):
        _refuse_expired(approval)
    if allow:
        await context.scheduler.release(task_id, move_ring)
    else:
        await context.scheduler.cancel(task_id)
        context.scheduler.tracker.show_approvals(task_id, [])
        await run_sync(context.archive.catalogue.write, move_ring)


def _refuse_expired(approval: Approval) -> None:
    """After the machine has slept, an answer can come before the expiry has been noticed."""
    if approval.has_expired():
        raise TaskError(Code.NOT_FOUND, "That request has expired, so it counts as denied.")


def _open(context: Context) -> list[Approval]:
    scheduler = context.scheduler
    found = [
        each for task in scheduler.active_task_ids for each in scheduler.tracker.approvals(task)
    ]
    return sorted(found, key=lambda approval: approval.expires_at)
