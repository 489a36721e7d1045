"""Learning's part in a new task: its ring, and the lessons that its worker is told."""

import logging

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.requests import Create
from persona_tasks.features.learning.contract.replies import Recalled
from persona_tasks.features.learning.contract.requests import Recall, StartRing
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.recall import presenting, recall
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import GOALS, refuse_forgotten
from persona_tasks.tasks.intake import Draft

log = logging.getLogger(__name__)


def complete(store: LearningStore, request: Create, receipt: Receipt, *, is_agent: bool) -> Draft:
    """A program would choke on a briefing, so only an agent gets one unasked."""
    store.read(GOALS.require, request.goal_id)
    receipt = structs.replace(receipt, critical=request.critical)
    is_briefed = (is_agent or bool(request.done_when)) if request.brief is None else request.brief
    if not (store.settings.enabled and (request.done_when or is_briefed)):
        return Draft(receipt)
    if receipt.workspace:
        store = store.in_project(receipt.workspace)
    ring_id = ids.mint("ring") if request.done_when else None
    found = _lessons(store, request, receipt) if is_briefed else []
    told = found if found and store.settings.playbook == "enforce" else []

    def along(db: Db) -> None:
        tx = store.tx(db)
        for lesson in told:
            refuse_forgotten(db, lesson.lesson_id)
        if ring_id and request.done_when:
            ring = StartRing(
                receipt.title,
                request.done_when,
                request.goal_id,
                request.track,
                critical=request.critical,
            )
            rings.start(tx, ring, ring_id, receipt.task_id)
        uses.show(tx, ring_id or receipt.task_id, presenting.versions(found or []))

    lesson_ids = tuple(lesson.lesson_id for lesson in told)
    briefed = structs.replace(
        receipt, ring_id=ring_id, lesson_ids=lesson_ids, recall_failed=found is None
    )
    return Draft(
        briefed, f"\n\n{presenting.quoted(presenting.TO_WORKER, told)}\n" if told else "", along
    )


def _lessons(store: LearningStore, request: Create, receipt: Receipt) -> list[Recalled] | None:
    """None if recall failed, which must not keep the task from running."""
    if store.settings.playbook == "off":
        return []
    query = f"{request.title or ''}\n{request.done_when or ''}\n{request.prompt}"
    conditions = {"worker": receipt.worker, "track": request.track}
    try:
        wanted = Recall(query, conditions, goal_id=request.goal_id)
        return recall.choose(store, wanted, is_explicit=False).lessons
    except Exception:
        log.exception("recall for %s failed", receipt.task_id)
        return None
