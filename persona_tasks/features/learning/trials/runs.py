"""One run of a trial: a task in a fresh workspace, with the owner's check."""

import logging
import os
from pathlib import Path

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.layout import CheckNote
from persona_tasks.archive.store import Archive
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.requests import NewTask
from persona_tasks.contract.terms import CaptureState, CheckState, Origin, Status, StopReason
from persona_tasks.features.learning.contract.trials import Candidate, Outcome, Setup, TrialRun
from persona_tasks.features.learning.recall import presenting
from persona_tasks.features.learning.trials import folders, tables
from persona_tasks.features.learning.trials.following import has_followed
from persona_tasks.features.learning.trials.tables import RUNS, TRIALS
from persona_tasks.runner.folder import RunFolder
from persona_tasks.system.disk import remove_tree
from persona_tasks.system.paths import real
from persona_tasks.tasks.intake import Draft, Order

log = logging.getLogger(__name__)

_OUTCOMES = {CheckState.PASSED: Outcome.SUCCESS, CheckState.FAILED: Outcome.FAILURE}
# Both arms have the same budget, so running out of it is the guidance's result like any other.
_OUT_OF_BUDGET = (
    StopReason.TIMEOUT,
    StopReason.MAX_TOKENS,
    StopReason.MAX_TURN_REQUESTS,
    StopReason.REFUSAL,
)


def facts_of(db: Db, run: TrialRun) -> tuple[Setup, Candidate]:
    trial = TRIALS.get(db, run.trial_id)
    if trial.setup is None:
        raise TaskError(Code.SOURCE_REVOKED, "The trial was forgotten.")
    return trial.setup, tables.candidate(db, trial.candidate_id)


def order_for(db: Db, run: TrialRun) -> Order:
    """The worker is not told its arm, and cannot see the checks."""
    setup, candidate = facts_of(db, run)
    case = setup.cases[run.case]
    prompt, title = case.prompt, f"Trial: {case.name} ({run.arm})"
    if candidate.path is None and run.arm == "new":
        hint = {"statement": candidate.text, "corrects": candidate.memory_id}
        prompt += f"\n\n{presenting.quoted(presenting.TO_WORKER, [hint])}\n"
    request = NewTask(
        prompt, title, worker=setup.worker, timeout_seconds=setup.timeout_seconds, check=case.check
    )

    def complete(receipt: Receipt) -> Draft:
        def along(db: Db) -> None:  # with the task's row, so that no restart can repeat the run
            RUNS.put(db, structs.replace(RUNS.get(db, run.run_id), task_id=receipt.task_id))

        of_trial = structs.replace(
            receipt,
            derived_from=(run.trial_id,),
            run_id=run.run_id,
            check_timeout_seconds=setup.check_timeout_seconds,
            hidden=tuple(filter(None, (setup.cases_path, setup.checks and setup.checks.path))),
        )
        return Draft(of_trial, along=along)

    return Order(
        request, Caller(), Origin.LEARNING, complete=complete, environment=setup.environment
    )


def prepare_folders(archive: Archive, receipt: Receipt) -> None:
    """Fill the task's workspace, and its check's home, just before it starts."""
    run = archive.catalogue.read(RUNS.find, str(receipt.run_id))
    if run is None or receipt.task_id != run.task_id:
        raise TaskError(Code.NOT_STARTED, "No trial waits for this task.")
    setup, candidate = archive.catalogue.read(facts_of, run)
    checks = RunFolder(archive.home.runs / receipt.task_id).check.home / "checks"
    try:
        _prepare_workspace(archive.home.scratch / receipt.task_id, run, setup, candidate)
        if setup.checks and receipt.check:
            remove_tree(checks)
            folders.copy(setup.checks, checks)
    except OSError as error:
        raise TaskError(
            Code.WORKSPACE, f"The run's folder cannot be made ({error.strerror})."
        ) from None


def judged(archive: Archive, run: TrialRun, worker: TaskRow) -> TrialRun:
    """The run with its outcome, once its task has ended."""
    task = archive.task(worker.task_id)
    notes = task.pack.notes
    outcome, problem = _outcome(worker, notes.check)
    run = structs.replace(run, outcome=outcome, problem=problem)
    if notes.check:
        run = structs.replace(run, check_task_id=worker.task_id)
    try:
        marker = archive.catalogue.read(facts_of, run)[1].followed_if
        followed, sign = has_followed(task.reader(), marker)
    except (TaskError, OSError):
        log.exception("cannot read the task of %s", run.run_id)
        return run
    has_run = notes.started_at and notes.ended_at
    return structs.replace(
        run,
        followed=followed if sign or outcome is not Outcome.BROKEN else None,
        followed_at=sign,
        usage=notes.ending.usage if notes.ending else None,
        seconds=((notes.ended_at or 0) - (notes.started_at or 0)) / 1000 if has_run else None,
    )


def _outcome(worker: TaskRow, check: CheckNote | None) -> tuple[Outcome, str | None]:
    if worker.status is not Status.COMPLETED:
        how = worker.error_code or worker.stop_reason or worker.status
        outcome = Outcome.FAILURE if worker.stop_reason in _OUT_OF_BUDGET else Outcome.BROKEN
        return outcome, f"The worker did not complete ({how})."
    if worker.capture is not CaptureState.COMPLETE:
        return Outcome.BROKEN, f"Its archive is incomplete ({worker.capture_error})."
    if check and check.state in _OUTCOMES:
        return _OUTCOMES[check.state], None
    return Outcome.BROKEN, check.problem if check and check.problem else "The check gave no answer."


def _prepare_workspace(workspace: Path, run: TrialRun, setup: Setup, candidate: Candidate) -> None:
    remove_tree(workspace)
    if start := setup.cases[run.case].folder:
        folders.copy(start, workspace)
    workspace.mkdir(exist_ok=True)
    workspace.chmod(0o700)
    if not os.path.lexists(workspace / ".git"):
        # DSH looks for skills at the nearest .git, which could otherwise be above the home.
        (workspace / ".git").mkdir()
    if setup.guidance_path is None:
        return
    file = workspace / setup.guidance_path
    if setup.skill_folder:
        remove_tree(file.parent)
        folders.copy(setup.skill_folder, file.parent)
    file.parent.mkdir(parents=True, exist_ok=True)
    file = real(file)  # so that a link to it, such as CLAUDE.md, says the same
    file.unlink(missing_ok=True)
    if (text := candidate.text if run.arm == "new" else candidate.base_text) is not None:
        file.write_bytes(text.encode())
