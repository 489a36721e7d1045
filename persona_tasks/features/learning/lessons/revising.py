"""Changes to a lesson. One that needs the owner is tried out, undone, and kept as a proposal."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes, evidence
from persona_tasks.features.learning.contract.records import Change, Evidence, Lesson
from persona_tasks.features.learning.contract.replies import Decided, Saved
from persona_tasks.features.learning.contract.requests import Decide, Revise, Wording
from persona_tasks.features.learning.contract.terms import (
    Belief,
    LessonKind,
    Lifecycle,
    LinkType,
    Operation,
    Relation,
)
from persona_tasks.features.learning.lessons import audit, claims, lessons, links, wording
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import CHANGES, LESSONS, cited_by

_INHERITED = (*(name for name in Wording.__struct_fields__ if name != "project"), "scope_id")
_VERDICTS = (Operation.ASSESS, Operation.REFUTE, Operation.REVALIDATE)


@dataclass(frozen=True)
class Revision:
    request: Revise
    fields: dict[str, Any]
    cited: tuple[Evidence, ...] = ()
    has_support: bool = False  # whether intact evidence supports the lesson, this included
    is_dictated: bool = False  # whether the owner wrote it, and did not merely accept it


def revise(store: LearningStore, request: Revise) -> Saved:
    if request.op is Operation.ASSESS and request.belief is Belief.REFUTED:
        request = structs.replace(request, op=Operation.REFUTE)
    if request.other_lesson_id and request.op is not Operation.LINK:
        raise TaskError(Code.INVALID, "otherLessonId goes only with the op link. Leave it out.")
    relation = Relation.CONTRADICTS if request.op is Operation.REFUTE else Relation.SUPPORTS
    cited, has_support = evidence.gather(store, request.evidence, relation), False
    if request.belief is Belief.SUPPORTED:
        stored = store.read(cited_by, request.lesson_id)
        every = (*cited, *(each.evidence for each in stored))
        has_support = any(evidence.is_intact_support(evidence.check(store, each)) for each in every)
    fields = wording.fields_of(request, store.actor)
    revision = Revision(request, fields, cited, has_support, is_dictated=store.actor.is_owner)
    return store.once(request, Saved, lambda tx: apply_or_propose(tx, revision))


def apply_or_propose(tx: Tx, revision: Revision) -> Saved:
    request = revision.request
    lesson = lessons.expected(tx.db, request.lesson_id, request.expected_version)
    wording.refuse_out_of_scope(lesson, tx.actor)
    if not _needs_owner(tx, lesson, request):
        lesson_id = _apply(tx, lesson, revision)
        return lessons.saved(tx.db, lesson_id, with_lookalikes=bool(revision.fields))
    tx.db.execute("SAVEPOINT rehearsal")  # so that the owner is asked nothing impossible
    _apply(tx, lesson, revision)
    tx.db.execute("ROLLBACK TO rehearsal")
    said = {name: value for name, value in revision.fields.items() if name != "scope_id"}
    change = Change(
        change_id=ids.mint("change"),
        lesson_id=lesson.lesson_id,
        revision=structs.replace(request, evidence=(), expected_version=None, **said),
        scope_id=revision.fields.get("scope_id"),
        evidence=revision.cited,
        author=tx.actor.author,
        created_at=tx.now,
    )
    linked = [request.other_lesson_id] if request.op is Operation.LINK else []
    sources = {*tx.actor.sources, *evidence.sources_of(revision.cited), *filter(None, linked)}
    CHANGES.put(tx.db, change, sources)
    return lessons.saved(tx.db, lesson.lesson_id, change.change_id)


def decide(tx: Tx, request: Decide, *, accepts: bool) -> Decided:
    """The owner's answer to proposals and changes: all of it or, on any refusal, none."""
    if not (request.lesson_ids or request.change_ids):
        raise TaskError(Code.INVALID, "Name what to decide: lessonIds or changeIds.")
    for lesson_id, version in request.expected_versions.items():
        lessons.expected(tx.db, lesson_id, version)
    decided = list(dict.fromkeys(request.lesson_ids))
    for lesson_id in decided:
        lesson = LESSONS.get(tx.db, lesson_id)
        (lessons.accept if accepts else lessons.reject)(tx, lesson, request.reason)
    for change_id in dict.fromkeys(request.change_ids):
        change = CHANGES.get(tx.db, change_id)
        decided.append(change.lesson_id)
        if change.is_rejected:
            raise TaskError(
                Code.LEARN_INVALID_TRANSITION, f"{change_id} is rejected. Reopen it first."
            )
        if accepts:
            CHANGES.delete(tx.db, change_id)
            _apply_change(tx, change)
        else:
            CHANGES.put(tx.db, structs.replace(change, is_rejected=True))
    return Decided([lessons.saved(tx.db, each, with_lookalikes=accepts) for each in decided])


