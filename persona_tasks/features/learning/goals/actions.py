"""Actions on goals and rings."""

import logging

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.fitting import size_of
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import evidence, views
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.contract.records import Goal, Ring
from persona_tasks.features.learning.contract.replies import GoalSaved, RingSaved
from persona_tasks.features.learning.contract.terms import RingState
from persona_tasks.features.learning.distilling import distilling
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.paging import Part, item, report_rows
from persona_tasks.features.learning.recall import presenting
from persona_tasks.features.learning.recall.excerpts import ExcerptIndex
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import GOALS, LESSONS, RINGS
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import OWNER
from persona_tasks.tasks.consent import is_consent_request
from persona_tasks.tasks.scheduler import Scheduler

log = logging.getLogger(__name__)

_REMINDED = 5
_ASKING_SECONDS = 2
_OPEN_RINGS = "state IN ('awaiting_approval', 'running')"


actions = learning_actions()


@actions.add(tool="persona_goal.open", repeatable=True)
def open_goal(store: LearningStore, request: requests.OpenGoal) -> GoalSaved:
    """Open a goal."""
    return store.once(request, GoalSaved, lambda tx: rings.open_goal(tx, request))


@actions.add(tool="persona_goal.close", repeatable=True)
def close_goal(store: LearningStore, request: requests.CloseGoal) -> GoalSaved:
    """Close a goal with a reflection."""
    return store.once(request, GoalSaved, lambda tx: rings.close_goal(tx, request))


@actions.add(tool="persona_goal.start_ring", repeatable=True)
def start(
    settings: Settings, store: LearningStore, learner: Learner, request: requests.StartRing
) -> replies.RingStarted:
    """Start a step, with its lessons and reminders."""
    ring_id = store.once(
        request, RingSaved, lambda tx: rings.start(tx, request, ids.mint("ring"))
    ).ring_id
    started = replies.RingStarted(
        ring_id=ring_id,
        state=store.read(RINGS.get, ring_id).state,
        reminders=store.read(_reminders, store, ring_id),
    )
    try:
        return _with_recall(store, learner.excerpts, request, started, settings.reply_bytes)
    except Exception:
        log.exception("recall for %s failed", ring_id)
        return structs.replace(started, recall_failed=True)


@actions.add(tool="persona_goal.close_ring", repeatable=True)
def close(store: LearningStore, request: requests.CloseRing) -> RingSaved:
    """Record a ring's result, and what it adopted."""
    cited = evidence.gather(store, request.evidence)
    return store.once(request, RingSaved, lambda tx: rings.close(tx, request, cited))


@actions.add(tool="persona_goal.review_ring", repeatable=True)
def review(store: LearningStore, request: requests.ReviewRing) -> RingSaved:
    """Say whether a ring kept to its goal."""
    return store.once(request, RingSaved, lambda tx: rings.review(tx, request))


@actions.add(tool="persona_goal.get", repeatable=True)
def get(settings: Settings, store: LearningStore, request: requests.GetGoal) -> replies.Report:
    """A ring, a goal with its rings, or all that is open."""

    def page(db: Db) -> replies.Report:
        def item_of(record: Goal | Ring) -> Json:
            if isinstance(record, Goal):
                return item("goal", views.goal_row(db, record))
            return item("ring", views.ring_row(db, record))

        GOALS.require(db, request.goal_id)
        if request.ring_id:
            parts = [Part(RINGS, "id = ?", (RINGS.get(db, request.ring_id).ring_id,))]
        elif request.goal_id:
            goal = (request.goal_id,)
            parts = [Part(GOALS, "id = ?", goal), Part(RINGS, "goal_id = ?", goal)]
        else:
            is_open = "json_extract(body, '$.closedAt') IS NULL"
            parts = [Part(GOALS, is_open), Part(RINGS, _OPEN_RINGS)]
        return report_rows(db, settings.reply_bytes, parts, request.page_cursor, item_of)

    return store.read(page)


@actions.add(owner="goals.list", repeatable=True)
def list_goals(store: LearningStore, request: requests.ListGoals) -> replies.GoalPage:
    """Goals with their reflections, newest first."""

    def page(db: Db) -> replies.GoalPage:
        goal_id = request.goal_id and GOALS.get(db, request.goal_id).goal_id
        found, cursor = GOALS.page(db, request, id=goal_id)
        return replies.GoalPage([views.goal_row(db, each) for each in found], cursor)

    return store.read(page)


