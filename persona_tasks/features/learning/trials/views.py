"""Candidates and trials as the owner reads them."""

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.replies import extend
from persona_tasks.features.learning.contract import trials
from persona_tasks.features.learning.contract.replies import Checked, Stats
from persona_tasks.features.learning.contract.trials import (
    Arm,
    Candidate,
    Outcome,
    Stage,
    Trial,
    TrialRun,
    TrialState,
)
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.trials import (
    candidates,
    doubts,
    later_tasks,
    publishing,
    tables,
    validation,
    verdict,
)
from persona_tasks.features.learning.trials.differences import visible_diff


def candidate_row(store: LearningStore, candidate: Candidate) -> trials.CandidateRow:
    checked = validation.evidence_of(store, candidate) if candidate.factual else []
    found = store.read(validation.attempts, candidate)
    findings = [each.finding for each in found if each.finding]
    return trials.CandidateRow(
        candidate.candidate_id,
        candidate.target,
        candidate.title,
        candidate.path,
        candidate.memory_id,
        store.read(_stage, candidate, checked),
        len(found),
        findings[-1] if findings else None,
        candidate.created_at,
        candidate.lesson_id,
        store.read(doubts.doubt_about, candidate),
    )


def candidate_detail(store: LearningStore, candidate_id: str) -> trials.CandidateDetail:
    candidate = store.read(tables.candidate, candidate_id)
    checked = validation.evidence_of(store, candidate)
    changes, hint_id = (
        visible_diff(candidate.base_text or "", candidate.text),
        candidate.hint_lesson_id,
    )

    def gather(db: Db) -> trials.CandidateDetail:
        return extend(
            structs.replace(candidate, stage=_stage(db, candidate, checked)),
            trials.CandidateDetail,
            mode=candidates.mode_of(store.settings, candidate.target),
            obstacle=_obstacle(db, store, candidate, checked),
            doubt=doubts.doubt_about(db, candidate),
            diff=changes,
            evidence=checked,
            fact_checks=validation.fact_checks(db, candidate, checked),
            trials=[trial_row(db, each) for each in validation.attempts(db, candidate)],
            later_tasks=later_tasks.later_tasks(db, candidate_id),
            hint_stats=uses.stats(db, hint_id).get(hint_id, Stats()) if hint_id else None,
        )

    return store.read(gather)


def trial_row(db: Db, trial: Trial) -> trials.TrialRow:
    found, decided = tables.runs_of(db, trial.trial_id), None
    if trial.state is TrialState.FINISHED and trial.setup:
        decided = verdict.decide(verdict.results_of(trial.setup.cases, found))
    arms: tuple[Arm, ...] = ("old", "new")
    return extend(
        trial,
        trials.TrialRow,
        runs_done=sum(run.outcome is not None for run in found),
        runs_total=len(found),
        broken_runs=sum(run.outcome is Outcome.BROKEN for run in found),
        verdict=decided,
        cost={arm: _cost([run for run in found if run.arm == arm]) for arm in arms},
    )


def trial_detail(db: Db, trial_id: str) -> trials.TrialDetail:
    row = trial_row(db, tables.TRIALS.get(db, trial_id))
    return extend(row, trials.TrialDetail, runs=tables.runs_of(db, trial_id))


def _stage(db: Db, candidate: Candidate, checked: list[Checked]) -> Stage:
    is_validated = candidate.stage is Stage.DRAFT and not validation.obstacle(
        db, candidate, checked
    )
    return Stage.VALIDATED if is_validated else candidate.stage


def _obstacle(
    db: Db, store: LearningStore, candidate: Candidate, checked: list[Checked]
) -> str | None:
    try:
        publishing.refuse_unpublishable(db, store, candidate, checked)
    except TaskError as error:
        return error.message
    except OSError as error:
        return f"{candidate.path} cannot be read ({error.strerror})."
    return None


def _cost(found: list[TrialRun]) -> trials.Cost:
    used = [run.usage for run in found if run.usage and run.usage.input_tokens is not None]
    return trials.Cost(
        sum(each.input_tokens or 0 for each in used) if used else None,
        sum(each.output_tokens or 0 for each in used) if used else None,
        round(sum(run.seconds or 0 for run in found), 1),
    )
