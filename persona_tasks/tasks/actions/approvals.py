"""Actions on requests for permission, from workers and critical tasks. No tool reaches them."""

from persona_tasks.contract.approvals import Answer, Answered, Approval, ApprovalList
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.approvals import Decision
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.consent import is_consent_request, refuse_expired
from persona_tasks.tasks.scheduler import Scheduler

_WAS_ALLOWED = "That request was already allowed."
_WAS_DENIED = "That request was already denied."

actions = Actions()


@actions.add(owner="approvals.list", repeatable=True)
async def listing(scheduler: Scheduler) -> ApprovalList:
    """What workers are waiting to run, and the critical tasks that wait to start."""
    return ApprovalList([each for each in _open(scheduler) if not each.has_expired()])


@actions.add(owner="approvals.answer")
async def answer(scheduler: Scheduler, request: Answer) -> Answered:
    """Allow or deny one request."""
    answered = await _answer(scheduler, request)
    scheduler.tracker.note_answer(answered.approval_id, allowed=answered.allowed)
    return answered


async def _answer(scheduler: Scheduler, request: Answer) -> Answered:
    tracker = scheduler.tracker
    for approval in _open(scheduler):
        if approval.approval_id != request.approval_id:
            continue
        if is_consent_request(approval):
            await scheduler.answer_consent(approval.task_id, allow=request.allow)
            return Answered(approval.approval_id, approval.task_id, request.allow)
        refuse_expired(approval)
        decision = Decision.of(allow=request.allow, rest_of_task=request.rest_of_task)
        if scheduler.runners.answer(approval, decision):
            rest = [each for each in tracker.approvals(approval.task_id) if each is not approval]
            tracker.show_approvals(approval.task_id, rest)
            allowed = request.allow and approval.can_allow
            return Answered(
                approval.approval_id, approval.task_id, allowed, allowed and request.rest_of_task
            )
    if (was_allowed := tracker.answers.get(request.approval_id)) is not None:
        raise TaskError(Code.NOT_FOUND, _WAS_ALLOWED if was_allowed else _WAS_DENIED)
    raise TaskError(
        Code.NOT_FOUND, "No such request is open: it was answered, expired, or its task has ended."
    )


def _open(scheduler: Scheduler) -> list[Approval]:
    found = [
        each for task in scheduler.active_task_ids for each in scheduler.tracker.approvals(task)
    ]
    return sorted(found, key=lambda approval: approval.expires_at)
