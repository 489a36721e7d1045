"""Publishing and reverting. The candidate's stage is the journal: intent, write, result."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes
from persona_tasks.features.learning.contract.replies import Checked
from persona_tasks.features.learning.contract.terms import Belief, Lifecycle
from persona_tasks.features.learning.contract.trials import Candidate, Guidance, Publish, Stage
from persona_tasks.features.learning.lessons import audit, lessons
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import LESSONS, SIGNALS, cited_by
from persona_tasks.features.learning.trials import candidates, guidance, tables, trials, validation
from persona_tasks.features.learning.trials.tables import CANDIDATES, UNFORGOTTEN

log = logging.getLogger(__name__)

STAGES = {
    Stage.DRAFT: (Stage.APPROVED, Stage.DISCARDED),
    Stage.APPROVED: (Stage.APPLIED, Stage.DRAFT),
    Stage.APPLIED: (Stage.REVERTING,),
    Stage.REVERTING: (Stage.REVERTED, Stage.APPLIED),
}

_Write = Callable[..., Candidate]


def refuse_unpublishable(
    db: Db, store: LearningStore, candidate: Candidate, checked: list[Checked]
) -> None:
    axes.move(STAGES, candidate.candidate_id, candidate.stage, Stage.APPROVED)
    candidates.refuse_off(store.settings, candidate.target)
    candidates.origin_of(db, candidate.lesson_id, candidate.signal_id)
    if obstacle := validation.obstacle(db, candidate, checked):
        raise TaskError(Code.LEARN_EVIDENCE_REQUIRED, obstacle)
    if candidate.path:
        candidates.allowed_folder(store, Path(candidate.path))
        guidance.refuse_moved(Path(candidate.path), candidate.base_text)


def publish(store: LearningStore, request: Publish) -> None:
    checked = validation.evidence_of(store, store.read(tables.candidate, request.candidate_id))

    def approve(tx: Tx) -> Candidate:
        candidate = tables.candidate(tx.db, request.candidate_id)
        if request.sha256 not in (None, candidate.sha256):
            raise TaskError(Code.LEARN_VERSION_CONFLICT, "That is not this candidate's text.")
        refuse_unpublishable(tx.db, store, candidate, checked)
        if candidates.mode_of(store.settings, candidate.target) == "shadow":
            return CANDIDATES.put(tx.db, structs.replace(candidate, shadowed_at=tx.now))
        approved = _move(tx, candidate, Stage.APPROVED)
        return approved if candidate.path else _add_hint(tx, approved)

    with _alone(store) as write:
        candidate = write(approve)
        if candidate.stage is Stage.APPROVED:
            _carry_out(write, candidate, candidate.base_text, candidate.text)


def revert(store: LearningStore, candidate_id: str) -> None:
    """In any mode: turning changes off undoes nothing, and must not stand in the way of this."""
    with _alone(store) as write:
        candidate = store.archive.catalogue.read(tables.candidate, candidate_id)
        axes.move(STAGES, candidate_id, candidate.stage, Stage.REVERTING)
        if candidate.target is Guidance.MEMORY:
            write(_withdraw_hint, candidate)
            return
        store.archive.catalogue.read(_refuse_rewritten, candidate)
        current = guidance.read(Path(str(candidate.path)))
        wanted = guidance.without(candidate, current)
        candidate = write(_move, candidate, Stage.REVERTING, reverts_to=guidance.version_of(wanted))
        _carry_out(write, candidate, current, wanted)


def discard(tx: Tx, candidate_id: str) -> None:
    """It also clears the note that a forgotten candidate's text stayed in its file."""
    query = "DELETE FROM edit_conflicts WHERE candidate_id = ?"
    if not tx.db.execute(query, (candidate_id,)).rowcount:
        trials.refuse_running(tx.db, candidate_id)
        _move(tx, tables.candidate(tx.db, candidate_id), Stage.DISCARDED)


def recover(store: LearningStore) -> None:
    """Settle the writes that a crash cut short. Each file is the old one or the new one."""
    with _alone(store):
        pass


@contextlib.contextmanager
def _alone(store: LearningStore) -> Iterator[_Write]:
    """No forget and no other publication comes between the journal and the file."""
    catalogue = store.archive.catalogue

    def write(change: Callable[..., Candidate], *args: Any, **more: Any) -> Candidate:
        return catalogue.write(lambda db: change(store.tx(db), *args, **more))

    store.follow_ledger()
    with store.archive.tombstones.held_still():
        cut_short = f"WHERE stage IN ('approved', 'reverting') AND {UNFORGOTTEN}"
        for candidate in catalogue.read(CANDIDATES.select, cut_short):
            write(_settle, candidate)
        yield write


