"""A trial's records, from its shuffled runs to the belief that its verdict warrants."""

import random
from pathlib import Path

from msgspec import structs

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.terms import Belief
from persona_tasks.features.learning.contract.trials import (
    Arm,
    Candidate,
    Setup,
    Stage,
    StartTrial,
    Trial,
    TrialPlan,
    TrialRun,
    TrialState,
)
from persona_tasks.features.learning.files.entries import one_line
from persona_tasks.features.learning.lessons import audit, claims
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.features.learning.trials import (
    candidates,
    cases,
    doubts,
    guidance,
    tables,
    validation,
    verdict,
)
from persona_tasks.features.learning.trials.tables import CANDIDATES, RUNS, TRIALS
from persona_tasks.settings import Settings
from persona_tasks.system.redaction import Redactor
from persona_tasks.tasks.choice import choose_worker

STATES = {TrialState.RUNNING: (TrialState.FINISHED, TrialState.CANCELLED)}

VOID_WITH_BELIEF = "state = 'void' AND assessed_lesson_id NOT NULL"

_BELIEF_AFTER = {"passed": Belief.SUPPORTED, "regressed": Belief.CONTESTED}


def plan(store: LearningStore, settings: Settings, request: StartTrial) -> TrialPlan:
    """All that can be refused is refused here, before any run costs anything."""
    candidate, archive = store.read(_open_candidate, request.candidate_id), store.archive
    candidates.refuse_off(store.settings, candidate.target)
    if candidate.path:
        guidance.refuse_moved(Path(candidate.path), candidate.base_text)
    worker = choose_worker(request.worker, settings)
    if worker not in settings.local_workers:
        raise TaskError(
            Code.INVALID, "A trial needs a local worker, since it makes its folders here."
        )
    settings.local_workers[worker].resolve(archive.home)
    redactor = Redactor(settings.secrets(archive.home))
    setup = cases.load(request.cases, candidate, worker, archive, redactor)
    runs = 2 * len(setup.cases) * setup.repeats
    if store.read(rows.held).tasks + 2 * runs > archive.budget.limits.max_tasks:
        raise TaskError(
            Code.RECEIPT_CAPACITY,
            f"{runs} runs and their checks exceed maxTasks. Raise it: `persona-tasks limits`.",
        )
    return TrialPlan(setup, runs, verdict.can_pass(setup.cases), ids.digest(setup))


def begin(tx: Tx, candidate_id: str, setup: Setup) -> Trial:
    candidate = _open_candidate(tx.db, candidate_id)
    trial = Trial(
        trial_id=ids.mint("trial"),
        candidate_id=candidate_id,
        sha256=candidate.sha256,
        setup=setup,
        created_at=tx.now,
    )
    TRIALS.put(tx.db, trial, {candidate_id, *filter(None, (case.task_id for case in setup.cases))})
    versions: dict[Arm, str | None] = {
        "old": guidance.version_of(candidate.base_text),
        "new": candidate.sha256,
    }
    runs = [
        TrialRun(
            run_id=ids.mint("run"), trial_id=trial.trial_id, case=case, arm=arm, version=version
        )
        for case in range(len(setup.cases))
        for arm, version in versions.items()
        for _ in range(setup.repeats)
    ]
    random.shuffle(runs)  # so that a model which changes over the hours favours neither arm
    for run in runs:
        RUNS.put(tx.db, run)
    return trial


def cancel(tx: Tx, trial_id: str) -> None:
    _end(tx, TRIALS.get(tx.db, trial_id), TrialState.CANCELLED)


def conclude(tx: Tx, trial_id: str, *, has_support: bool) -> None:
    """`has_support`: intact evidence still supports the candidate's lesson."""
    trial = TRIALS.get(tx.db, trial_id)
    if trial.state is not TrialState.RUNNING or trial.setup is None:
        return
    results = verdict.results_of(trial.setup.cases, tables.runs_of(tx.db, trial_id))
    finding, candidate = verdict.decide(results).finding, CANDIDATES.get(tx.db, trial.candidate_id)
    lesson = LESSONS.find(tx.db, candidate.lesson_id or "")
    has_regressed = any(
        each.finding == "regressed" for each in validation.attempts(tx.db, candidate)
    )
    is_withheld = finding == "passed" and (has_regressed or not has_support)
    belief = None if is_withheld else _BELIEF_AFTER.get(finding)
    if lesson and belief and _is_tested(tx.db, lesson, candidate) and lesson.belief in axes.TRIED:
        audit.update(tx, lesson, f"{trial_id} {finding}.", belief=belief)
        trial = structs.replace(trial, assessed_lesson_id=lesson.lesson_id)
    _end(tx, structs.replace(trial, finding=finding), TrialState.FINISHED)


def withdraw_void_beliefs(tx: Tx) -> None:
    for trial in TRIALS.select(tx.db, f"WHERE {VOID_WITH_BELIEF}"):
        lesson = LESSONS.find(tx.db, str(trial.assessed_lesson_id))
        if (
            lesson
            and lesson.belief in _BELIEF_AFTER.values()
            and not claims.is_reworded_since(tx.db, lesson, trial.ended_at or 0)
        ):
            audit.update(tx, lesson, f"{trial.trial_id} is void.", belief=Belief.INCONCLUSIVE)
        TRIALS.put(tx.db, structs.replace(trial, assessed_lesson_id=None))


def refuse_running(db: Db, candidate_id: str) -> None:
    if TRIALS.count(db, "WHERE state = 'running' AND candidate_id = ?", candidate_id):
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION, "Its trial is still running. Wait, or cancel it."
        )


def _open_candidate(db: Db, candidate_id: str) -> Candidate:
    candidate = tables.candidate(db, candidate_id)
    if candidate.stage is not Stage.DRAFT or candidate.factual:
        state = "a factual correction" if candidate.factual else candidate.stage
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION, f"{candidate_id} is {state}, so it takes no trial."
        )
    if doubts.is_outdated(db, candidate):
        raise TaskError(Code.LEARN_VERSION_CONFLICT, doubts.OUTDATED)
    refuse_running(db, candidate_id)
    return candidate


def _is_tested(db: Db, lesson: Lesson, candidate: Candidate) -> bool:
    """A trial says nothing about words that neither arm has, or both."""
    if claims.is_reworded_since(db, lesson, candidate.created_at):
        return False
    words = one_line(lesson.steps or lesson.statement)
    return words in one_line(candidate.text) and words not in one_line(candidate.base_text or "")


def _end(tx: Tx, trial: Trial, state: TrialState) -> None:
    state = axes.move(STATES, trial.trial_id, trial.state, state)
    TRIALS.put(tx.db, structs.replace(trial, state=state, ended_at=tx.now))
