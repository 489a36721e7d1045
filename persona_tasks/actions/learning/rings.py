"""Actions on goals and rings."""

import logging

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.actions.approvals import answer_critical
from persona_tasks.actions.context import Context
from persona_tasks.actions.learning.actors import desk_of
from persona_tasks.actions.learning.paging import Part, item, report_rows
from persona_tasks.archive.catalogue import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning import replies, requests
from persona_tasks.contract.learning.records import Goal, Ring
from persona_tasks.contract.learning.replies import GoalSaved, RingSaved
from persona_tasks.contract.learning.terms import RingState
from persona_tasks.contract.wire import Json
from persona_tasks.learning import distilling, evidence, rings, telling, uses, views
from persona_tasks.learning.desk import Desk, Tx
from persona_tasks.learning.tables import GOALS, LESSONS, RINGS

log = logging.getLogger(__name__)

_REMINDED = 5
_ASKING_SECONDS = 2
_OPEN_RINGS = "state IN ('awaiting_approval', 'running')"


def open_goal(context: Context, request: requests.OpenGoal) -> GoalSaved:
    return desk_of(context).once(request, GoalSaved, lambda tx: rings.open_goal(tx, request))


def close_goal(context: Context, request: requests.CloseGoal) -> GoalSaved:
    return desk_of(context).once(request, GoalSaved, lambda tx: rings.close_goal(tx, request))


def start(context: Context, request: requests.StartRing) -> replies.RingStarted:
    desk = desk_of(context)
    ring_id = desk.once(
        request, RingSaved, lambda tx: rings.start(tx, request, ids.mint("ring"))
    ).ring_id
    started = replies.RingStarted(
        ring_id=ring_id,
        state=desk.read(RINGS.get, ring_id).state,
        reminders=desk.read(_reminders, desk, ring_id),
    )
    try:
        return _with_recall(context, desk, request, started)
    except Exception:
        log.exception("recall for %s failed", ring_id)
        return structs.replace(started, recall_failed=True)


def close(context: Context, request: requests.CloseRing) -> RingSaved:
    desk = desk_of(context)
    cited = evidence.gather(desk, request.evidence)
    return desk.once(request, RingSaved, lambda tx: rings.close(tx, request, cited))


def review(context: Context, request: requests.ReviewRing) -> RingSaved:
    return desk_of(context).once(request, RingSaved, lambda tx: rings.review(tx, request))


def get(context: Context, request: requests.GetGoal) -> replies.Report:
    """One ring, one goal with its rings, or all that is open."""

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
        return report_rows(db, context, parts, request.page_cursor, item_of)

    return desk_of(context).read(page)


def list_goals(context: Context, request: requests.ListGoals) -> replies.GoalPage:
    def page(db: Db) -> replies.GoalPage:
        goal_id = request.goal_id and GOALS.get(db, request.goal_id).goal_id
        found, cursor = GOALS.page(db, request, id=goal_id)
        return replies.GoalPage([views.goal_row(db, each) for each in found], cursor)

    return desk_of(context).read(page)


def list_rings(context: Context, request: requests.ListRings) -> replies.RingPage:
    def page(db: Db) -> replies.RingPage:
        GOALS.require(db, request.goal_id)
        condition = "goal_id IS NULL" if request.without_goal else "TRUE"
        ring_id = request.ring_id and RINGS.get(db, request.ring_id).ring_id
        found, cursor = RINGS.page(db, request, condition, goal_id=request.goal_id, id=ring_id)
        rows = [views.ring_row(db, each) for each in found]
        named = {each for row in rows for each in (*row.shown_lesson_ids, *row.adopted_lesson_ids)}
        titles = {each.lesson_id: each.title for each in LESSONS.those_left(db, sorted(named))}
        return replies.RingPage(rows, cursor, titles)

    return desk_of(context).read(page)


async def answer(context: Context, request: requests.AnswerRing) -> RingSaved:
    desk = desk_of(context)
    ring = await run_sync(desk.read, RINGS.get, request.ring_id)
    board, task_id = context.scheduler.board, ring.task_id
    if (
        task_id is None
        or ring.state is not RingState.AWAITING_APPROVAL
        or (board.has_ended(task_id) and not request.allow)
    ):
        return await run_sync(lambda: desk.write(rings.answer, ring.ring_id, allow=request.allow))
    await board.wait_until_ready(task_id, _ASKING_SECONDS)  # a new task may not have asked yet
    if not (board.approvals(task_id) and context.archive.row(task_id).held):
        raise TaskError(Code.LEARN_INVALID_TRANSITION, f"{task_id} no longer waits for an answer.")
    await answer_critical(context, task_id, allow=request.allow)
    return RingSaved(ring.ring_id, (await run_sync(desk.read, RINGS.get, ring.ring_id)).state)


def judge(context: Context, request: requests.JudgeRing) -> RingSaved:
    return desk_of(context).write(rings.judge, request)


def _with_recall(
    context: Context, desk: Desk, request: requests.StartRing, started: replies.RingStarted
) -> replies.RingStarted:
    query = f"{request.task}\n{request.done_when}"
    conditions = {"track": request.track, **request.conditions}
    wanted = requests.Recall(query, conditions, goal_id=request.goal_id)
    found = telling.recollect(desk, context.learner.excerpts, wanted, is_explicit=False)
    allowed = telling.allowed(desk, found)
    fresh = telling.unsent(desk, allowed)
    known = [each for each in allowed.lessons if each not in fresh.lessons]
    started = structs.replace(started, already_shown_lesson_ids=[e.lesson_id for e in known[:10]])
    told = telling.page(fresh, 0, context.settings.reply_bytes - telling.size(started))
    if told.page_cursor:  # it counts parts of this reply, so a recall must begin at its own start
        told = structs.replace(told, page_cursor="0")

    def note(tx: Tx) -> None:
        telling.note_told(tx, started.ring_id, found, told)
        uses.show(tx, started.ring_id, telling.versions(known))

    if found.lessons or told.excerpts:
        desk.write(note)
    return structs.replace(started, **structs.asdict(told))


def _reminders(db: Db, desk: Desk, ring_id: str) -> replies.Reminders:
    clause = f"WHERE {_OPEN_RINGS} AND project IS ? AND id != ? ORDER BY number DESC LIMIT ?"
    left = RINGS.select(db, clause, desk.actor.project, ring_id, _REMINDED)
    is_personas_job = not desk.settings.distiller
    return replies.Reminders(
        open_ring_ids=[ring.ring_id for ring in left],
        proposals_waiting=LESSONS.count(db, "WHERE lifecycle = 'proposed'"),
        distillation_due=is_personas_job and distilling.is_due(db, desk.settings, ids.now()),
    )
