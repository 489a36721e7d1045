"""Admits tasks, and keeps a supervisor on each one that is not settled."""

import logging
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.listing import first_row
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import CaptureState, Status
from persona_tasks.runner.control import Runners
from persona_tasks.settings import Settings
from persona_tasks.system import jobs
from persona_tasks.system.jobs import Job
from persona_tasks.tasks import states
from persona_tasks.tasks.consent import refuse_expired
from persona_tasks.tasks.holds import Holds
from persona_tasks.tasks.hooks import TaskHooks
from persona_tasks.tasks.intake import Draft, Order, draft_receipt
from persona_tasks.tasks.local_site import LocalSite
from persona_tasks.tasks.repeats import Repeats
from persona_tasks.tasks.sites import Sites
from persona_tasks.tasks.slots import Slots
from persona_tasks.tasks.states import is_given_up
from persona_tasks.tasks.supervisor import Supervisor
from persona_tasks.tasks.surroundings import Surroundings
from persona_tasks.tasks.tracker import StatusTracker, change

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 2
_COLLECT_SECONDS = 50
_COPY_SECONDS = 45
_DRAIN_SECONDS = 60
_SWEEP_SECONDS = 3600
_GRANT_SECONDS = 2
_DAY_MS = 86_400_000


@dataclass(frozen=True)
class Admission:
    """A new task that has passed every check that may be slow."""

    order: Order
    draft: Draft


