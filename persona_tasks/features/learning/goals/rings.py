"""Goals, and the rings within them: steps that say beforehand what would count as done."""

from collections.abc import Iterable

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import CheckNote
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import CheckState
from persona_tasks.features.learning import axes, evidence
from persona_tasks.features.learning.contract import requests
from persona_tasks.features.learning.contract.records import (
    Evidence,
    Goal,
    Reflection,
    Result,
    Review,
    Ring,
)
from persona_tasks.features.learning.contract.replies import GoalSaved, RingSaved
from persona_tasks.features.learning.contract.terms import (
    Alignment,
    Lifecycle,
    RingState,
    SignalKind,
    SignalOrigin,
    Validity,
)
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.signals import signals
from persona_tasks.features.learning.store import Tx
from persona_tasks.features.learning.tables import GOALS, LESSONS, REFLECTIONS, RINGS

OPEN = (RingState.AWAITING_APPROVAL, RingState.RUNNING)
CLOSED = (RingState.COMPLETED, RingState.FAILED)

_VERDICTS = {
    SignalKind.DRIFT: "The review found that the ring had drifted.",
    SignalKind.SUCCESS: "The owner found the result correct.",
    SignalKind.FAILURE: "It was reported as done, and the result is wrong.",
}


def open_goal(tx: Tx, request: requests.OpenGoal) -> GoalSaved:
    goal = GOALS.put(tx.db, Goal(ids.mint("goal"), request.title, tx.now), tx.actor.sources)
    return GoalSaved(goal.goal_id, closed=False)


def close_goal(tx: Tx, request: requests.CloseGoal) -> GoalSaved:
    """The reflection is kept whatever is left over, and the reply says what that is."""
    goal = GOALS.get(tx.db, request.goal_id)
    found = RINGS.select(tx.db, "WHERE goal_id = ? ORDER BY number", goal.goal_id)
    earlier = REFLECTIONS.count(tx.db, "WHERE goal_id = ?", goal.goal_id)
    said = structs.asdict(request)
    reflection = Reflection(reflection_id=ids.mint("reflection"), created_at=tx.now, **said)
    sources = {goal.goal_id, *tx.actor.sources, *(ring.ring_id for ring in found)}
    REFLECTIONS.put(tx.db, reflection, sources)
    GOALS.put(tx.db, structs.replace(goal, closed_at=tx.now))
    return GoalSaved(
        goal.goal_id,
        closed=True,
        open_ring_ids=[ring.ring_id for ring in found if ring.state in OPEN],
        unreviewed_ring_ids=[r.ring_id for r in found if r.state in CLOSED and not r.review],
        earlier_reflections=earlier,
    )


def start(
    tx: Tx, request: requests.StartRing, ring_id: str, task_id: str | None = None
) -> RingSaved:
    if request.goal_id and GOALS.get(tx.db, request.goal_id).closed_at:
        raise TaskError(Code.LEARN_INVALID_TRANSITION, "That goal is closed. Open another.")
    said = structs.asdict(request)
    del said["conditions"]
    ring = Ring(
        ring_id=ring_id,
        task_id=task_id,
        project=tx.actor.project,
        state=RingState.AWAITING_APPROVAL if request.critical else RingState.RUNNING,
        created_at=tx.now,
        **said,
    )
    RINGS.put(tx.db, ring, {*tx.actor.sources, *filter(None, [task_id])})
    return RingSaved(ring_id, ring.state)


def answer(tx: Tx, ring_id: str, *, allow: bool) -> RingSaved:
    ring, wanted = RINGS.get(tx.db, ring_id), RingState.RUNNING if allow else RingState.SKIPPED
    state = axes.move(axes.APPROVE_RING, ring_id, ring.state, wanted)
    return _saved(tx.db, RINGS.put(tx.db, structs.replace(ring, state=state)))


def answer_for_task(tx: Tx, task_id: str, *, allow: bool) -> None:
    for ring in RINGS.select(tx.db, "WHERE task_id = ? AND state = 'awaiting_approval'", task_id):
        answer(tx, ring.ring_id, allow=allow)


