"""Moves trials along. Each pass starts from the catalogue, so a restart is just another pass."""

import logging
from functools import partial

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.features.learning.contract.terms import Author
from persona_tasks.features.learning.contract.trials import Outcome, TrialRun, TrialState
from persona_tasks.features.learning.evidence import is_intact_support
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.features.learning.store import Actor, LearningStore, Tx
from persona_tasks.features.learning.trials import candidates, later_tasks, publishing, runs, trials
from persona_tasks.features.learning.trials.tables import CANDIDATES, RUNS, TRIALS
from persona_tasks.features.learning.trials.validation import evidence_of
from persona_tasks.settings import Settings
from persona_tasks.system.disk import remove_tree
from persona_tasks.system.jobs import Job
from persona_tasks.tasks.scheduler import Scheduler

log = logging.getLogger(__name__)

_IDLE_SECONDS = 10
_UNDER_WAY = "WHERE outcome IS NULL AND task_id NOT NULL ORDER BY number"


class TrialConductor:
    def __init__(self, settings: Settings, archive: Archive, scheduler: Scheduler) -> None:
        self._store = LearningStore(archive, learning_of(settings), Actor(Author.RULE))
        self._archive = archive
        self._scheduler = scheduler
        self._at_once = max(1, settings.max_running // 2)  # the other half is the persona's
        self.job = Job("running trials", self._advance, _IDLE_SECONDS)

    async def _advance(self) -> None:
        if not await run_sync(self._store.read, _has_work):
            return
        await run_sync(publishing.recover, self._store)
        await run_sync(later_tasks.read_ended, self._archive)
        for run in await run_sync(lambda: self._store.read(RUNS.select, _UNDER_WAY)):
            try:
                await self._follow(run)
            except TaskError as error:  # if it was forgotten meanwhile, this records nothing
                log.exception("cannot follow %s", run.run_id)
                await self._break(run, f"It could not be followed ({error.code}).")
        while self._may_start() and (run_due := await run_sync(self._store.read, self._next)):
            await self._start(run_due)
        await run_sync(self._conclude)

    def _may_start(self) -> bool:
        """A trial never joins the queue, so it is never ahead of the persona."""
        return self._scheduler.slots.has_free_slot

    def _next(self, db: Db) -> TrialRun | None:
        if RUNS.count(db, _UNDER_WAY) >= self._at_once:
            return None
        due = "WHERE trial_id = ? AND task_id IS NULL AND outcome IS NULL ORDER BY number LIMIT 1"
        for trial in TRIALS.select(db, "WHERE state = 'running' ORDER BY number"):
            target = CANDIDATES.get(db, trial.candidate_id).target
            is_on = candidates.mode_of(self._store.settings, target) != "off"
            if is_on and (found := RUNS.select(db, due, trial.trial_id)):
                return found[0]
        return None

    async def _follow(self, run: TrialRun) -> None:
        task_id, tracker = str(run.task_id), self._scheduler.tracker
        if await run_sync(tracker.has_ended, task_id):
            row = await tracker.row(task_id)
            await self._finish(await run_sync(runs.judged, self._archive, run, row))
            return
        trial = await run_sync(self._store.read, TRIALS.get, run.trial_id)
        if trial.state is not TrialState.RUNNING:
            await self._scheduler.cancel(task_id)

    async def _start(self, run: TrialRun) -> None:
        try:
            await self._scheduler.create(await run_sync(self._store.read, runs.order_for, run))
        except TaskError as error:
            log.exception("cannot start %s", run.run_id)
            await self._break(run, f"It could not start ({error.code}).")

    async def _break(self, run: TrialRun, problem: str) -> None:
        await self._finish(structs.replace(run, outcome=Outcome.BROKEN, problem=problem))

    async def _finish(self, run: TrialRun) -> None:
        def record(tx: Tx) -> None:
            if RUNS.find(tx.db, run.run_id):
                RUNS.put(tx.db, run)

        if run.task_id:  # so that the disk holds few copies, and no later run finds a solution
            try:
                await run_sync(remove_tree, self._archive.home.scratch / run.task_id)
            except OSError:
                log.exception("cannot remove the workspace of %s", run.task_id)
        await run_sync(partial(self._store.write, record))

    def _conclude(self) -> None:
        done = "id NOT IN (SELECT trial_id FROM trial_runs WHERE outcome IS NULL)"
        for trial in self._store.read(TRIALS.select, f"WHERE state = 'running' AND {done}"):
            candidate = self._store.read(CANDIDATES.get, trial.candidate_id)
            has_support = any(map(is_intact_support, evidence_of(self._store, candidate)))
            self._store.write(trials.conclude, trial.trial_id, has_support=has_support)
        if self._store.read(TRIALS.count, f"WHERE {trials.VOID_WITH_BELIEF}"):
            self._store.write(trials.withdraw_void_beliefs)


def _has_work(db: Db) -> bool:
    (found,) = db.execute(
        "SELECT EXISTS (SELECT 1 FROM trials WHERE state = 'running') "
        f"OR EXISTS (SELECT 1 FROM trial_runs {_UNDER_WAY}) "
        f"OR EXISTS (SELECT 1 FROM trials WHERE {trials.VOID_WITH_BELIEF}) "
        "OR EXISTS (SELECT 1 FROM later_tasks WHERE NOT is_read) "
        "OR EXISTS (SELECT 1 FROM candidates WHERE stage IN ('approved', 'reverting'))"
    ).fetchone()
    return bool(found)
