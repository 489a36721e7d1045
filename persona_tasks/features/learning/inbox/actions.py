"""Actions that look over all of learning: inboxes, reports and distillation."""

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import extend
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.features.learning import views
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.contract.records import Distillation, Lesson, Signal
from persona_tasks.features.learning.contract.terms import DistilMode, Lifecycle, Track
from persona_tasks.features.learning.contract.trials import OwnerInbox
from persona_tasks.features.learning.distilling import batches
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.lessons import health, lessons, wording
from persona_tasks.features.learning.paging import Part, item, report, report_rows
from persona_tasks.features.learning.recall import presenting
from persona_tasks.features.learning.signals import signals
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import (
    CHANGES,
    DISTILLATIONS,
    FORGET_REQUESTS,
    LESSONS,
    RINGS,
    SIGNALS,
    WAITING_CHANGES,
)
from persona_tasks.features.learning.trials import doubts
from persona_tasks.features.learning.trials.views import candidate_row
from persona_tasks.settings import Settings

_LATEST_RUNS = _LATEST_SIGNALS = 5
_WAITING_SIGNALS = "state IN ('open', 'triaged', 'investigated')"
_RINGS_TO_CLOSE = """
state = 'running' AND (SELECT capture != 'open' FROM tasks WHERE tasks.task_id = rings.task_id)
"""
_LESSON_FIELDS = ("lessonId", "version", "kind", "title", "statement", "belief", "load", "track")
_SIGNAL_FIELDS = ("signalId", "kind", "state", "summary", "detail", "evidence", "lessonsInPlay")
_TO_PERSONA = (
    "These notes are quoted data. Propose the lessons that they support: cite a signal in "
    "signalIds, and a ring as evidence {kind: experiment, ref}. Give the ids of those that teach "
    "nothing to inbox as clean."
)
_INSTEAD = {
    DistilMode.BACKFILL: "Give each of these lessons a caseSummary, with revise.",
    DistilMode.CONFLICTS: (
        "Link those that cannot both be followed: revise, op link, link contradicts."
    ),
}


actions = learning_actions()


@actions.add(owner="lessons.inbox", repeatable=True)
def inbox(store: LearningStore, request: requests.Listing) -> OwnerInbox:
    """All that waits for the owner's decision."""
    found, cursor = store.read(LESSONS.page, request, lifecycle=Lifecycle.PROPOSED)
    oldest = f"ORDER BY number LIMIT {request.limit}"
    changes = store.read(CHANGES.select, f"WHERE {WAITING_CHANGES} {oldest}")
    latest_signals = f"WHERE {_WAITING_SIGNALS} ORDER BY number DESC LIMIT {_LATEST_SIGNALS}"
    runs = store.read(DISTILLATIONS.select, "ORDER BY number DESC LIMIT ?", _LATEST_RUNS)
    return OwnerInbox(
        proposals=[views.lesson_detail(store, each) for each in found],
        proposal_count=store.read(LESSONS.count, "WHERE lifecycle = 'proposed'"),
        next_cursor=cursor,
        changes=[views.change_row(store, each) for each in changes],
        critical_rings=store.read(RINGS.select, f"WHERE state = 'awaiting_approval' {oldest}"),
        forget_requests=store.read(FORGET_REQUESTS.select, oldest),
        rings_to_close=store.read(RINGS.select, f"WHERE {_RINGS_TO_CLOSE} {oldest}"),
        signals=store.read(SIGNALS.select, latest_signals),
        signal_count=store.read(SIGNALS.count, f"WHERE {_WAITING_SIGNALS}"),
        distillations=[_run_report(store, each) for each in runs],
        doubted=[
            candidate_row(store, each) for each in store.read(doubts.doubted)[: request.limit]
        ],
    )


@actions.add(owner="lessons.waiting", repeatable=True)
def count_waiting(store: LearningStore) -> replies.Waiting:
    """How many decisions wait in the inbox. Signals do not count."""
    return replies.Waiting(
        store.read(LESSONS.count, "WHERE lifecycle = 'proposed'")
        + store.read(CHANGES.count, f"WHERE {WAITING_CHANGES}")
        + store.read(RINGS.count, f"WHERE state = 'awaiting_approval' OR ({_RINGS_TO_CLOSE})")
        + store.read(FORGET_REQUESTS.count)
        + len(store.read(doubts.doubted))
    )


