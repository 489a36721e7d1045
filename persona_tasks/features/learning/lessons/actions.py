"""Actions on lessons."""

import os

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.limits import MIB
from persona_tasks.features.learning import masking, views
from persona_tasks.features.learning.actors import store_of
from persona_tasks.features.learning.contract import replies, requests
from persona_tasks.features.learning.lessons import lessons, revising, similar, wording
from persona_tasks.features.learning.recall import presenting
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.tasks.context import Context

_PERSONAS_HISTORY = 5


def propose(context: Context, request: requests.Propose) -> replies.Saved:
    store = store_of(context)
    saved = lessons.propose(store, request)
    return masking.reported(saved, wording.maskable(request, store.actor), request.evidence)


def revise(context: Context, request: requests.Revise) -> replies.Saved:
    store = store_of(context)
    saved = revising.revise(store, request)
    return masking.reported(saved, wording.maskable(request, store.actor), request.evidence)


def accept(context: Context, request: requests.Decide) -> replies.Decided:
    return store_of(context).write(revising.decide, request, accepts=True)


def reject(context: Context, request: requests.Decide) -> replies.Decided:
    return store_of(context).write(revising.decide, request, accepts=False)


def get(context: Context, request: requests.OneLesson) -> replies.LessonDetail:
    store = store_of(context)
    return views.lesson_detail(store, store.read(LESSONS.get, request.lesson_id))


def read(context: Context, request: requests.ReadLesson) -> replies.LessonPart:
    whole = structs.asdict(get(context, request))
    kept = {name: whole[name] for name in replies.LessonPart.__struct_fields__ if name in whole}
    cut = {
        "statement": whole["statement"][request.offset :],
        "history": whole["history"][:_PERSONAS_HISTORY],
    }
    return replies.LessonPart(**kept | cut, offset=request.offset)


def listing(context: Context, request: requests.ListLessons) -> replies.LessonPage:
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

    return store_of(context).read(page)


def recall(context: Context, request: requests.Recall) -> replies.Recollection:
    store, room = store_of(context), context.settings.reply_bytes
    if request.index:
        return presenting.index_page(store, request, room)
    found = presenting.recollect(store, context.learner.excerpts, request, is_explicit=True)
    told = presenting.page(presenting.allowed(store, found), int(request.page_cursor or 0), room)
    if found.lessons or told.excerpts:
        actor = store.actor
        user = actor.conversation or f"call-{(actor.call_key or ids.mint('call'))[-32:]}"
        store.write(presenting.note_told, user, found, told)
    return told


def preview_recall(context: Context, request: requests.OwnerRecall) -> replies.Recollection:
    """It counts nothing as shown, and works in every mode."""
    store = store_of(context).in_project(request.project and os.path.realpath(request.project))
    if request.index:
        return presenting.index_page(store, request, MIB)
    return presenting.recollect(store, context.learner.excerpts, request, is_explicit=True)
