"""Actions on lessons."""

import os

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.limits import MIB
from persona_tasks.features.learning import masking, views
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.lessons import lessons, revising, similar, wording
from persona_tasks.features.learning.recall import presenting
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.settings import Settings

_PERSONAS_HISTORY = 5


actions = learning_actions()


@actions.add(tool="persona_learn.propose", repeatable=True)
@actions.add(
    owner="lessons.add",
    summary="Add a lesson that is current at once. The owner's word is evidence enough.",
)
def propose(store: LearningStore, request: requests.Propose) -> replies.Saved:
    """Propose a lesson."""
    saved = lessons.propose(store, request)
    return masking.reported(saved, wording.maskable(request, store.actor), request.evidence)


@actions.add(tool="persona_learn.revise", repeatable=True)
@actions.add(owner="lessons.revise", summary="Change a lesson.")
def revise(store: LearningStore, request: requests.Revise) -> replies.Saved:
    """Change a lesson, or propose the change."""
    saved = revising.revise(store, request)
    return masking.reported(saved, wording.maskable(request, store.actor), request.evidence)


@actions.add(owner="lessons.accept")
def accept(store: LearningStore, request: requests.Decide) -> replies.Decided:
    """Accept proposals and changes.

    One refusal undoes the batch.
    """
    return store.write(revising.decide, request, accepts=True)


@actions.add(owner="lessons.reject")
def reject(store: LearningStore, request: requests.Decide) -> replies.Decided:
    """Reject proposals and changes."""
    return store.write(revising.decide, request, accepts=False)


@actions.add(owner="lessons.reopen")
def reopen(store: LearningStore, request: requests.Decide) -> replies.Decided:
    """Undo the rejection of proposals and changes."""
    return store.write(revising.reopen, request)


@actions.add(owner="lessons.get", repeatable=True)
def get(store: LearningStore, request: requests.OneLesson) -> replies.LessonDetail:
    """A lesson with its evidence, links, uses and history."""
    return views.lesson_detail(store, store.read(LESSONS.get, request.lesson_id))


@actions.add(tool="persona_learn.get", repeatable=True)
def read(store: LearningStore, request: requests.ReadLesson) -> replies.LessonPart:
    """A lesson with its evidence."""
    whole = structs.asdict(get(store, request))
    kept = {name: whole[name] for name in replies.LessonPart.__struct_fields__ if name in whole}
    cut = {
        "statement": whole["statement"][request.offset :],
        "history": whole["history"][:_PERSONAS_HISTORY],
    }
    return replies.LessonPart(**kept | cut, offset=request.offset)


@actions.add(owner="lessons.list", repeatable=True)
def listing(store: LearningStore, request: requests.ListLessons) -> replies.LessonPage:
    """Lessons, newest first."""

    def page(db: Db) -> replies.LessonPage:
        condition, values = "TRUE", []
        if request.query.strip():
            condition = "number IN (SELECT rowid FROM lesson_words WHERE lesson_words MATCH ?)"
            values.append(similar.expression(request.query) or '""')
        found, cursor = LESSONS.page(
            db, request, condition, *values, lifecycle=request.lifecycle, track=request.track
        )
        rows = [views.lesson_row(db, each) for each in found]
        return replies.LessonPage(rows, cursor, views.revisions(db))

    return store.read(page)


@actions.add(tool="persona_learn.recall", repeatable=True)
def recall(
    settings: Settings, store: LearningStore, learner: Learner, request: requests.Recall
) -> replies.Recollection:
    """The lessons and excerpts for a query."""
    room = settings.reply_bytes
    if request.index:
        return presenting.index_page(store, request, room)
    found = presenting.recollect(store, learner.excerpts, request, is_explicit=True)
    told = presenting.page(presenting.allowed(store, found), int(request.page_cursor or 0), room)
    if found.lessons or told.excerpts:
        actor = store.actor
        user = actor.conversation or f"call-{(actor.call_key or ids.mint('call'))[-32:]}"
        store.write(presenting.note_told, user, found, told)
    return told


@actions.add(owner="lessons.recall", repeatable=True)
def preview_recall(
    store: LearningStore, learner: Learner, request: requests.OwnerRecall
) -> replies.Recollection:
    """What a query would recall.

    It counts nothing as shown, and works in every mode.
    """
    store = store.in_project(request.project and os.path.realpath(request.project))
    if request.index:
        return presenting.index_page(store, request, MIB)
    return presenting.recollect(store, learner.excerpts, request, is_explicit=True)
