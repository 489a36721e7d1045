"""The question that a critical task puts to the owner before it may start."""

from persona_tasks.archive.task import TaskArchive
from persona_tasks.contract.approvals import Approval

_WAIT_MS = 7 * 86_400_000


def consent_request(task: TaskArchive) -> Approval:
    receipt = task.receipt
    return Approval(
        approval_id=task.task_id.replace("task", "approval"),
        task_id=task.task_id,
        title=f"Start the critical task: {receipt.title}",
        detail=task.prompt(),
        left_out_chars=0,
        expires_at=receipt.created_at + _WAIT_MS,
    )