def _refuse_rewritten(db: Db, candidate: Candidate) -> None:
    """Else the later one's revert would bring back text that counts as gone, even if forgotten."""
    clause = f"WHERE path = ? AND stage = 'applied' AND applied_at > ? AND {UNFORGOTTEN}"
    for later in CANDIDATES.select(db, clause, candidate.path, candidate.applied_at):
        if guidance.rewrites(later, candidate):
            raise TaskError(
                Code.LEARN_VERSION_CONFLICT,
                f"{later.candidate_id} has since rewritten these lines. Revert that first.",
            )


def _carry_out(write: _Write, candidate: Candidate, old: str | None, new: str | None) -> None:
    try:
        if old != new:
            guidance.replace(candidate, old, new)
    except OSError as error:
        raise TaskError(
            Code.STORAGE, f"Cannot write {candidate.path} ({error.strerror})."
        ) from None
    finally:
        write(_settle, candidate)


def _settle(tx: Tx, candidate: Candidate) -> Candidate:
    """The file says whether the write happened."""
    is_publishing = candidate.stage is Stage.APPROVED
    try:
        guidance.remove_draft(candidate)
        current = guidance.read(Path(str(candidate.path)))
        if is_publishing:  # it may have been edited since the crash
            is_done = current != candidate.base_text and guidance.holds(candidate, current)
        else:
            is_done = guidance.version_of(current) == candidate.reverts_to
    except (TaskError, OSError):
        log.exception("cannot read the file of %s", candidate.candidate_id)
        is_done = False
    if not is_done:
        return _move(tx, candidate, Stage.DRAFT if is_publishing else Stage.APPLIED)
    return _applied(tx, candidate) if is_publishing else _reverted(tx, candidate)


def _applied(tx: Tx, candidate: Candidate, **more: Any) -> Candidate:
    _note_promotion(tx, candidate, Stage.APPLIED)
    return _move(tx, candidate, Stage.APPLIED, applied_at=tx.now, **more)


def _reverted(tx: Tx, candidate: Candidate) -> Candidate:
    _note_promotion(tx, candidate, Stage.REVERTED)
    return _move(tx, candidate, Stage.REVERTED, reverted_at=tx.now)


def _add_hint(tx: Tx, candidate: Candidate) -> Candidate:
    if candidate.signal_id:
        cited, origins = list(SIGNALS.get(tx.db, candidate.signal_id).evidence), []
    else:
        stored = cited_by(tx.db, str(candidate.lesson_id))
        cited, origins = [each.evidence for each in stored], [each.evidence_id for each in stored]
    fields = validation.hint_fields(tx.db, candidate) | {"belief": Belief.SUPPORTED}
    hint = lessons.add(tx, fields, cited, sources=[candidate.candidate_id, *origins])
    provenance.link(tx.db, [hint.lesson_id], candidate.candidate_id)  # they hold the same words
    lessons.accept(tx, hint, f"Published as {candidate.candidate_id}.")
    return _applied(tx, candidate, hint_lesson_id=hint.lesson_id)


def _withdraw_hint(tx: Tx, candidate: Candidate) -> Candidate:
    hint = LESSONS.find(tx.db, str(candidate.hint_lesson_id))
    if hint and hint.lifecycle is Lifecycle.CURRENT:
        reason = f"{candidate.candidate_id} was reverted."
        audit.update(tx, hint, reason, lifecycle=Lifecycle.WITHDRAWN)
    return _reverted(tx, _move(tx, candidate, Stage.REVERTING))


def _note_promotion(tx: Tx, candidate: Candidate, stage: Stage) -> None:
    if lesson := LESSONS.find(tx.db, candidate.lesson_id or ""):
        audit.note_promotion(tx, lesson, {"candidateId": candidate.candidate_id, "stage": stage})


def _move(tx: Tx, candidate: Candidate, stage: Stage, **changes: Any) -> Candidate:
    stage = axes.move(STAGES, candidate.candidate_id, candidate.stage, stage)
    return CANDIDATES.put(tx.db, structs.replace(candidate, stage=stage, **changes))