def reopen(tx: Tx, request: Decide) -> Decided:
    """Take back a rejection: of all or, on any refusal, of none."""
    reopened = list(dict.fromkeys(request.lesson_ids))
    for lesson in (LESSONS.get(tx.db, each) for each in reopened):
        lifecycle = axes.move(axes.REOPEN, lesson.lesson_id, lesson.lifecycle, Lifecycle.PROPOSED)
        audit.update(tx, lesson, request.reason, lifecycle=lifecycle, reviewed_by=None)
    for change in (CHANGES.get(tx.db, each) for each in dict.fromkeys(request.change_ids)):
        reopened.append(CHANGES.put(tx.db, structs.replace(change, is_rejected=False)).lesson_id)
    return Decided([lessons.saved(tx.db, each) for each in reopened])


def _apply_change(tx: Tx, change: Change) -> None:
    request = change.revision
    fields = {name: getattr(request, name, None) for name in _INHERITED}
    fields = {name: value for name, value in fields.items() if value is not None}
    if request.scope:
        fields["scope_id"] = change.scope_id
    # The words stay their author's, so they go when that author's sources are forgotten.
    tx = tx.by(sources=frozenset([change.change_id]))
    lesson, cited = LESSONS.get(tx.db, change.lesson_id), change.evidence
    if claims.is_reworded_since(tx.db, lesson, change.created_at):
        if request.op in _VERDICTS:
            raise TaskError(
                Code.LEARN_VERSION_CONFLICT,
                f"{change.change_id} judges words that its lesson no longer has. Reject it.",
            )
        if claims.FIELDS.isdisjoint(fields):
            cited = tuple(map(claims.as_context, cited))
    _apply(tx, lesson, Revision(request, fields, cited))


def _needs_owner(tx: Tx, lesson: Lesson, request: Revise) -> bool:
    if tx.actor.is_owner or lesson.lifecycle is Lifecycle.PROPOSED:
        return False
    if request.op is Operation.LINK:  # these two decide whether a lesson stays
        return request.link in (LinkType.SUPERSEDES, LinkType.DERIVED_FROM)
    if request.op is Operation.ASSESS:  # the owner ruled it out, so only they may reopen it
        return lesson.belief is Belief.REFUTED
    if request.op is Operation.REVALIDATE:  # watched values are scope, and are recalled as text
        return not (request.revalidate_on or {}).items() <= lesson.revalidate_on.items()
    return request.op not in (Operation.EVIDENCE, Operation.SUPERSEDE)  # a successor is a proposal


def _apply(tx: Tx, lesson: Lesson, revision: Revision) -> str:
    """Returns the id of the lesson that results."""
    request = revision.request
    if request.op is Operation.SUPERSEDE:
        return _supersede(tx, lesson, revision)
    allowed = {"revalidate_on"} if request.op is Operation.REVALIDATE else set()
    if request.op not in (Operation.EDIT, Operation.SCOPE) and revision.fields.keys() - allowed:
        raise TaskError(Code.INVALID, f"{request.op} changes no wording. Use edit or supersede.")
    cited = audit.cite(tx, lesson, revision.cited, request.reason)
    has_new_evidence = cited.version > lesson.version
    if request.op is Operation.ASSESS and lesson.belief in axes.LEFT_ONLY_ON_NEW_EVIDENCE:
        is_reopened = request.belief is not Belief.INCONCLUSIVE
        if is_reopened and not (has_new_evidence and request.reason.strip()):
            raise _evidence_required(f"It is {lesson.belief}, so give new evidence and a reason.")
    _OPERATIONS[request.op](tx.drawing_on(evidence.sources_of(revision.cited)), cited, revision)
    return lesson.lesson_id


