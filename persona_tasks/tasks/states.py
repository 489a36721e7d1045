"""The one place that decides a task's status. No I/O.

Three come from elsewhere: the ledger imposes `revoked` on a task in any state, pruning imposes
`pruned` on one that has ended, and an imported session has the status of its last turn.
"""

from enum import StrEnum

from msgspec import structs

from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.contract.activity import Activity
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import CaptureState, Status, StopReason
from persona_tasks.runner.control import RunState


class Move(StrEnum):
    PREPARE = "prepare"  # it has a slot and a run folder
    START = "start"  # the runner is about to be spawned
    ATTACH = "attach"  # a live runner has claimed it
    LOSE = "lose"  # we cannot tell what its runner is doing, or did
    COMPLETE = "complete"
    FAIL = "fail"
    CANCEL = "cancel"


_UNSTARTED = {Move.LOSE: Status.UNKNOWN, Move.FAIL: Status.FAILED, Move.CANCEL: Status.CANCELLED}
_STARTED = _UNSTARTED | {Move.COMPLETE: Status.COMPLETED}

TRANSITIONS: dict[Status, dict[Move, Status]] = {
    Status.QUEUED: _UNSTARTED | {Move.PREPARE: Status.PREPARED},
    Status.PREPARED: _UNSTARTED | {Move.START: Status.STARTING},
    Status.STARTING: _STARTED | {Move.ATTACH: Status.RUNNING},
    Status.RUNNING: _STARTED,
    Status.UNKNOWN: _STARTED | {Move.ATTACH: Status.RUNNING},
}
TERMINAL = frozenset(Status) - TRANSITIONS.keys()
IN_FLIGHT = (Status.PREPARED, Status.STARTING, Status.RUNNING)

ENDING_MOVES = {
    Status.COMPLETED: Move.COMPLETE,
    Status.FAILED: Move.FAIL,
    Status.CANCELLED: Move.CANCEL,
    Status.UNKNOWN: Move.LOSE,
}

CANCELLED_IN_QUEUE = Ending(Status.CANCELLED, StopReason.CANCELLED)


def advance(status: Status, move: Move) -> Status:
    try:
        return TRANSITIONS[status][move]
    except KeyError:
        raise ValueError(f"a task that is {status} cannot {move}") from None


def has_ended(status: Status, capture: CaptureState) -> bool:
    """Whether the task has ended, or stays unknown, and its capture has stopped."""
    return (status in TERMINAL or status is Status.UNKNOWN) and capture is not CaptureState.OPEN


def not_started(code: Code, message: str) -> Ending:
    return Ending(Status.FAILED, StopReason.ERROR, code, message)


def ending_from(state: RunState) -> Ending:
    """What a run without a live runner came to."""
    if state.ending:
        return state.ending
    cause = f" The runner failed with: {state.cause}" if state.cause else ""
    if state.is_intact and not state.claimed:
        advice = "No worker was started. It is safe to delegate again."
        return not_started(Code.NOT_STARTED, advice + cause)
    return Ending(
        Status.UNKNOWN,
        message="The runner left no ending, so some or all of the work may have been done. "
        f"Check before you delegate again.{cause}",
        moved_aside=state.moved_aside,
    )


def with_last_known(ending: Ending, activity: Activity) -> Ending:
    """A run that left no ending may have told some of it before."""
    if ending.status is not Status.UNKNOWN:
        return ending
    return structs.replace(
        ending,
        usage=ending.usage or activity.usage,
        model=ending.model or activity.model,
        max_cost_usd=ending.max_cost_usd or activity.max_cost_usd,
        deliveries=ending.deliveries or activity.deliveries,
    )


def is_given_up(ending: Ending | TaskRow) -> bool:
    """Whether the task ended without word from its machine, which may still bring the truth."""
    return ending.status is Status.UNKNOWN and ending.error_code is Code.HOST_UNAVAILABLE
