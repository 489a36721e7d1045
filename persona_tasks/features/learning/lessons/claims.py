"""What a lesson claims. A verdict or a citation holds only for the claim that it was given for."""

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import axes
from persona_tasks.features.learning.contract.records import Evidence, Lesson
from persona_tasks.features.learning.contract.terms import Belief, Relation
from persona_tasks.features.learning.tables import EVENTS

FIELDS = frozenset({"statement", "steps"})


def differ(one: Lesson, other: Lesson) -> bool:
    """Spacing and line ends make no difference."""
    return any(getattr(one, name).split() != getattr(other, name).split() for name in FIELDS)


def belief_after_edit(lesson: Lesson, edited: Lesson) -> Belief:
    is_same = edited.kind is lesson.kind and not differ(lesson, edited)
    return lesson.belief if is_same else axes.first_belief(edited.kind, lesson.author)


def changed_since(db: Db, lesson: Lesson, at: int) -> Json:
    """The fields that have changed since, by their names on the wire, with their values then."""
    clause = "WHERE lesson_id = ? AND json_extract(body, '$.at') > ? ORDER BY number DESC"
    events = EVENTS.select(db, clause, lesson.lesson_id, at)
    return {name: value for event in events for name, value in event.before.items()}


def is_reworded_since(db: Db, lesson: Lesson, at: int) -> bool:
    earlier = changed_since(db, lesson, at)
    then = structs.replace(lesson, **{name: earlier[name] for name in FIELDS & earlier.keys()})
    return differ(then, lesson)


def as_context(evidence: Evidence) -> Evidence:
    return structs.replace(evidence, relation=Relation.CONTEXT)
