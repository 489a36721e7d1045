"""Links between lessons, and what follows from them once both ends are in use."""

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes
from persona_tasks.features.learning.contract.records import Lesson, Link
from persona_tasks.features.learning.contract.terms import Belief, Lifecycle, LinkType
from persona_tasks.features.learning.lessons import audit
from persona_tasks.features.learning.store import Tx
from persona_tasks.features.learning.tables import LESSONS

_DESCENT = (LinkType.SUPERSEDES, LinkType.DERIVED_FROM)


def of(db: Db, lesson_id: str) -> list[Link]:
    """In both directions."""
    query = "SELECT * FROM links WHERE lesson_id = ?1 OR other_lesson_id = ?1"
    return [
        Link(one, LinkType(kind), other) for one, kind, other in db.execute(query, (lesson_id,))
    ]


def far_end(link: Link, lesson_id: str) -> str:
    return link.other_lesson_id if link.lesson_id == lesson_id else link.lesson_id


def add(tx: Tx, lesson: Lesson, kind: LinkType, other: Lesson, reason: str) -> None:
    is_cycle = kind in _DESCENT and other.lesson_id in descendants(tx.db, lesson.lesson_id, kind)
    if is_cycle or other.lesson_id == lesson.lesson_id:
        raise TaskError(
            Code.LEARN_RELATION_CYCLE,
            f"That link would lead from {lesson.lesson_id} back to itself. Name another lesson.",
        )
    if kind is LinkType.SUPERSEDES:
        axes.move(axes.RETIRE, other.lesson_id, other.lifecycle, Lifecycle.SUPERSEDED)
    if kind is LinkType.DERIVED_FROM:
        provenance.link(tx.db, [other.lesson_id], lesson.lesson_id)
    tx = tx.drawing_on([lesson.lesson_id, other.lesson_id])  # the reason is logged on both
    lesson = audit.link(tx, lesson, Link(lesson.lesson_id, kind, other.lesson_id), reason)
    if lesson.lifecycle is Lifecycle.CURRENT and kind is LinkType.SUPERSEDES:
        audit.update(tx, other, reason, lifecycle=Lifecycle.SUPERSEDED)
    elif lesson.lifecycle is Lifecycle.CURRENT and kind is LinkType.CONTRADICTS:
        contest(tx, lesson.lesson_id, reason)


def descendants(db: Db, lesson_id: str, kind: LinkType) -> set[str]:
    """Those that supersede the lesson, or derive from it, however indirectly."""
    found = db.execute(
        "WITH RECURSIVE later (id) AS (SELECT lesson_id FROM links WHERE other_lesson_id = ?1 "
        "AND link = ?2 UNION SELECT lesson_id FROM later CROSS JOIN links ON other_lesson_id = id "
        "AND link = ?2) SELECT id FROM later",
        (lesson_id, kind),
    )
    return {each for (each,) in found}


def retire_predecessors(tx: Tx, lesson_id: str, reason: str) -> None:
    tx = tx.drawing_on([lesson_id])
    for link in of(tx.db, lesson_id):
        if link.link is LinkType.SUPERSEDES and link.lesson_id == lesson_id:
            old = LESSONS.get(tx.db, link.other_lesson_id)
            if old.lifecycle is Lifecycle.CURRENT:
                audit.update(tx, old, reason, lifecycle=Lifecycle.SUPERSEDED)


def opponents(db: Db, lesson: Lesson) -> list[Lesson]:
    """Lessons in use that contradict it in the same scope. Age never decides between them."""
    opposed = [link for link in of(db, lesson.lesson_id) if link.link is LinkType.CONTRADICTS]
    other_ids = dict.fromkeys(far_end(each, lesson.lesson_id) for each in opposed)
    return [
        other
        for other in LESSONS.those_left(db, other_ids)
        if other.lifecycle is Lifecycle.CURRENT
        and Belief.REFUTED not in (lesson.belief, other.belief)
        and (other.scope_id, other.match) == (lesson.scope_id, lesson.match)
    ]


def contest(tx: Tx, lesson_id: str, reason: str) -> None:
    tx, lesson = tx.drawing_on([lesson_id]), LESSONS.get(tx.db, lesson_id)
    if others := opponents(tx.db, lesson):
        for each in (lesson, *others):
            if each.belief in axes.CONTEST:
                audit.update(tx, each, reason, belief=Belief.CONTESTED)
