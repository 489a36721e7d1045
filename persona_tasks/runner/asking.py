"""A runner asks the owner, and waits for the answer."""

import logging
from collections.abc import Callable

import anyio

from persona_tasks.contract.approvals import Approval
from persona_tasks.runner import approvals
from persona_tasks.runner.approvals import Decision
from persona_tasks.runner.run import Run

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


async def ask_owner(
    run: Run, approval: Approval, is_moot: Callable[[], bool]
) -> tuple[Decision, str]:
    """The decision, and words for who made it."""
    approval_id = approval.approval_id
    try:
        approvals.post(run.folder, approval)
    except OSError:
        log.exception("cannot store %s", approval_id)
        return Decision.DENIED, "because the disk refused to store the request"
    run.spool.notice("approval", f"{approval.title} waits for the owner ({approval_id}).")
    try:
        # Only the wall clock runs while the machine sleeps, but it can be set back.
        with anyio.move_on_after(run.spec.worker.approval_timeout_seconds):
            while approvals.is_open(run.folder, approval_id):
                if is_moot() or approval.has_expired():
                    break
                await anyio.sleep(_POLL_SECONDS)
    finally:
        answer = _withdraw(run, approval_id)
    if answer is None:
        return Decision.DENIED, "because the owner did not answer in time"
    return answer, "by the owner"


def _withdraw(run: Run, approval_id: str) -> Decision | None:
    try:
        return approvals.withdraw(run.folder, approval_id)
    except OSError:
        log.exception("cannot withdraw %s", approval_id)
        return None
