"""The question that a critical task puts to the owner before it may start."""

from persona_tasks.archive.task import TaskArchive
from persona_tasks.contract.approvals import Approval
from persona_tasks.contract.errors import Code, TaskError

_WAIT_MS = 7 * 86_400_000


def consent_request(task: TaskArchive) -> Approval:
    receipt = task.receipt
    return Approval(
        approval_id=_approval_id(task.task_id),
        task_id=task.task_id,
        title=f"Start the critical task: {receipt.title}",
        detail=task.prompt(),
        left_out_chars=0,
        expires_at=receipt.created_at + _WAIT_MS,
    )


def is_consent_request(approval: Approval) -> bool:
    return approval.approval_id == _approval_id(approval.task_id)


def refuse_expired(approval: Approval) -> None:
    """Refuse a late answer. After the machine has slept, one can come before the expiry is seen."""
    if approval.has_expired():
        raise TaskError(Code.NOT_FOUND, "That request has expired, so it counts as denied.")


def _approval_id(task_id: str) -> str:
    return task_id.replace("task", "approval")
