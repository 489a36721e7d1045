"""Every state that a lesson, ring or signal may move to. No I/O.

A lesson has three axes, and none moves another: belief (does the evidence support it?),
lifecycle (is it in use?) and fit (does it apply here?), which is worked out for each request.
"""

from collections.abc import Mapping
from enum import StrEnum
from typing import TypeVar

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import Author, Fit, LessonKind
from persona_tasks.features.learning.contract.terms import Belief as B
from persona_tasks.features.learning.contract.terms import Lifecycle as L
from persona_tasks.features.learning.contract.terms import RingState as R
from persona_tasks.features.learning.contract.terms import SignalState as S

State = TypeVar("State", bound=StrEnum)

ASSESS = {
    B.UNASSESSED: (B.PROVISIONAL, B.INCONCLUSIVE),
    B.PROVISIONAL: (B.SUPPORTED, B.REFUTED, B.INCONCLUSIVE),
    B.SUPPORTED: (B.CONTESTED, B.INCONCLUSIVE),
    B.CONTESTED: (B.SUPPORTED, B.REFUTED, B.INCONCLUSIVE),
    B.REFUTED: (B.PROVISIONAL, B.SUPPORTED, B.INCONCLUSIVE),
    B.INCONCLUSIVE: (B.PROVISIONAL, B.SUPPORTED, B.CONTESTED, B.REFUTED),
}
# Counter-evidence, or a lesson that says the opposite, needs no assessment before it.
_OPEN_TO_DOUBT = (B.UNASSESSED, B.PROVISIONAL, B.SUPPORTED, B.INCONCLUSIVE)
REFUTE = dict.fromkeys((*_OPEN_TO_DOUBT, B.CONTESTED), (B.REFUTED,))
CONTEST = dict.fromkeys(_OPEN_TO_DOUBT, (B.CONTESTED,))
TRIED = (*_OPEN_TO_DOUBT, B.CONTESTED)  # those that a trial's verdict replaces
LEFT_ONLY_ON_NEW_EVIDENCE = (B.REFUTED, B.INCONCLUSIVE)

DECIDE = {L.PROPOSED: (L.CURRENT, L.REJECTED)}
REOPEN = {L.REJECTED: (L.PROPOSED,)}
RETIRE = {L.CURRENT: (L.SUPERSEDED, L.WITHDRAWN, L.ARCHIVED)}
RESTORE = dict.fromkeys(RETIRE[L.CURRENT], (L.CURRENT,))

APPROVE_RING = {R.AWAITING_APPROVAL: (R.RUNNING, R.SKIPPED)}
CLOSE_RING = {R.RUNNING: (R.COMPLETED, R.FAILED)}

SIGNAL = {
    S.OPEN: (S.INVESTIGATED, S.USED, S.CLOSED, S.VOID),
    S.TRIAGED: (S.INVESTIGATED, S.USED, S.CLOSED, S.VOID),
    S.INVESTIGATED: (S.USED, S.CLOSED, S.VOID),
}


def move(table: Mapping[State, tuple[State, ...]], record_id: str, old: State, new: State) -> State:
    if new not in table.get(old, ()):
        if new == old:
            raise TaskError(Code.LEARN_INVALID_TRANSITION, f"{record_id} is already {old}.")
        starts = [state for state, ends in table.items() if new in ends]
        advice = f"It must be {' or '.join(starts)} first." if starts else "No step leads there."
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION,
            f"{record_id} is {old}, so it cannot become {new}. {advice}",
        )
    return new


def first_belief(kind: LessonKind, author: Author) -> B:
    is_dictated = kind is LessonKind.PROCEDURE and author is Author.OWNER
    is_no_claim = is_dictated or kind in (LessonKind.CONSTRAINT, LessonKind.DECISION)
    return B.NOT_APPLICABLE if is_no_claim else B.UNASSESSED


def stands(lesson: Lesson) -> bool:
    return lesson.lifecycle is L.CURRENT and lesson.belief is not B.REFUTED


def fit(lesson: Lesson, conditions: Mapping[str, str], *, source_changed: bool = False) -> Fit:
    """A condition that the request does not mention is never confirmed."""

    def differs(wanted: Mapping[str, str]) -> bool:
        return any(conditions.get(name, value) != value for name, value in wanted.items())

    if differs(lesson.match):
        return Fit.INCOMPATIBLE
    if source_changed or differs(lesson.revalidate_on):
        return Fit.NEEDS_REVALIDATION
    confirmed = [name in conditions for name in (*lesson.match, *lesson.revalidate_on)]
    if all(confirmed):
        return Fit.APPLICABLE
    return Fit.CONDITIONAL if any(confirmed) else Fit.UNKNOWN
