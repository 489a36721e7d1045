"""Actions on a worker's requests for permission. No tool reaches them."""

from persona_tasks.actions.context import Context
from persona_tasks.contract import requests
from persona_tasks.contract.approvals import Answer, Answered, Approval, ApprovalList
from persona_tasks.contract.errors import Code, TaskError


async def listing(context: Context, _: requests.Nothing) -> ApprovalList:
    return ApprovalList(_open(context))


async def answer(context: Context, request: Answer) -> Answered:
    host, board = context.scheduler.host, context.scheduler.board
    for approval in _open(context):
        if approval.approval_id == request.approval_id and host.answer(
            approval, allow=request.allow
        ):
            rest = [each for each in board.approvals(approval.task_id) if each is not approval]
            board.show_approvals(approval.task_id, rest)
            return Answered(approval.approval_id, approval.task_id, request.allow)
    raise TaskError(
        Code.NOT_FOUND, "No such request is open: it was answered, expired, or its task has ended."
    )


def _open(context: Context) -> list[Approval]:
    scheduler = context.scheduler
    found = [each for task in scheduler.active_task_ids for each in scheduler.board.approvals(task)]
    return sorted(found, key=lambda approval: approval.expires_at)