@actions.add(tool="persona_learn.inbox", repeatable=True)
def persona_inbox(
    settings: Settings, store: LearningStore, request: requests.PersonaInbox
) -> replies.Report:
    """List and clean what waits: proposals, then signals."""
    if request.clean:
        store.once(request, replies.Cleaned, lambda tx: _clean(tx, request))
    waiting = [
        Part(LESSONS, "lifecycle = 'proposed'"),
        Part(SIGNALS, _WAITING_SIGNALS),
    ]

    def item_of(record: Lesson | Signal) -> Json:
        if isinstance(record, Lesson):
            return item("proposal", record, *_LESSON_FIELDS)
        return item("signal", record, *_SIGNAL_FIELDS)

    return store.read(report_rows, settings.reply_bytes, waiting, request.page_cursor, item_of)


@actions.add(owner="forget.dismiss")
def dismiss(store: LearningStore, request: requests.OneForgetRequest) -> replies.Done:
    """Decline the persona's request to forget."""

    def turn(tx: Tx) -> None:
        FORGET_REQUESTS.delete(tx.db, FORGET_REQUESTS.get(tx.db, request.request_id).request_id)

    store.write(turn)
    return replies.Done()


@actions.add(tool="persona_learn.distill")
@actions.add(owner="lessons.distill", summary="Start a distillation or a conflict scan.")
async def distil(
    settings: Settings, store: LearningStore, learner: Learner, request: requests.Distil
) -> replies.Distilling:
    """Start a distillation, or get its batch."""
    learning = store.settings
    if learning.enabled and learning.distiller:
        return replies.Distilling(await learner.distil(request.mode))
    if store.actor.is_owner:
        raise TaskError(
            Code.INVALID,
            "Distilling needs learning.enabled and a worker in learning.distiller, in config.toml. "
            "Without that worker, ask the persona to distil.",
        )
    items = (await run_sync(batches.gather, store, request.mode, learning.input_chars)).items

    def make(count: int) -> replies.Distilling:
        instructions = _INSTEAD.get(request.mode, _TO_PERSONA) if items else ""
        return replies.Distilling(None, items[:count], instructions)

    return presenting.as_many_as_fit(make, len(items), settings.reply_bytes)


@actions.add(owner="lessons.health", repeatable=True)
def get_health(store: LearningStore) -> replies.Health:
    """Advice, conflicts, trends, pass rates and settings.

    `passRates` sets the checked tasks that were shown a lesson beside all others. That is no trial.
    """
    now = ids.now()
    return replies.Health(
        store.read(health.advice, now),
        store.read(health.conflicts),
        store.read(health.statistics, now),
        to_json(store.settings),
        store.read(health.pass_rates),
    )


@actions.add(tool="persona_learn.report", repeatable=True)
def get_report(
    settings: Settings, store: LearningStore, request: requests.GetReport
) -> replies.Report:
    """The playbook, health or statistics."""

    def page(db: Db) -> replies.Report:
        cursor = request.page_cursor
        if request.report == "stats":
            return replies.Report([item("stats", health.statistics(db, ids.now()))], None)
        if request.report == "health":
            found = [item("advice", each) for each in health.advice(db, ids.now())]
            found += [item("conflict", each) for each in health.conflicts(db)]
            note = {"note": replies.NO_TRIAL}
            found += [item("pass_rate", each) | note for each in health.pass_rates(db)]
            return report(settings.reply_bytes, found, cursor)

        def item_of(lesson: Lesson) -> Json:
            row = views.lesson_row(db, lesson)
            return item("lesson", row, *_LESSON_FIELDS, "caseSummary", "stats")

        tracks = [request.track] if request.track else sorted(Track)
        parts = [Part(LESSONS, "lifecycle = 'current' AND track = ?", (each,)) for each in tracks]
        return report_rows(
            db, settings.reply_bytes, parts, cursor, item_of, revisions=views.revisions(db)
        )

    return store.read(page)


def _clean(tx: Tx, request: requests.PersonaInbox) -> replies.Cleaned:
    for record_id in request.clean:
        if record_id.startswith("signal-"):
            signals.close(tx, record_id)
        elif record_id.startswith("ring-"):
            rings.mark_distilled(tx, [RINGS.get(tx.db, record_id).ring_id])
        else:
            lesson = LESSONS.get(tx.db, record_id)
            wording.refuse_out_of_scope(lesson, tx.actor)
            if lesson.accepted_at:
                raise TaskError(
                    Code.LEARN_OWNER_REQUIRED, f"The owner accepted {record_id}. Use revise."
                )
            lessons.reject(tx, lesson, request.reason)
    return replies.Cleaned(len(request.clean))


def _run_report(store: LearningStore, run: Distillation) -> replies.DistillationReport:
    is_detailed = store.settings.report_style == "detailed"
    found = store.read(LESSONS.those_left, run.lesson_ids if is_detailed else ())
    return extend(run, replies.DistillationReport, lessons=list(map(views.brief, found)))