def _edit(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    fields = dict(revision.fields)
    if not fields:
        raise TaskError(Code.INVALID, "Give the fields to change, or choose another op.")
    fields["belief"] = claims.belief_after_edit(lesson, structs.replace(lesson, **fields))
    after = audit.update(tx, lesson, revision.request.reason, **fields)
    if after.kind is not lesson.kind and not tx.actor.is_owner:
        stored = cited_by(tx.db, lesson.lesson_id)
        lessons.refuse_unsupported(after, [each.evidence for each in stored])
    is_current = after.lifecycle is Lifecycle.CURRENT
    if is_current or not set(wording.missing(after)) <= set(wording.missing(lesson)):
        wording.refuse_incomplete(after)
    may_need_room = after.load is not lesson.load or wording.tokens(after) > wording.tokens(lesson)
    if is_current and may_need_room:
        wording.refuse_overflow(tx, after)
    if claims.differ(lesson, after):
        grounds = _grounds(revision, after.statement)
        audit.set_aside(tx, after, but=grounds)
        audit.cite(tx, after, grounds, "")
        if is_current:  # a lesson that is linked as its opposite still disputes it
            links.contest(tx, after.lesson_id, revision.request.reason)


def _grounds(revision: Revision, statement: str) -> tuple[Evidence, ...]:
    """What new words rest on: the evidence given with them, or else the owner's word."""
    return revision.cited or ((lessons.dictated(statement),) if revision.is_dictated else ())


def _add_evidence(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    if not revision.cited:
        raise _evidence_required("Give the evidence to add.")


def _assess(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    if revision.request.belief is None:
        raise TaskError(Code.INVALID, "Give the belief that the evidence warrants.")
    belief = axes.move(axes.ASSESS, lesson.lesson_id, lesson.belief, revision.request.belief)
    if belief is Belief.SUPPORTED and not revision.has_support:
        raise _evidence_required("No intact evidence supports it. Cite some.")
    if belief is Belief.SUPPORTED and lesson.kind is LessonKind.PROCEDURE:
        raise _evidence_required("Only a passed trial supports an inferred procedure.")
    audit.update(tx, lesson, revision.request.reason, belief=belief)


def _refute(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    belief = axes.move(axes.REFUTE, lesson.lesson_id, lesson.belief, Belief.REFUTED)
    reason = _reason(revision)
    if not any(each.relation is Relation.CONTRADICTS for each in revision.cited):
        if not tx.actor.is_owner:
            raise _evidence_required(
                "Cite what refutes it. Only the owner may refute by judgement."
            )
        reason = f"The owner's judgement, without evidence: {reason}"
    audit.update(tx, lesson, reason, belief=belief)


def _revalidate(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    if not (revision.cited or tx.actor.is_owner):
        raise _evidence_required("Cite what shows that it still holds.")
    watched = revision.fields.get("revalidate_on", {})
    if watched.keys() - lesson.revalidate_on.keys():
        raise TaskError(Code.INVALID, "Revalidating only renews values that it watches. Use scope.")
    renewed = {"revalidate_on": lesson.revalidate_on | watched, "last_validated_at": tx.now}
    audit.update(tx, lesson, revision.request.reason, **renewed)


def _link(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    request = revision.request
    if request.link is None or request.other_lesson_id is None:
        raise TaskError(Code.INVALID, "Give both link and otherLessonId.")
    links.add(tx, lesson, request.link, LESSONS.get(tx.db, request.other_lesson_id), request.reason)


def _retire(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    wanted = Lifecycle.ARCHIVED if revision.request.op is Operation.RETIRE else Lifecycle.WITHDRAWN
    lifecycle = axes.move(axes.RETIRE, lesson.lesson_id, lesson.lifecycle, wanted)
    audit.update(tx, lesson, revision.request.reason, lifecycle=lifecycle)


def _restore(tx: Tx, lesson: Lesson, revision: Revision) -> None:
    lifecycle = axes.move(axes.RESTORE, lesson.lesson_id, lesson.lifecycle, Lifecycle.CURRENT)
    later = links.descendants(tx.db, lesson.lesson_id, LinkType.SUPERSEDES)
    for successor in LESSONS.those_left(tx.db, later):
        if successor.lifecycle is Lifecycle.CURRENT:
            raise TaskError(
                Code.LEARN_INVALID_TRANSITION,
                f"Its successor {successor.lesson_id} is current. Retire that one first.",
            )
    wording.refuse_incomplete(lesson)
    wording.refuse_overflow(tx, lesson)
    audit.update(tx, lesson, _reason(revision), lifecycle=lifecycle)


def _supersede(tx: Tx, old: Lesson, revision: Revision) -> str:
    if not revision.fields:
        raise TaskError(Code.INVALID, "Give the successor's fields that differ.")
    fields = {name: getattr(old, name) for name in _INHERITED} | revision.fields
    stored = cited_by(tx.db, old.lesson_id)
    kept = [] if revision.cited else stored
    grounds = _grounds(revision, fields["statement"])
    cited = [*(each.evidence for each in kept), *grounds]
    origins = [old.lesson_id, *(each.evidence_id for each in kept)]
    successor = lessons.add(tx, fields, cited, sources=origins)
    wording.refuse_incomplete(successor)
    if claims.differ(old, successor):
        audit.set_aside(tx, successor, but=grounds)
    links.add(tx, successor, LinkType.SUPERSEDES, old, revision.request.reason)
    if tx.actor.is_owner:
        lessons.accept(tx, LESSONS.get(tx.db, successor.lesson_id), revision.request.reason)
    return successor.lesson_id


def _reason(revision: Revision) -> str:
    if not revision.request.reason.strip():
        raise TaskError(Code.INVALID, f"Give a reason to {revision.request.op} a lesson.", "reason")
    return revision.request.reason


def _evidence_required(message: str) -> TaskError:
    return TaskError(Code.LEARN_EVIDENCE_REQUIRED, message)


_OPERATIONS: dict[Operation, Callable[[Tx, Lesson, Revision], None]] = {
    Operation.EDIT: _edit,
    Operation.SCOPE: _edit,
    Operation.EVIDENCE: _add_evidence,
    Operation.ASSESS: _assess,
    Operation.REFUTE: _refute,
    Operation.REVALIDATE: _revalidate,
    Operation.LINK: _link,
    Operation.RETIRE: _retire,
    Operation.WITHDRAW: _retire,
    Operation.RESTORE: _restore,
}
