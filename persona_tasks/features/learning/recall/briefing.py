"""Learning's part in a new task: its ring, and the lessons that its worker is told."""

import logging

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.requests import NewTask
from persona_tasks.contract.wire import part_of
from persona_tasks.features.learning.contract.replies import Recalled
from persona_tasks.features.learning.contract.requests import CreateArguments, Recall, StartRing
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.recall import presenting, recall
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import GOALS, refuse_forgotten
from persona_tasks.tasks.intake import Draft

log = logging.getLogger(__name__)


def complete(store: LearningStore, request: NewTask, draft: Draft, *, is_agent: bool) -> Draft:
    """Add ring and briefing. A program would choke on one, so only an agent is briefed unasked."""
    receipt, wanted = draft.receipt, part_of(request, CreateArguments)
    store.read(GOALS.require, wanted.goal_id)
    is_briefed = (is_agent or bool(wanted.done_when)) if wanted.brief is None else wanted.brief
    if not (store.settings.enabled and (wanted.done_when or is_briefed)):
        return draft
    if receipt.workspace:
        store = store.in_project(receipt.workspace)
    ring_id = ids.mint("ring") if wanted.done_when else None
    found = _lessons(store, request, wanted, receipt) if is_briefed else []
    told = found if found and store.settings.playbook == "enforce" else []

    def along(db: Db) -> None:
        tx = store.tx(db)
        for lesson in told:
            refuse_forgotten(db, lesson.lesson_id)
        if ring_id and wanted.done_when:
            ring = StartRing(
                receipt.title,
                wanted.done_when,
                wanted.goal_id,
                wanted.track,
                critical=request.critical,
            )
            rings.start(tx, ring, ring_id, receipt.task_id)
        uses.show(tx, ring_id or receipt.task_id, presenting.versions(found or []))

    lesson_ids = tuple(lesson.lesson_id for lesson in told)
    briefed = structs.replace(
        receipt, ring_id=ring_id, lesson_ids=lesson_ids, recall_failed=found is None
    )
    text = f"\n\n{presenting.quoted(presenting.TO_WORKER, told)}\n" if told else ""
    return Draft(briefed, draft.briefing + text, draft.along).also_writing(along)


def _lessons(
    store: LearningStore, request: NewTask, wanted: CreateArguments, receipt: Receipt
) -> list[Recalled] | None:
    """None if recall failed, which must not keep the task from running."""
    if store.settings.playbook == "off":
        return []
    query = f"{request.title or ''}\n{wanted.done_when or ''}\n{request.prompt}"
    conditions = {"worker": receipt.worker, "track": wanted.track}
    try:
        recalled = Recall(query, conditions, goal_id=wanted.goal_id)
        return recall.choose(store, recalled, is_explicit=False).lessons
    except Exception:
        log.exception("recall for %s failed", receipt.task_id)
        return None
