"""A lesson's way in: proposed with its evidence, then accepted or rejected."""

import os
from collections.abc import Iterable
from typing import Any

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes, evidence, projects
from persona_tasks.features.learning.contract.records import Evidence, Lesson
from persona_tasks.features.learning.contract.replies import Saved
from persona_tasks.features.learning.contract.requests import Propose
from persona_tasks.features.learning.contract.terms import (
    Author,
    EvidenceKind,
    LessonKind,
    Lifecycle,
    Load,
    Relation,
    Scope,
    Stance,
)
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.lessons import audit, links, similar, wording
from persona_tasks.features.learning.signals import signals
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import GOALS, LESSONS

_FINDINGS = (LessonKind.OBSERVATION, LessonKind.DIAGNOSIS)


def propose(store: LearningStore, request: Propose) -> Saved:
    """The owner's lesson is current at once. Anyone else's waits for the owner."""
    actor, fields = store.actor, wording.fields_of(request, store.actor)
    fields = wording.placed(Scope.PROJECT if actor.project else Scope.GLOBAL, actor) | fields
    cited = evidence.gather(store, request.evidence)
    if actor.is_owner and not cited:
        cited = (dictated(request.statement or ""),)

    def turn(tx: Tx) -> Saved:
        goal_id = request.goal_id and GOALS.get(tx.db, request.goal_id).goal_id
        lesson = add(tx, fields | {"goal_id": goal_id}, cited, request.signal_ids)
        wording.refuse_incomplete(lesson)
        if actor.is_owner:
            accept(tx, lesson, "")
        elif _is_accepted_in_advance(tx, lesson, cited):
            accept(tx, lesson, "learning.auto_accept", by=Author.RULE)
        return saved(tx.db, lesson.lesson_id, with_lookalikes=True)

    return store.once(request, Saved, turn)


def add(
    tx: Tx,
    fields: dict[str, Any],
    cited: Iterable[Evidence],
    signal_ids: Iterable[str] = (),
    sources: Iterable[str] = (),
) -> Lesson:
    """Store a proposal. It derives from its evidence, its signals and its author's context."""
    if not fields.get("kind"):
        raise TaskError(Code.INVALID, f"Give the lesson a kind: {', '.join(LessonKind)}.")
    used = [signals.use(tx, signal_id) for signal_id in signal_ids]
    cited = list(dict.fromkeys([*cited, *(each for signal in used for each in signal.evidence)]))
    defaults: dict[str, Any] = {
        "lesson_id": ids.mint("lesson"),
        "title": "",
        "statement": "",
        "belief": axes.first_belief(fields["kind"], tx.actor.author),
        "author": tx.actor.author,
        "signal_ids": tuple(signal.signal_id for signal in used),
        "created_at": tx.now,
    }
    lesson = Lesson(**defaults | fields)
    refuse_unsupported(lesson, cited)
    origins = {*sources, *tx.actor.sources, *lesson.signal_ids, *evidence.sources_of(cited)}
    audit.create(tx, lesson, cited, origins)
    rings.mark_distilled(tx, evidence.sources_of(cited))
    return lesson


def dictated(statement: str) -> Evidence:
    return evidence.statement_of(statement, "owner", Stance.CONSTRAINT)


def accept(tx: Tx, lesson: Lesson, reason: str, by: Author = Author.OWNER) -> None:
    lifecycle = axes.move(axes.DECIDE, lesson.lesson_id, lesson.lifecycle, Lifecycle.CURRENT)
    wording.refuse_incomplete(lesson)
    links.retire_predecessors(tx, lesson.lesson_id, reason)  # first, since that may make room
    wording.refuse_overflow(tx, lesson)
    audit.update(tx, lesson, reason, lifecycle=lifecycle, accepted_at=tx.now, reviewed_by=by)
    links.contest(tx, lesson.lesson_id, reason)


def reject(tx: Tx, lesson: Lesson, reason: str) -> None:
    lifecycle = axes.move(axes.DECIDE, lesson.lesson_id, lesson.lifecycle, Lifecycle.REJECTED)
    audit.update(tx, lesson, reason, lifecycle=lifecycle, reviewed_by=tx.actor.author)


def expected(db: Db, lesson_id: str, version: int | None) -> Lesson:
    lesson = LESSONS.get(db, lesson_id)
    if version not in (None, lesson.version):
        raise TaskError(
            Code.LEARN_VERSION_CONFLICT,
            f"{lesson_id} is at version {lesson.version}, not {version}. Read it again first.",
        )
    return lesson


def saved(
    db: Db, lesson_id: str, change_id: str | None = None, *, with_lookalikes: bool = False
) -> Saved:
    lesson = LESSONS.get(db, lesson_id)
    duplicates, conflicts = similar.lookalikes(db, lesson) if with_lookalikes else ([], [])
    return Saved(
        lesson_id,
        lesson.version,
        lesson.lifecycle,
        lesson.belief,
        [each.lesson_id for each in duplicates],
        [each.lesson_id for each in conflicts],
        change_id,
        pending_owner=change_id is not None or lesson.lifecycle is Lifecycle.PROPOSED,
    )


def refuse_unsupported(lesson: Lesson, cited: list[Evidence]) -> None:
    supporting = [each for each in cited if each.relation is Relation.SUPPORTS]
    if not supporting:
        raise TaskError(
            Code.LEARN_EVIDENCE_REQUIRED,
            "A lesson needs supporting evidence: [{taskId, documentId, from, to}], or signalIds.",
        )
    if lesson.kind is LessonKind.PROCEDURE and not any(each.sha256 for each in supporting):
        raise TaskError(
            Code.LEARN_EVIDENCE_REQUIRED,
            "A procedure needs evidence that can be checked. Cite the archive, a file or a ring.",
        )


def _is_accepted_in_advance(tx: Tx, lesson: Lesson, cited: Iterable[Evidence]) -> bool:
    trusted = {os.path.realpath(os.path.expanduser(each)) for each in tx.settings.auto_accept}
    checked = (EvidenceKind.ARCHIVE, EvidenceKind.FILE)
    return (
        lesson.kind in _FINDINGS
        and lesson.load is not Load.ALWAYS
        and lesson.scope is Scope.PROJECT
        and not trusted.isdisjoint(projects.around(tx.actor.folder))
        and any(e.kind in checked and e.sha256 and e.relation is Relation.SUPPORTS for e in cited)
    )
