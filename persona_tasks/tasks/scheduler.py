"""Admits tasks, and keeps a supervisor on each one that is not settled."""

import logging
from collections.abc import Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import CaptureState, Origin, Status
from persona_tasks.features.remote.site import RemoteSite, is_given_up
from persona_tasks.runner.control import Runners
from persona_tasks.settings import Settings
from persona_tasks.system import jobs
from persona_tasks.tasks import states
from persona_tasks.tasks.choice import worker_for
from persona_tasks.tasks.intake import Order, draft_receipt, earlier_task
from persona_tasks.tasks.slots import Slots
from persona_tasks.tasks.supervisor import Supervisor, Surroundings
from persona_tasks.tasks.tracker import StatusTracker, change

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_COLLECT_SECONDS = 50
_DRAIN_SECONDS = 60
_SWEEP_SECONDS = 3600
_DAY_MS = 86_400_000


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        tasks: TaskGroup,
        on_settled: Callable[[list[str]], None],
        furnish: Callable[[Receipt], None],
    ) -> None:
        self._on_settled = on_settled
        self.host = Runners(archive.home)
        self.remote = RemoteSite(settings, archive, tasks)
        self.tracker = StatusTracker(archive, has_webhook=settings.webhook_url is not None)
        self._settings = settings
        self._archive = archive
        self._tasks = tasks
        self._slots = Slots(settings.max_running, settings.max_queued)
        self._around = Surroundings(
            settings, archive, self.host, self.remote, self._slots, self.tracker, furnish
        )
        self._supervisors: dict[str, Supervisor] = {}
        self._fingerprints: dict[str, str] = {}
        self._admitting = anyio.Lock()

    @property
    def active_task_ids(self) -> list[str]:
        return list(self._supervisors)

    @property
    def has_free_slot(self) -> bool:
        return self._slots.has_free_slot

    def is_capturing(self) -> bool:
        return any(supervisor.is_capturing for supervisor in self._supervisors.values())

    async def reconcile(self) -> None:
        """Pick up what the last daemon left. Nothing that may have started is started again."""
        mark = partial(self._archive.catalogue.write, _mark_in_flight_unknown)
        await run_sync(lambda: self._archive.reserve.backing(mark, to_forget=True))
        unsettled = self._archive.catalogue.read(rows.unsettled)
        for row in unsettled:
            await run_sync(self._remember_stored, row.task_id)
        for row in unsettled:
            self._supervise(row.task_id)
        # Live runners take their slots back before the queue moves.
        async with anyio.create_task_group() as refreshing:
            for row in unsettled:
                refreshing.start_soon(self.refresh, row.task_id)
        self._slots.resume()
        self._tasks.start_soon(self._expire_sessions)
        self._tasks.start_soon(self.remote.keep_checking)

    async def create(self, order: Order) -> tuple[str, bool]:
        """The task's id, and whether the request was a repeat."""
        async with self._admitting:
            with anyio.CancelScope(shield=True):  # a stored task must get its supervisor
                created = await self._create(order)
        return created

    async def cancel(self, task_id: str) -> bool:
        """Ask a task to stop. False if it had already ended."""
        row, supervisor = self._archive.row(task_id), self._supervisors.get(task_id)
        if row.status in states.TERMINAL or supervisor is None:
            return False
        if row.held:  # before any wait, so that no second answer finds the question
            self.tracker.show_approvals(task_id, [])
        try:
            if row.cancel_requested_at is None:
                await self.tracker.commit(task_id, cancel_requested_at=ids.now())
        finally:  # even if the disk refuses the intent, the worker should stop
            supervisor.cancel_requested = True
            supervisor.wake()
        return True

    async def release(self, task_id: str, along: Callable[[Db], None]) -> None:
        """The owner consents to a critical task. `along` commits with that."""

        def consent(db: Db) -> None:
            row = rows.get(db, task_id)
            if row.status is not Status.QUEUED or row.cancel_requested_at is not None:
                raise TaskError(Code.NOT_FOUND, f"{task_id} no longer waits for an answer.")
            along(db)
            rows.update(db, task_id, held=False)

        self.tracker.show_approvals(task_id, [])  # as in `cancel`
        try:
            await run_sync(self._archive.catalogue.write, consent)
        finally:  # if the disk refused, the supervisor asks again
            if supervisor := self._supervisors.get(task_id):
                supervisor.wake()

    async def abandon(self, task_ids: list[str]) -> None:
        """End the supervisors of revoked tasks, so that nothing writes for them any more."""
        async with self._admitting:  # a task being created is listed before it has a supervisor
            leaving = [self._supervisors[each] for each in task_ids if each in self._supervisors]
        for supervisor in leaving:
            supervisor.scope.cancel()
        self.tracker.announce()
        for supervisor in leaving:
            await supervisor.done.wait()

    async def refresh(self, task_id: str) -> None:
        if supervisor := self._supervisors.get(task_id):
            with anyio.move_on_after(_REFRESH_SECONDS):
                await supervisor.refresh()

    async def collect(self, task_id: str) -> None:
        """Resume a halted capture, and wait until it has caught up or halted again."""
        async with self._admitting:
            if self._archive.row(task_id).capture is not CaptureState.HALTED:
                return
            if task_id in self._supervisors and self._supervisors[task_id].is_away:
                return
            await self.tracker.commit(task_id, capture=CaptureState.OPEN, capture_error=None)
            supervisor = self._supervisors.get(task_id) or self._supervise(task_id)
            supervisor.resume_capture()
        with anyio.move_on_after(_COLLECT_SECONDS):
            while supervisor.is_behind and not supervisor.done.is_set():
                await supervisor.refresh()

    async def reopen(self, task_id: str) -> None:
        """Follow a task again that ended while its machine was away, so that no result is lost."""
        async with self._admitting:
            if task_id in self._supervisors or not is_given_up(self._archive.row(task_id)):
                return
            cleared = dict.fromkeys(("capture_error", "stop_reason", "error_code"))
            with anyio.CancelScope(shield=True):  # an open task must get its supervisor
                await self.tracker.commit(task_id, None, capture=CaptureState.OPEN, **cleared)
                self._supervise(task_id)

    async def cancel_workers(self) -> None:
        """Stop every worker and archive its tail. Queued tasks wait for the next daemon."""
        self._slots.pause()
        await self.remote.close()
        running = [
            supervisor
            for task_id, supervisor in self._supervisors.items()
            if self._slots.holds(task_id) or self._archive.row(task_id).status is not Status.QUEUED
        ]
        for supervisor in running:
            try:
                await self.cancel(supervisor.task_id)
            except Exception:
                log.exception("cannot record the cancel of %s", supervisor.task_id)
        with anyio.move_on_after(_DRAIN_SECONDS):
            for supervisor in running:
                if not supervisor.is_away:
                    await supervisor.done.wait()

    async def leave_workers(self) -> None:
        """Start nothing more, and let the starts in progress reach their runners."""
        self._slots.pause()
        unspawned = (Status.QUEUED, Status.PREPARED, Status.STARTING)

        def all_spawned() -> bool:
            holders = filter(self._slots.holds, self._supervisors)
            return not any(self._archive.row(task_id).status in unspawned for task_id in holders)

        await self.tracker.wait(all_spawned, _REFRESH_SECONDS * 5)

    async def _create(self, order: Order) -> tuple[str, bool]:
        if task_id := await run_sync(earlier_task, order, self._archive):
            return task_id, True
        receipt = await run_sync(draft_receipt, order, self._settings, self._archive)
        if order.is_anonymous and (task_id := self._identical_in_flight(receipt)):
            return task_id, True
        if receipt.queue is None:
            await run_sync(worker_for, receipt, self._settings, self._archive.home)
        if self._slots.is_full:
            raise TaskError(
                Code.QUEUE_CAPACITY,
                "The queue is full (max_queued). Wait for a task to end, or cancel one.",
            )
        draft, prompt = await run_sync(order.complete, receipt), order.request.prompt
        await run_sync(self._archive.create, draft.receipt, prompt, draft.briefing, draft.along)
        self._remember(receipt)
        self._supervise(receipt.task_id)
        self.tracker.announce()
        return receipt.task_id, False

    def _remember(self, receipt: Receipt) -> None:
        if receipt.origin is Origin.ASSISTANT:
            self._fingerprints[receipt.task_id] = _fingerprint(receipt)

    def _remember_stored(self, task_id: str) -> None:
        try:
            self._remember(self._archive.task(task_id).receipt)
        except (TaskError, OSError):
            log.exception("cannot read the receipt of %s", task_id)

    def _identical_in_flight(self, receipt: Receipt) -> str | None:
        wanted = _fingerprint(receipt)
        for task_id, fingerprint in self._fingerprints.items():
            if fingerprint == wanted:
                row = self._archive.row(task_id)
                if row.status not in states.TERMINAL and row.cancel_requested_at is None:
                    return task_id
        return None

    def _supervise(self, task_id: str) -> Supervisor:
        supervisor = self._supervisors[task_id] = Supervisor(task_id, self._around)
        if (row := self._archive.row(task_id)).status is Status.QUEUED:
            if row.held or self._settings.queue_of(row.worker):
                self._slots.set_aside(task_id)
            else:
                self._slots.request(task_id, supervisor.wake)

        async def run() -> None:
            try:
                await supervisor.run()
            finally:
                del self._supervisors[task_id]
                self._fingerprints.pop(task_id, None)
                self._on_settled([task_id])

        self._tasks.start_soon(run)
        return supervisor

    async def _expire_sessions(self) -> None:
        while True:
            with jobs.attempt("finding expired sessions"):
                cutoff = ids.now() - int(self._settings.resume_days * _DAY_MS)
                for row in self._archive.catalogue.read(rows.with_run_folder, cutoff):
                    with jobs.attempt(f"removing the run folder of {row.task_id}"):
                        await run_sync(self._discard, row.task_id)
            await anyio.sleep(_SWEEP_SECONDS)

    def _discard(self, task_id: str) -> None:
        self.host.discard(task_id)
        self._archive.catalogue.write(rows.update, task_id, run_bytes=0)


def _fingerprint(receipt: Receipt) -> str:
    """The same request from another source is another task, which a forget of that source takes."""
    asked = (receipt.request_digest, receipt.options_digest, receipt.workspace)
    return ids.digest(*asked, receipt.parent_session_id, receipt.source_refs)


def _mark_in_flight_unknown(db: Db) -> None:
    for row in rows.unsettled(db):
        if row.status in states.IN_FLIGHT:
            change(db, row.task_id, states.Move.LOSE, capture=CaptureState.OPEN, capture_error=None)