def close(tx: Tx, request: requests.CloseRing, cited: tuple[Evidence, ...]) -> RingSaved:
    ring = RINGS.get(tx.db, request.ring_id)
    if ring.state is RingState.AWAITING_APPROVAL:
        raise TaskError(
            Code.LEARN_OWNER_REQUIRED, "The owner has not approved this ring. Ask them."
        )
    wanted = RingState.COMPLETED if request.done_when_met else RingState.FAILED
    state = axes.move(axes.CLOSE_RING, ring.ring_id, ring.state, wanted)
    for lesson_id in request.adopted_lesson_ids:
        if LESSONS.get(tx.db, lesson_id).lifecycle is Lifecycle.REJECTED:
            raise TaskError(Code.INVALID, f"{lesson_id} was rejected. Leave it out.")
    uses.adopt(tx, ring.ring_id, request.adopted_lesson_ids)
    result = Result(request.done_when_met, request.summary, request.findings, request.risks, cited)
    ring = structs.replace(ring, state=state, result=result, closed_at=tx.now)
    return _saved(tx.db, RINGS.put(tx.db, ring, tx.actor.sources | evidence.sources_of(cited)))


def settle(tx: Tx, ring_id: str, check: CheckNote, cited: tuple[Evidence, ...]) -> None:
    """Close a ring as its task's check says, unless it is closed or the check gave no verdict."""
    has_verdict = check.state in (CheckState.PASSED, CheckState.FAILED)
    if has_verdict and RINGS.get(tx.db, ring_id).state is RingState.RUNNING:
        summary = f"Its task's check {check.state} with exit code {check.exit_code}."
        close(tx, requests.CloseRing(ring_id, check.state is CheckState.PASSED, summary), cited)


def review(tx: Tx, request: requests.ReviewRing) -> RingSaved:
    ring = _closed(tx.db, request.ring_id)
    found = Review(
        request.alignment, request.assumption_broke, request.affects_future, request.next_focus
    )
    ring = RINGS.put(tx.db, structs.replace(ring, review=found), tx.actor.sources)
    _keep_signal(tx, ring, SignalKind.DRIFT, holds=request.alignment is Alignment.DRIFTED)
    return _saved(tx.db, ring)


def judge(tx: Tx, request: requests.JudgeRing) -> RingSaved:
    """Whether the result is right, which its ending alone does not say."""
    ring = structs.replace(_closed(tx.db, request.ring_id), validity=request.validity)
    RINGS.put(tx.db, ring)
    if ring.state is RingState.COMPLETED:
        _keep_signal(tx, ring, SignalKind.SUCCESS, holds=ring.validity is Validity.CORRECT)
        _keep_signal(tx, ring, SignalKind.FAILURE, holds=ring.validity is Validity.INCORRECT)
    return _saved(tx.db, ring)


def mark_distilled(tx: Tx, nodes: Iterable[str]) -> None:
    for ring in RINGS.those_left(tx.db, nodes):
        if ring.state in CLOSED:
            RINGS.put(tx.db, structs.replace(ring, distilled_at=tx.now))


def lesson_ids(db: Db, ring_id: str) -> tuple[list[str], list[str]]:
    """Those that it was shown, and those that it adopted."""
    found = uses.of_user(db, ring_id)
    shown = [use.lesson_id for use in found if use.shown_at]
    return shown, [use.lesson_id for use in found if use.adopted_at]


def _closed(db: Db, ring_id: str) -> Ring:
    ring = RINGS.get(db, ring_id)
    if ring.state not in CLOSED:
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION,
            f"{ring_id} is {ring.state}, so it has no result. Close it first.",
        )
    return ring


def _keep_signal(tx: Tx, ring: Ring, kind: SignalKind, *, holds: bool) -> None:
    """A ring has a verdict's signal for as long as that verdict holds."""
    if not holds:
        signals.take_back(tx, kind, ring.ring_id)
        return
    there = tx.by(project=ring.project)
    cited = evidence.of_ring_and_result(ring)
    try:
        signals.catch(there, kind, SignalOrigin.RING, _VERDICTS[kind], cited, ring_id=ring.ring_id)
    except TaskError as error:
        if error.code is not Code.LEARN_FORGOTTEN:  # a forgotten signal stays away
            raise


def _saved(db: Db, ring: Ring) -> RingSaved:
    return RingSaved(ring.ring_id, ring.state, *lesson_ids(db, ring.ring_id))