class Scheduler:
    def __init__(self, settings: Settings, archive: Archive, tasks: TaskGroup) -> None:
        self.hooks: list[TaskHooks] = []  # the daemon adds the features' plugins
        self.runners = Runners(archive.home)
        self.tracker = StatusTracker(archive, self.hooks)
        self.holds = Holds(settings, archive.catalogue)
        self.slots = Slots(settings.max_running, settings.max_queued, self.holds.of)
        self._around = Surroundings(
            settings, archive, self.runners, self.slots, self.holds, self.tracker, self.hooks
        )
        self.sites = Sites(settings, local := LocalSite(self._around))
        self.applier = local.applier
        self.deciding = anyio.Lock()  # held while a patch is applied or discarded
        self.sending = anyio.Lock()  # held while a message is stored
        self.granting = Job("starting the tasks that were held", self._grant, _GRANT_SECONDS)
        self.expiring = Job("finding expired sessions", self._expire_sessions, _SWEEP_SECONDS)
        self._settings = settings
        self._archive = archive
        self._tasks = tasks
        self._repeats = Repeats(archive)
        self._supervisors: dict[str, Supervisor] = {}
        self._admitting = anyio.Lock()  # held while a task is listed but has no supervisor

    @property
    def active_task_ids(self) -> list[str]:
        return list(self._supervisors)

    def is_capturing(self) -> bool:
        return any(supervisor.is_capturing for supervisor in self._supervisors.values())

    async def reconcile(self) -> None:
        """Pick up what the last daemon left. Nothing that may have started is started again."""
        mark = partial(self._archive.catalogue.write, _mark_in_flight_unknown)
        await run_sync(lambda: self._archive.reserve.backing(mark, to_forget=True))
        with jobs.attempt("settling a patch that was being applied"):
            await run_sync(self.applier.settle)
        await run_sync(self.holds.load)
        unsettled = await run_sync(self._archive.catalogue.read, rows.unsettled)
        for row in unsettled:
            await run_sync(self._remember_stored, row.task_id)
        for row in unsettled:
            self._supervise(row)
        # Live runners take their slots back before the queue moves.
        async with anyio.create_task_group() as refreshing:
            for row in unsettled:
                refreshing.start_soon(self.refresh, row.task_id)
        self.slots.resume()

    async def create(self, order: Order) -> tuple[str, bool]:
        """The task's id, and whether the request was a repeat."""
        prepared = await run_sync(self.prepare, order)
        return (prepared, True) if isinstance(prepared, str) else await self.admit(prepared)

    def prepare(self, order: Order) -> Admission | str:
        """Check a request, or return the task that it made earlier. It blocks, under no lock."""
        if task_id := self._repeats.find(order):
            return task_id
        receipt = draft_receipt(order, self._settings, self._archive)
        if task_id := self._repeats.find(order, receipt):
            return task_id
        self.sites.of_task(receipt).check(receipt)
        return Admission(order, order.complete(receipt))

    async def admit(self, admission: Admission) -> tuple[str, bool]:
        async with self._admitting:
            with anyio.CancelScope(shield=True):  # a stored task must get its supervisor
                created = await self._admit(admission.order, admission.draft)
        return created

    async def cancel(self, task_id: str) -> bool:
        """Ask a task to stop. False if it had already ended."""
        row, supervisor = await self.tracker.row(task_id), self._supervisors.get(task_id)
        if row.status in states.TERMINAL or supervisor is None:
            return False
        if row.held:
            self.tracker.show_approvals(task_id, [])
        try:
            if row.cancel_requested_at is None:
                await self.tracker.commit(task_id, cancel_requested_at=ids.now())
        finally:  # even if the disk refuses the intent, the worker should stop
            supervisor.cancel_requested = True
            supervisor.wake()
        return True

    async def answer_consent(self, task_id: str, *, allow: bool) -> None:
        """Start a critical task or cancel it, as the owner says."""

        def record(db: Db) -> None:
            row = rows.get(db, task_id)
            if allow and (row.status is not Status.QUEUED or row.cancel_requested_at is not None):
                raise TaskError(Code.NOT_FOUND, f"{task_id} no longer waits for an answer.")
            for hook in self.hooks:
                hook.on_consent(db, task_id, allow=allow)
            if allow:
                rows.update(db, task_id, held=False)

        for approval in self.tracker.approvals(task_id):
            refuse_expired(approval)
        self.tracker.show_approvals(task_id, [])  # at once, so that no second answer finds it
        try:
            if not allow:
                await self.cancel(task_id)
            await run_sync(self._archive.catalogue.write, record)
        finally:  # if the disk refused, the supervisor asks again
            self.wake(task_id)

    def wake(self, task_id: str) -> None:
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

    async def await_copy(self, task_id: str) -> None:
        """So that what a caller edits after `create` has returned is not in the task's copy."""
        receipt = await run_sync(lambda: self._archive.task(task_id).receipt)
        is_due = receipt.isolate and not (receipt.critical or receipt.queue)
        if is_due and (supervisor := self._supervisors.get(task_id)):
            with anyio.move_on_after(_COPY_SECONDS):
                await supervisor.is_copied.wait()

    async def collect(self, task_id: str) -> None:
        """Resume a halted capture, and wait until it has caught up or halted again."""
        async with self._admitting:
            row = await self.tracker.row(task_id)
            if row.capture is not CaptureState.HALTED:
                return
            if task_id in self._supervisors and self._supervisors[task_id].is_away:
                return
            await self.tracker.commit(task_id, capture=CaptureState.OPEN, capture_error=None)
            supervisor = self._supervisors.get(task_id) or self._supervise(row)
            supervisor.resume_capture()
        with anyio.move_on_after(_COLLECT_SECONDS):
            while supervisor.is_behind and not supervisor.done.is_set():
                await supervisor.refresh()

    async def reopen(self, task_id: str) -> None:
        """Follow a task again that ended while its machine was away, so that no result is lost."""
        async with self._admitting:
            row = await self.tracker.row(task_id)
            if task_id in self._supervisors or not is_given_up(row):
                return
            cleared = dict.fromkeys(("capture_error", "stop_reason", "error_code"))
            with anyio.CancelScope(shield=True):  # an open task must get its supervisor
                await self.tracker.commit(task_id, None, capture=CaptureState.OPEN, **cleared)
                self._supervise(row)

    async def cancel_workers(self) -> None:
        """Stop every worker and archive its tail. Queued tasks wait for the next daemon."""
        for site in filter(None, (self.sites.local, self.sites.remote)):
            await site.close()
        running = [
            supervisor
            for task_id, supervisor in list(self._supervisors.items())
            if self.slots.holds(task_id)
            or (await self.tracker.row(task_id)).status is not Status.QUEUED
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
        self.slots.pause()
        unspawned = (Status.QUEUED, Status.PREPARED, Status.STARTING)

        def all_spawned() -> bool:
            holders = filter(self.slots.holds, self.active_task_ids)
            return not any(self._archive.row(task_id).status in unspawned for task_id in holders)

        await self.tracker.wait(all_spawned, _REFRESH_SECONDS * 5)

    async def _admit(self, order: Order, draft: Draft) -> tuple[str, bool]:
        receipt = draft.receipt
        if task_id := await run_sync(self._repeats.find, order, receipt):  # it came meanwhile
            return task_id, True
        if self.slots.is_full:
            raise TaskError(
                Code.QUEUE_CAPACITY,
                "The queue is full (max_queued). Wait for a task to end, or cancel one.",
            )
        stored = (receipt, order.request.prompt, draft.briefing, draft.along, draft.attachments)
        await run_sync(self._archive.create, *stored)
        self._repeats.remember(receipt)
        self._supervise(first_row(receipt))
        self.tracker.announce()
        return receipt.task_id, False

    def _remember_stored(self, task_id: str) -> None:
        try:
            self._repeats.remember(self._archive.task(task_id).receipt)
        except (TaskError, OSError):
            log.exception("cannot read the receipt of %s", task_id)

    def _supervise(self, row: TaskRow) -> Supervisor:
        task_id = row.task_id
        supervisor = self._supervisors[task_id] = Supervisor(row, self._around, self.sites)
        if row.status is Status.QUEUED:
            if row.held or self._settings.queue_of(row.worker):
                self.slots.set_aside(task_id)
            else:
                self.slots.request(task_id, row.worker, supervisor.wake)

        async def run() -> None:
            try:
                await supervisor.run()
            finally:
                del self._supervisors[task_id]
                self._repeats.note_ended(task_id)
                self.tracker.tell_of_documents(task_id)

        self._tasks.start_soon(run)
        return supervisor

    async def _grant(self) -> None:
        self.slots.grant()

    async def _expire_sessions(self) -> None:
        cutoff = ids.now() - int(self._settings.resume_days * _DAY_MS)
        for row in await run_sync(self._archive.catalogue.read, rows.with_run_folder, cutoff):
            with jobs.attempt(f"removing the run folder of {row.task_id}"):
                await run_sync(self._discard, row.task_id)

    def _discard(self, task_id: str) -> None:
        self.runners.discard(task_id)
        self._archive.catalogue.write(rows.update, task_id, run_bytes=0)


def _mark_in_flight_unknown(db: Db) -> None:
    for row in rows.unsettled(db):
        if row.status in states.IN_FLIGHT:
            change(db, row.task_id, states.Move.LOSE, capture=CaptureState.OPEN, capture_error=None)
