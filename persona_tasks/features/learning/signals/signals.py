"""Signals from first sight to their end. Triage routes them by rule, and never writes a fix."""

from collections.abc import Iterable

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes, evidence
from persona_tasks.features.learning.contract.records import Evidence, Investigation, Signal, Triage
from persona_tasks.features.learning.contract.replies import SignalSaved
from persona_tasks.features.learning.contract.requests import Citation, Investigate, RaiseSignal
from persona_tasks.features.learning.contract.terms import (
    Cause,
    EvidenceKind,
    Integrity,
    SignalKind,
    SignalOrigin,
    SignalState,
    Target,
    Validity,
)
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.masking import masked
from persona_tasks.features.learning.recall import conversations
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import LESSONS, RINGS, SIGNALS, refuse_forgotten

POLICY = "triage-1"
FLOOR = 0.7

_RECENT_MS = 7 * 86_400_000
_TEACHING = (Cause.WRONG_GUIDANCE, Cause.MISSING_GUIDANCE)
_FOLLOWED = {Cause.WRONG_GUIDANCE: True, Cause.NOT_FOLLOWED: False}


def catch(
    tx: Tx,
    kind: SignalKind,
    origin: SignalOrigin,
    summary: str,
    cited: tuple[Evidence, ...],
    *,
    ring_id: str | None = None,
    hint: Target | None = None,
) -> SignalSaved:
    """The same kind and citation are the same signal, so a forgotten one cannot come back."""
    first, actor = cited[0], tx.actor
    signal_id = _id_of(kind, first)
    refuse_forgotten(tx.db, signal_id)
    sources = {*actor.sources, *evidence.sources_of(cited), *filter(None, [ring_id])}
    if known := SIGNALS.find(tx.db, signal_id):
        if known.taken_back:
            known = structs.replace(known, state=SignalState.USED, taken_back=False)
            SIGNALS.put(tx.db, known)
        if origin is SignalOrigin.AGENT and known.origin is not origin and not known.detail:
            SIGNALS.put(tx.db, structs.replace(known, detail=summary), sources)
        return _saved(known, duplicate=True)
    users = filter(None, (actor.conversation, ring_id, first.task_id))
    shown = [use for user in users for use in uses.of_user(tx.db, user)]
    signal = Signal(
        signal_id=signal_id,
        kind=kind,
        origin=origin,
        summary=summary,
        evidence=cited,
        target_hint=hint,
        task_id=first.task_id,
        ring_id=ring_id,
        conversation=actor.conversation,
        project=actor.project,
        lessons_in_play={use.lesson_id: use.version for use in shown},
        records_in_play=tuple(conversations.record_ids(tx.db, actor.conversation)),
        created_at=tx.now,
    )
    triage = _triage(tx.db, signal)
    state = SignalState.TRIAGED if triage.score >= FLOOR else SignalState.OPEN
    if kind is SignalKind.SUCCESS and not _is_confirmed(tx.db, ring_id):
        state = SignalState.CLOSED  # "it worked" teaches only once someone has checked
    return _saved(SIGNALS.put(tx.db, structs.replace(signal, triage=triage, state=state), sources))


def take_back(tx: Tx, kind: SignalKind, ring_id: str) -> None:
    """Remove the signal that a verdict on the ring raised, since that verdict no longer holds."""
    signal = SIGNALS.find(tx.db, _id_of(kind, evidence.of_ring(ring_id)))
    if signal is None or signal.origin is not SignalOrigin.RING:
        return
    if signal.detail:  # the agent reported the same, and has taken nothing back
        told = structs.replace(signal, origin=SignalOrigin.AGENT, summary=signal.detail, detail="")
        SIGNALS.put(tx.db, told)
    elif signal.state is SignalState.USED:  # a lesson or a candidate may name it
        SIGNALS.put(tx.db, structs.replace(signal, state=SignalState.VOID, taken_back=True))
    elif not signal.taken_back:
        SIGNALS.delete(tx.db, signal.signal_id)


def raise_signal(store: LearningStore, request: RaiseSignal) -> SignalSaved:
    cited = evidence.gather(store, request.evidence)
    if not cited and request.ring_id:
        cited = (evidence.of_ring(request.ring_id),)
    elif not cited and store.actor.message:
        cited = evidence.gather(store, [Citation(kind=EvidenceKind.USER_STATEMENT)])
    elif not cited:
        raise TaskError(Code.LEARN_EVIDENCE_REQUIRED, "A signal needs evidence, or a ringId.")

    def turn(tx: Tx) -> SignalSaved:
        ring_id = request.ring_id and RINGS.get(tx.db, request.ring_id).ring_id
        origin, summary = SignalOrigin.AGENT, masked(request.summary)
        return catch(tx, request.kind, origin, summary, cited, ring_id=ring_id, hint=request.target)

    return store.once(request, SignalSaved, turn)