@actions.add(owner="rings.list", repeatable=True)
def list_rings(store: LearningStore, request: requests.ListRings) -> replies.RingPage:
    """Rings, newest first."""

    def page(db: Db) -> replies.RingPage:
        GOALS.require(db, request.goal_id)
        condition = "goal_id IS NULL" if request.without_goal else "TRUE"
        ring_id = request.ring_id and RINGS.get(db, request.ring_id).ring_id
        found, cursor = RINGS.page(db, request, condition, goal_id=request.goal_id, id=ring_id)
        rows = [views.ring_row(db, each) for each in found]
        named = {each for row in rows for each in (*row.shown_lesson_ids, *row.adopted_lesson_ids)}
        titles = {each.lesson_id: each.title for each in LESSONS.those_left(db, sorted(named))}
        return replies.RingPage(rows, cursor, titles)

    return store.read(page)


@actions.add(owner="rings.answer")
async def answer(
    scheduler: Scheduler, store: LearningStore, request: requests.AnswerRing
) -> RingSaved:
    """Approve or refuse a critical ring."""
    ring = await run_sync(store.read, RINGS.get, request.ring_id)
    tracker, task_id = scheduler.tracker, ring.task_id
    if (
        task_id is None
        or ring.state is not RingState.AWAITING_APPROVAL
        or (not request.allow and await run_sync(tracker.has_ended, task_id))
    ):
        return await run_sync(lambda: store.write(rings.answer, ring.ring_id, allow=request.allow))
    await tracker.wait_until_ready(task_id, OWNER, _ASKING_SECONDS)  # it may not have asked yet
    if not (any(map(is_consent_request, tracker.approvals(task_id)))):
        raise TaskError(Code.LEARN_INVALID_TRANSITION, f"{task_id} no longer waits for an answer.")
    await scheduler.answer_consent(task_id, allow=request.allow)
    return RingSaved(ring.ring_id, (await run_sync(store.read, RINGS.get, ring.ring_id)).state)


@actions.add(owner="rings.close")
def close_for_owner(store: LearningStore, request: requests.OwnerCloseRing) -> RingSaved:
    """Close an open ring, as done or not."""
    result = requests.CloseRing(request.ring_id, request.done_when_met, request.summary)
    return store.write(rings.close, result, ())


@actions.add(owner="rings.judge")
def judge(store: LearningStore, request: requests.JudgeRing) -> RingSaved:
    """Say whether a ring's result is correct."""
    return store.write(rings.judge, request)


def _with_recall(
    store: LearningStore,
    excerpts: ExcerptIndex,
    request: requests.StartRing,
    started: replies.RingStarted,
    max_bytes: int,
) -> replies.RingStarted:
    query = f"{request.task}\n{request.done_when}"
    conditions = {"track": request.track, **request.conditions}
    wanted = requests.Recall(query, conditions, goal_id=request.goal_id)
    found = presenting.recollect(store, excerpts, wanted, is_explicit=False)
    allowed = presenting.allowed(store, found)
    fresh = presenting.unsent(store, allowed)
    known = [each for each in allowed.lessons if each not in fresh.lessons]
    started = structs.replace(started, already_shown_lesson_ids=[e.lesson_id for e in known[:10]])
    told = presenting.page(fresh, 0, max_bytes - size_of(started))
    if told.page_cursor:  # it counts parts of this reply, so a recall must begin at its own start
        told = structs.replace(told, page_cursor="0")

    def note(tx: Tx) -> None:
        presenting.note_told(tx, started.ring_id, found, told)
        uses.show(tx, started.ring_id, presenting.versions(known))

    if found.lessons or told.excerpts:
        store.write(note)
    return structs.replace(started, **structs.asdict(told))


def _reminders(db: Db, store: LearningStore, ring_id: str) -> replies.Reminders:
    clause = f"WHERE {_OPEN_RINGS} AND project IS ? AND id != ? ORDER BY number DESC LIMIT ?"
    left = RINGS.select(db, clause, store.actor.project, ring_id, _REMINDED)
    is_personas_job = not store.settings.distiller
    return replies.Reminders(
        open_ring_ids=[ring.ring_id for ring in left],
        proposals_waiting=LESSONS.count(db, "WHERE lifecycle = 'proposed'"),
        distillation_due=is_personas_job and distilling.is_due(db, store.settings, ids.now()),
    )
