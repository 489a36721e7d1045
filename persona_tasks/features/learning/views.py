"""Records as people and models read them: with evidence rechecked, and with their neighbours."""

from collections import Counter
from collections.abc import Iterable

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.replies import extend
from persona_tasks.features.learning import evidence
from persona_tasks.features.learning.contract import replies
from persona_tasks.features.learning.contract.records import Change, Goal, Lesson, Ring, Signal
from persona_tasks.features.learning.contract.replies import Caveat, Checked
from persona_tasks.features.learning.contract.terms import (
    Belief,
    LessonKind,
    Lifecycle,
    RingState,
    Track,
)
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.lessons import links, similar, uses, wording
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import EVENTS, EVIDENCE, LESSONS, REFLECTIONS

_LATEST = 100


def checked_evidence(store: LearningStore, lesson_id: str) -> list[tuple[int, Checked]]:
    """The latest, oldest first, each with when it was cited."""
    clause = "WHERE lesson_id = ? ORDER BY number DESC LIMIT ?"
    found = store.read(EVIDENCE.select, clause, lesson_id, _LATEST)
    return [(each.at, evidence.check(store, each.evidence)) for each in reversed(found)]


def caveats(lesson: Lesson, checked: Iterable[Checked]) -> list[Caveat]:
    is_inferred = lesson.belief not in (Belief.SUPPORTED, Belief.NOT_APPLICABLE)
    applying: dict[Caveat, object] = {
        "unreviewed": lesson.lifecycle is Lifecycle.PROPOSED,
        "retired": lesson.lifecycle not in (Lifecycle.PROPOSED, Lifecycle.CURRENT),
        "untested": lesson.kind is LessonKind.PROCEDURE and is_inferred,
        "unverifiable": not any(map(evidence.is_intact_support, checked)),
        "lost_citation": lesson.lost_citations,
    }
    return [caveat for caveat, applies in applying.items() if applies]


def brief(lesson: Lesson) -> replies.Brief:
    return replies.Brief(*(getattr(lesson, name) for name in replies.Brief.__struct_fields__))


def lesson_row(db: Db, lesson: Lesson) -> replies.LessonRow:
    stats = uses.stats(db, lesson.lesson_id).get(lesson.lesson_id, replies.Stats())
    return extend(lesson, replies.LessonRow, stats=stats, missing=wording.missing(lesson))


def lesson_detail(store: LearningStore, lesson: Lesson) -> replies.LessonDetail:
    lesson_id = lesson.lesson_id
    checked = [each for _, each in checked_evidence(store, lesson_id)]

    def gather(db: Db) -> replies.LessonDetail:
        found, (duplicates, conflicts) = links.of(db, lesson_id), similar.lookalikes(db, lesson)
        linked = LESSONS.those_left(db, dict.fromkeys(links.far_end(e, lesson_id) for e in found))
        latest = "WHERE lesson_id = ? ORDER BY number DESC LIMIT ?"
        return extend(
            lesson_row(db, lesson),
            replies.LessonDetail,
            caveats=caveats(lesson, checked),
            evidence=checked,
            links=found,
            linked=list(map(brief, linked)),
            duplicates=list(map(brief, duplicates)),
            conflicts=list(map(brief, conflicts)),
            sources=provenance.sources(db, lesson_id),
            uses=uses.of_lesson(db, lesson_id, _LATEST),
            history=EVENTS.select(db, latest, lesson_id, _LATEST),
        )

    return store.read(gather)


def revisions(db: Db) -> dict[Track, int]:
    """A track's playbook has a new revision whenever one of its accepted lessons changes."""
    found = db.execute(
        "SELECT track, sum(version) FROM lessons WHERE lifecycle NOT IN ('proposed', 'rejected') "
        "GROUP BY track"
    )
    return {Track(track): revision for track, revision in found}


def change_row(store: LearningStore, change: Change) -> replies.ChangeRow:
    checked = [evidence.check(store, each) for each in change.evidence]
    lesson = store.read(LESSONS.get, change.lesson_id)
    return extend(change, replies.ChangeRow, lesson=lesson, checked=checked)


def signal_row(store: LearningStore, signal: Signal) -> replies.SignalRow:
    checked = [evidence.check(store, each) for each in signal.evidence]
    in_play = store.read(LESSONS.those_left, signal.lessons_in_play)
    derived = "WHERE id IN (SELECT derived FROM derived_from WHERE source = ?) ORDER BY number"
    made = store.read(LESSONS.select, derived, signal.signal_id)
    return extend(
        signal,
        replies.SignalRow,
        checked=checked,
        lessons=list(map(brief, in_play)),
        made_lessons=[brief(each) for each in made if signal.signal_id in each.signal_ids],
    )


def ring_row(db: Db, ring: Ring) -> replies.RingRow:
    shown, adopted = rings.lesson_ids(db, ring.ring_id)
    return extend(ring, replies.RingRow, shown_lesson_ids=shown, adopted_lesson_ids=adopted)


def goal_row(db: Db, goal: Goal) -> replies.GoalRow:
    states = db.execute("SELECT state FROM rings WHERE goal_id = ?", (goal.goal_id,))
    return extend(
        goal,
        replies.GoalRow,
        ring_counts=dict(Counter(RingState(state) for (state,) in states)),
        reflections=REFLECTIONS.select(db, "WHERE goal_id = ? ORDER BY number", goal.goal_id),
    )