def investigate(store: LearningStore, request: Investigate) -> SignalSaved:
    void_changed(store, [store.read(SIGNALS.get, request.signal_id)])

    def turn(tx: Tx) -> SignalSaved:
        signal = _moved(SIGNALS.get(tx.db, request.signal_id), SignalState.INVESTIGATED)
        if request.cause not in _TEACHING:
            signal = _moved(signal, SignalState.CLOSED)
        lesson_id = request.lesson_id and LESSONS.get(tx.db, request.lesson_id).lesson_id
        if lesson_id and request.cause in _FOLLOWED:
            users = filter(None, (signal.conversation, signal.ring_id, signal.task_id))
            uses.note_followed(tx, lesson_id, users, followed=_FOLLOWED[request.cause])
        behaviour = masked(request.behaviour)
        found = Investigation(
            request.cause, behaviour, request.version_used, request.fix_source, lesson_id
        )
        provenance.link(tx.db, tx.actor.sources, signal.signal_id)
        return _saved(SIGNALS.put(tx.db, structs.replace(signal, investigation=found)))

    return store.once(request, SignalSaved, turn)


def judge(tx: Tx, signal_id: str, *, agrees: bool) -> SignalSaved:
    signal = structs.replace(SIGNALS.get(tx.db, signal_id), owner_agrees=agrees)
    return _saved(SIGNALS.put(tx.db, signal))


def use(tx: Tx, signal_id: str) -> Signal:
    """One signal may lead to several lessons."""
    signal = SIGNALS.get(tx.db, signal_id)
    if signal.state is SignalState.USED:
        return signal
    return SIGNALS.put(tx.db, _moved(signal, SignalState.USED))


def close(tx: Tx, signal_id: str) -> SignalSaved:
    return _saved(SIGNALS.put(tx.db, _moved(SIGNALS.get(tx.db, signal_id), SignalState.CLOSED)))


def reopen(tx: Tx, signal_id: str) -> SignalSaved:
    """It is as before it was closed. An investigation that closed it is dropped."""
    signal = SIGNALS.get(tx.db, signal_id)
    found = signal.investigation
    found = found if found and found.cause in _TEACHING else None
    is_triaged = signal.triage and signal.triage.score >= FLOOR
    wanted = SignalState.TRIAGED if is_triaged else SignalState.OPEN
    wanted = SignalState.INVESTIGATED if found else wanted
    if signal.state is not SignalState.CLOSED:
        raise TaskError(Code.LEARN_INVALID_TRANSITION, "That signal is not closed.")
    return _saved(SIGNALS.put(tx.db, structs.replace(signal, state=wanted, investigation=found)))


def void_changed(store: LearningStore, signals: Iterable[Signal]) -> list[Signal]:
    """Void those whose evidence no longer has its digest, and return the others."""
    sound = []
    for signal in signals:
        states = (evidence.check(store, each).integrity for each in signal.evidence)
        if Integrity.SOURCE_CHANGED in states:
            store.write(_void, signal.signal_id)
        else:
            sound.append(signal)
    return sound


def _id_of(kind: SignalKind, first: Evidence) -> str:
    place = (first.task_id, first.document_id, first.start, first.end, first.ref, first.locator)
    return f"signal-{ids.digest(kind, place)[:32]}"


def _void(tx: Tx, signal_id: str) -> None:
    signal = SIGNALS.find(tx.db, signal_id)
    if signal and signal.state in axes.SIGNAL:
        SIGNALS.put(tx.db, _moved(signal, SignalState.VOID))


def _moved(signal: Signal, state: SignalState) -> Signal:
    state = axes.move(axes.SIGNAL, signal.signal_id, signal.state, state)
    return structs.replace(signal, state=state)


def _triage(db: Db, signal: Signal) -> Triage:
    def recent(kind: SignalKind) -> int:
        clause = "WHERE kind = ? AND created_at > ? AND project IS ? AND state != 'void'"
        earlier = SIGNALS.count(db, clause, kind, signal.created_at - _RECENT_MS, signal.project)
        return earlier + (signal.kind is kind)

    if signal.kind is SignalKind.CORRECTION:
        if signal.target_hint in (Target.MEMORY, Target.SKILL):
            return Triage(signal.target_hint, 0.8, "The agent names what was contradicted.", POLICY)
        if signal.lessons_in_play:
            return Triage(
                Target.SKILL, 0.7, "A correction came while lessons were in play.", POLICY
            )
        if signal.records_in_play:
            return Triage(
                Target.MEMORY, 0.7, "A correction came while memories were in play.", POLICY
            )
    is_mishap = signal.kind in (SignalKind.FAILURE, SignalKind.TOOL_MISUSE)
    if is_mishap and recent(SignalKind.FAILURE) >= 2 and recent(SignalKind.TOOL_MISUSE):
        return Triage(Target.SKILL, 0.75, "Repeated failures come with misuse of a tool.", POLICY)
    if signal.kind is SignalKind.EXTRACTION_ANOMALY and recent(signal.kind) >= 3:
        return Triage(Target.META, 0.7, "Anomalies in extraction are clustering.", POLICY)
    return Triage(
        None, 0.3, "No rule ties it to a memory or a skill, so it is only counted.", POLICY
    )


def _is_confirmed(db: Db, ring_id: str | None) -> bool:
    return ring_id is not None and RINGS.get(db, ring_id).validity is Validity.CORRECT


def _saved(signal: Signal, *, duplicate: bool = False) -> SignalSaved:
    target = signal.triage.target if signal.triage else None
    return SignalSaved(signal.signal_id, signal.state, target, duplicate)
