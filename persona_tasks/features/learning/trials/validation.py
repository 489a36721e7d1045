"""Whether a candidate is validated. That is worked out afresh, since a trial can become void."""

from typing import Any

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning import evidence, views
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.replies import Checked
from persona_tasks.features.learning.contract.terms import (
    Author,
    EvidenceKind,
    LessonKind,
    Lifecycle,
    Scope,
)
from persona_tasks.features.learning.contract.trials import Candidate, FactCheck, Trial, TrialState
from persona_tasks.features.learning.lessons import links, similar
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import LESSONS, SIGNALS
from persona_tasks.features.learning.trials import doubts
from persona_tasks.features.learning.trials.tables import TRIALS


def attempts(db: Db, candidate: Candidate) -> list[Trial]:
    """Those of any candidate with the same text, so that starting afresh hides none."""
    return TRIALS.select(db, "WHERE sha256 = ? ORDER BY number", candidate.sha256)


def trial_obstacle(db: Db, candidate: Candidate) -> str | None:
    found = attempts(db, candidate)
    if regressed := [each for each in found if each.finding == "regressed"]:
        return f"This text regressed in {regressed[0].trial_id}. Change it in a new candidate."
    own = [each for each in found if each.candidate_id == candidate.candidate_id]
    if any(each.state is TrialState.RUNNING for each in own):
        return "Its trial is still running. Wait for the verdict."
    # A void one counts: it may have regressed, and must not uncover an earlier pass.
    counted = [each for each in own if each.state is not TrialState.CANCELLED]
    if not counted or counted[-1].finding != "passed":
        return "It needs a passed trial of this exact text, as its latest."
    return None


def evidence_of(store: LearningStore, candidate: Candidate) -> list[Checked]:
    if candidate.lesson_id:
        return [each for _, each in views.checked_evidence(store, candidate.lesson_id)]
    signal = store.read(SIGNALS.get, str(candidate.signal_id))
    return [evidence.check(store, each) for each in signal.evidence]


def fact_checks(db: Db, candidate: Candidate, checked: list[Checked]) -> list[FactCheck]:
    """What a factual correction passes on, in place of a trial."""
    if not candidate.factual:
        return []
    source = _source_problem(db, candidate, checked)
    scope, conflict = _scope_problem(db, candidate), _conflict_problem(db, candidate)
    return [
        FactCheck("source", not source, source or "Intact evidence states it."),
        FactCheck("scope", not scope, scope or "It names one memory, within its origin's scope."),
        FactCheck("conflicts", not conflict, conflict or "No current lesson was found against it."),
    ]


def obstacle(db: Db, candidate: Candidate, checked: list[Checked]) -> str | None:
    if doubts.is_outdated(db, candidate):
        return doubts.OUTDATED
    if not candidate.factual:
        return trial_obstacle(db, candidate)
    failed = (each.finding for each in fact_checks(db, candidate, checked) if not each.passed)
    return next(failed, None)


def hint_fields(db: Db, candidate: Candidate) -> dict[str, Any]:
    """The lesson that a memory candidate becomes. It reaches no further than its origin."""
    origin = LESSONS.find(db, candidate.lesson_id or "")
    scope = origin.scope if origin else Scope.PROJECT if candidate.project else Scope.GLOBAL
    return {
        "kind": LessonKind.OBSERVATION,
        "title": candidate.title,
        "statement": candidate.text,
        "scope": scope,
        "scope_id": origin.scope_id if origin else candidate.project,
        "match": origin.match if origin else {},
        "corrects": candidate.memory_id,
    }


def _source_problem(db: Db, candidate: Candidate, checked: list[Checked]) -> str | None:
    intact = list(filter(evidence.is_intact_support, checked))
    if not intact:
        return "No intact evidence supports the correction."
    signal = SIGNALS.find(db, candidate.signal_id or "")
    if signal and signal.investigation and signal.investigation.fix_source != "user":
        return "The investigation inferred the fix, so it needs a trial."
    lesson = LESSONS.find(db, candidate.lesson_id or "")
    is_stated = any(each.kind is EvidenceKind.USER_STATEMENT for each in intact)
    if lesson and lesson.kind is not LessonKind.OBSERVATION and not is_stated:
        return f"A {lesson.kind} that no user stated is no plain fact, so it needs a trial."
    return None


def _scope_problem(db: Db, candidate: Candidate) -> str | None:
    signal, memory_id = SIGNALS.find(db, candidate.signal_id or ""), str(candidate.memory_id)
    is_ours = memory_id.startswith("record-")
    if signal and is_ours and memory_id not in signal.records_in_play:
        return "That excerpt was not in play when the user corrected the persona."
    if not (is_ours or candidate.memory_version):
        return "A host's own memory must be named with its memoryVersion."
    return None


def _conflict_problem(db: Db, candidate: Candidate) -> str | None:
    hint = Lesson(lesson_id="", author=Author.OWNER, created_at=0, **hint_fields(db, candidate))
    same = "WHERE json_extract(body, '$.corrects') = ? AND lifecycle = 'current'"
    rivals = [*LESSONS.select(db, same, candidate.memory_id), *similar.lookalikes(db, hint)[1]]
    if origin := LESSONS.find(db, candidate.lesson_id or ""):
        rivals += links.opponents(db, origin)
    for rival in rivals:
        is_own = rival.lesson_id in (candidate.lesson_id, candidate.hint_lesson_id)
        overlaps = None in (rival.scope_id, hint.scope_id) or rival.scope_id == hint.scope_id
        if rival.lifecycle is Lifecycle.CURRENT and overlaps and not is_own:
            return (
                f"{rival.lesson_id} says otherwise, or corrects the same memory. Retire it first."
            )
    return None
