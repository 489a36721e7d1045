"""The only writes to a stored lesson. Each raises its version and logs its event."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import structs, to_builtins

from persona_tasks.contract import ids
from persona_tasks.features.learning.contract.records import (
    Cited,
    Evidence,
    Lesson,
    LessonEvent,
    Link,
)
from persona_tasks.features.learning.contract.terms import EventType, Lifecycle, Relation
from persona_tasks.features.learning.evidence import sources_of
from persona_tasks.features.learning.lessons import similar
from persona_tasks.features.learning.lessons.claims import as_context
from persona_tasks.features.learning.store import Tx
from persona_tasks.features.learning.tables import EVENTS, EVIDENCE, LESSONS, cited_by

_SCOPE_FIELDS = ("scope", "scope_id", "match", "revalidate_on")

_EVENT_OF = {
    "belief": EventType.EPISTEMIC_STATE_CHANGED,
    "last_validated_at": EventType.REVALIDATED,
    **dict.fromkeys(("lifecycle", "accepted_at", "reviewed_by"), EventType.LIFECYCLE_CHANGED),
    **dict.fromkeys(_SCOPE_FIELDS, EventType.SCOPE_CHANGED),
}
_WIRE_NAMES = {field.name: field.encode_name for field in structs.fields(Lesson)}


def create(tx: Tx, lesson: Lesson, evidence: Iterable[Evidence], sources: Iterable[str]) -> None:
    LESSONS.put(tx.db, lesson, sources)
    similar.index(tx.db, lesson)
    states = {"lifecycle": lesson.lifecycle, "belief": lesson.belief}
    _log(tx, lesson.lesson_id, EventType.CREATED, "", {}, states | _store(tx, lesson, evidence))


def update(tx: Tx, lesson: Lesson, reason: str, **changes: Any) -> Lesson:
    changes = {name: value for name, value in changes.items() if getattr(lesson, name) != value}
    if not changes:
        return lesson
    after, grouped = _save(tx, lesson, **changes), defaultdict(list)
    for name in changes:
        grouped[_EVENT_OF.get(name, EventType.EDITED)].append(name)
    if grouped.keys() & {EventType.EDITED, EventType.SCOPE_CHANGED}:
        LESSONS.put(tx.db, after, tx.actor.sources)  # its wording now comes from these too
        similar.index(tx.db, after)
    for kind, names in grouped.items():
        if kind is EventType.LIFECYCLE_CHANGED and after.lifecycle is Lifecycle.WITHDRAWN:
            kind = EventType.WITHDRAWN
        old, new = ({_WIRE_NAMES[n]: getattr(each, n) for n in names} for each in (lesson, after))
        _log(tx, lesson.lesson_id, kind, reason, old, new)
    return after


def cite(tx: Tx, lesson: Lesson, evidence: Iterable[Evidence], reason: str) -> Lesson:
    """What the lesson cites already is left out."""
    known = [each.evidence for each in cited_by(tx.db, lesson.lesson_id)]
    if not (fresh := [each for each in evidence if each not in known]):
        return lesson
    about = tx.drawing_on(sources_of(fresh)) if reason else tx  # a reason may quote them
    _log(about, lesson.lesson_id, EventType.EVIDENCE_ADDED, reason, {}, _store(tx, lesson, fresh))
    return _save(tx, lesson)


def set_aside(tx: Tx, lesson: Lesson, but: Collection[Evidence]) -> None:
    """Keep the citations of an earlier claim as context, which neither supports nor refutes."""
    stored = cited_by(tx.db, lesson.lesson_id)
    stale = [e for e in stored if e.evidence not in but and e.evidence != as_context(e.evidence)]
    for each in stale:
        EVIDENCE.put(tx.db, structs.replace(each, evidence=as_context(each.evidence)))
    if stale:
        after = {"evidenceIds": [each.evidence_id for each in stale], "relation": Relation.CONTEXT}
        _log(tx, lesson.lesson_id, EventType.EDITED, "", {}, after)


def link(tx: Tx, lesson: Lesson, new: Link, reason: str) -> Lesson:
    added = tx.db.execute("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", structs.astuple(new))
    if not added.rowcount:
        return lesson
    for lesson_id in (new.lesson_id, new.other_lesson_id):
        _log(tx, lesson_id, EventType.RELATION_ADDED, reason, {}, to_builtins(new))
    return _save(tx, lesson)


def note_promotion(tx: Tx, lesson: Lesson, after: dict[str, Any]) -> None:
    _log(tx, lesson.lesson_id, EventType.RULE_PROMOTION_UPDATED, "", {}, after)


def _save(tx: Tx, lesson: Lesson, **changes: Any) -> Lesson:
    return LESSONS.put(tx.db, structs.replace(lesson, version=lesson.version + 1, **changes))


def _store(tx: Tx, lesson: Lesson, evidence: Iterable[Evidence]) -> dict[str, Any]:
    stored = [Cited(ids.mint("evidence"), lesson.lesson_id, tx.now, each) for each in evidence]
    for each in stored:
        EVIDENCE.put(tx.db, each, tx.actor.sources | sources_of([each.evidence]))
    return {"evidenceIds": [each.evidence_id for each in stored]}


def _log(
    tx: Tx,
    lesson_id: str,
    kind: EventType,
    reason: str,
    before: dict[str, Any],
    after: dict[str, Any],
) -> None:
    event = LessonEvent(
        event_id=ids.mint("event"),
        lesson_id=lesson_id,
        type=kind,
        at=tx.now,
        actor=tx.actor.author,
        conversation=tx.actor.conversation,
        reason=reason,
        before=before,
        after=after,
    )
    EVENTS.put(tx.db, event, tx.actor.sources if reason or event.conversation else ())
