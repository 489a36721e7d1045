"""Runs a task on this machine: it waits for a slot, and gets a runner."""

import contextlib
import logging
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec import UNSET, UnsetType

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.reserve import is_disk_full
from persona_tasks.capture.snapshot import snapshot_file
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending, Reach, Receipt
from persona_tasks.contract.terms import Status
from persona_tasks.runner import upgrades
from persona_tasks.runner.control import RunState
from persona_tasks.runner.files import open_for_snapshot
from persona_tasks.runner.patches.applying import Application, Applier
from persona_tasks.runner.starting import Starter
from persona_tasks.runner.worker import AgentWorker
from persona_tasks.system.logs import cause_of
from persona_tasks.system.redaction import Redactor, Secrets
from persona_tasks.tasks import patches, states
from persona_tasks.tasks.choice import worker_for
from persona_tasks.tasks.states import Move
from persona_tasks.tasks.supervisor import Supervisor
from persona_tasks.tasks.surroundings import Surroundings

log = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 0.4
_COPIES_AT_ONCE = 4


class _CancelledError(Exception):
    pass


class LocalSite:
    def __init__(self, shared: Surroundings) -> None:
        self._settings, self._archive = shared.settings, shared.archive
        self._runners, self._slots = shared.runners, shared.slots
        self._tracker, self._hooks = shared.tracker, shared.hooks
        home = shared.archive.home
        self._starter = Starter(home)
        self._copying = anyio.CapacityLimiter(_COPIES_AT_ONCE)
        self.applier = Applier(home.applying, home, partial(patches.note_applied, shared.archive))

    def problem(self, worker: str) -> str | None:
        try:
            self._settings.local_workers[worker].resolve(self._archive.home)
        except TaskError as error:
            return error.message
        return None

    def is_agent(self, worker: str) -> bool:
        found = self._settings.local_workers.get(worker)
        return bool(found and found.is_agent)

    def reach(self, worker: str) -> Reach | None:
        found = self._settings.local_workers.get(worker)
        return found.reach if found else None

    def models(self, worker: str) -> tuple[str, ...]:
        found = self._settings.local_workers.get(worker)
        return found.models if isinstance(found, AgentWorker) else ()

    def check(self, receipt: Receipt) -> None:
        self._starter.refuse_unfit(receipt, worker_for(receipt, self._settings, self._archive.home))

    async def run(self, supervisor: Supervisor, notes: Notes, *, is_fresh: bool) -> Ending:
        ending = await self._dispatch(supervisor) if is_fresh else notes.ending
        return ending or await supervisor.follow(self)

    def workspace(self, receipt: Receipt) -> str:
        return str(self._runners.workspace(receipt))

    def whereabouts(self, receipt: Receipt, status: Status) -> UnsetType:
        return UNSET

    async def snapshot(self, receipt: Receipt, path: str) -> int:
        task, workspace = self._archive.task(receipt.task_id), self._runners.workspace(receipt)
        worker = self._settings.local_workers.get(receipt.worker)
        copy = self._runners.folder(receipt.task_id).copy if receipt.isolate else None
        opened = await run_sync(
            open_for_snapshot, workspace, path, self._archive.home, worker, copy
        )
        return await snapshot_file(task, *opened, Redactor(await run_sync(self._secrets)))

    async def apply(self, application: Application) -> None:
        await run_sync(self.applier.apply, application, Path(application.workspace))

    async def remove_copy(self, task_id: str) -> None:
        await run_sync(self._runners.folder(task_id).copy.remove)
        size = await run_sync(self._runners.stored_bytes, task_id)
        await run_sync(partial(self._archive.catalogue.write, rows.update, task_id, run_bytes=size))

    async def close(self) -> None:
        self._slots.pause()

    async def probe(self, task_id: str) -> RunState:
        state = self._runners.probe(task_id)
        if state.alive:  # after a restart, this is how a runner gets its slot back
            self._slots.occupy(task_id)
        return state

    def time_limit(self, task_id: str) -> float:
        return self._runners.time_limit(task_id)

    def pause_seconds(self, quiet_seconds: float) -> float:
        """The longer a worker has been quiet, the less often it is looked at."""
        return min(_SHORTEST_PAUSE_SECONDS + quiet_seconds / 20, _LONGEST_PAUSE_SECONDS)

    def stop(self, task_id: str) -> None:
        self._runners.stop(task_id)

    def kill_leftovers(self, task_id: str) -> None:
        self._runners.kill_leftovers(task_id, self._secrets())

    async def _dispatch(self, supervisor: Supervisor) -> Ending | None:
        """Wait for a slot and spawn the runner. Returns an ending if it never comes to that."""
        try:
            await self._take_copy(supervisor)
            await self._await_slot(supervisor)
            if supervisor.cancel_requested:
                return states.CANCELLED_IN_QUEUE
            await self._start(supervisor.task_id)
        except TaskError as error:
            return states.not_started(error.code, error.message)
        except Exception as error:
            if is_disk_full(error):  # every task would fail alike, so the queue waits for room
                raise
            log.exception("cannot start %s", supervisor.task_id)
            advice = f"No worker was started ({cause_of(error)}). It is safe to delegate again."
            return states.not_started(Code.NOT_STARTED, advice)
        return None

    async def _take_copy(self, supervisor: Supervisor) -> None:
        """Before any wait in the queue, so that it shows the project as it was when asked."""
        if supervisor.cancel_requested:  # which must work on a damaged pack too
            return
        receipt = await run_sync(lambda: self._archive.task(supervisor.task_id).receipt)

        def go_on() -> None:
            anyio.from_thread.check_cancelled()
            if supervisor.cancel_requested:
                raise _CancelledError

        def take() -> None:
            worker = worker_for(receipt, self._settings, self._archive.home)
            patch = patches.starting_patch(self._archive, receipt)
            self._starter.take_copy(receipt, worker, patch, go_on)

        if receipt.isolate:
            with contextlib.suppress(_CancelledError):
                await run_sync(take, limiter=self._copying)
        supervisor.is_copied.set()

    async def _await_slot(self, supervisor: Supervisor) -> None:
        slots, task_id, worker = self._slots, supervisor.task_id, supervisor.worker
        if slots.is_aside(task_id) and not supervisor.cancel_requested:
            slots.request(task_id, worker, supervisor.wake)
        while not supervisor.cancel_requested:
            if slots.holds(task_id):
                if not await run_sync(upgrades.queue_problem):
                    return
                slots.hand_back(task_id, worker, supervisor.wake)
            await supervisor.pause()

    async def _start(self, task_id: str) -> None:
        task = self._archive.task(task_id)
        receipt, prompt = await run_sync(lambda: (task.receipt, task.prompt()))
        worker = await run_sync(worker_for, receipt, self._settings, self._archive.home)
        prepared = await run_sync(self._starter.prepare, receipt, worker)
        await run_sync(self._before_start, receipt)
        await self._tracker.commit(task_id, Move.PREPARE)
        await run_sync(task.note, Notes(started_at=ids.now(), reach=worker.reach))
        await self._tracker.commit(task_id, Move.START)
        spool_bytes, secrets = self._settings.spool_bytes, await run_sync(self._secrets)
        await run_sync(self._starter.start, prepared, prompt, spool_bytes, secrets)

    def _secrets(self) -> Secrets:
        return self._settings.secrets(self._archive.home)

    def _before_start(self, receipt: Receipt) -> None:
        for hook in self._hooks:
            hook.before_start(receipt)
