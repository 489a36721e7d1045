"""Takes one task from the queue to its final status.

It always starts from what is on disk, so a restart, a retry and a collect are the same as a
first run.
"""

import logging
import math
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, repeat

import anyio
import msgspec
from anyio.to_thread import run_sync

from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.reserve import is_disk_full
from persona_tasks.archive.store import Archive
from persona_tasks.archive.task import TaskArchive
from persona_tasks.capture.collect import collect_page, collect_rest
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending, Receipt
from persona_tasks.contract.terms import CaptureState, Status
from persona_tasks.features.remote.site import STRANDED, RemoteSite, is_given_up
from persona_tasks.runner import upgrades
from persona_tasks.runner.control import FollowedRun, Runners
from persona_tasks.settings import Settings
from persona_tasks.system import jobs
from persona_tasks.system.logs import cause_of
from persona_tasks.tasks import states
from persona_tasks.tasks.choice import worker_for
from persona_tasks.tasks.consent import consent_request
from persona_tasks.tasks.slots import Slots
from persona_tasks.tasks.states import Move
from persona_tasks.tasks.tracker import StatusTracker

log = logging.getLogger(__name__)

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.4
STUCK_SECONDS = 20  # far longer than a runner takes to stop its worker
_CONSENT_POLL_SECONDS = 5  # one long timer would stand still while the machine sleeps
_RETRY_SECONDS = (0.5, 1, 2, 5, 10)


@dataclass(frozen=True)
class Surroundings:
    settings: Settings
    archive: Archive
    host: Runners
    remote: RemoteSite
    slots: Slots
    tracker: StatusTracker
    furnish: Callable[[Receipt], None]  # the last step before a task starts; it may block


class Supervisor:
    def __init__(self, task_id: str, around: Surroundings) -> None:
        self.task_id = task_id
        self.cancel_requested = False
        self.is_behind = True
        self.is_capturing = False
        self.is_away = False
        self.done = anyio.Event()
        self.scope = anyio.CancelScope()
        self._around = around
        self._job = f"supervising {task_id}"
        self._halted = False
        self._wake = anyio.Event()
        self._next_pass = anyio.Event()

    def wake(self) -> None:
        self._wake.set()

    def resume_capture(self) -> None:
        self._halted, self.is_behind = False, True

    async def refresh(self) -> None:
        """Return once the runner has been looked at again."""
        next_pass = self._next_pass
        self.wake()
        await next_pass.wait()

    async def run(self) -> None:
        try:
            with self.scope:
                await self._keep_trying()
        finally:
            jobs.end(self._job)
            self._around.slots.release(self.task_id)
            self._around.tracker.show_approvals(self.task_id, [])
            self.is_behind = False
            self._next_pass.set()
            self.done.set()

    @property
    def _task(self) -> TaskArchive:
        return self._around.archive.task(self.task_id)

    async def _keep_trying(self) -> None:
        pauses = chain(_RETRY_SECONDS, repeat(_RETRY_SECONDS[-1]))
        while self.task_id not in self._around.archive.tombstones:
            with jobs.attempt(self._job):
                return await self._supervise()
            await self._rest(next(pauses))
        return None

    async def _supervise(self) -> None:
        row = self._around.archive.row(self.task_id)
        self.cancel_requested |= row.cancel_requested_at is not None
        notes = await run_sync(self._notes)
        ending, is_fresh = notes.ending, row.status is Status.QUEUED
        if is_fresh and (notes.started_at or ending):
            # The pack knows more than the catalogue, which must be an older one.
            await self._around.tracker.commit(self.task_id, Move.LOSE)
            is_fresh = False
        if is_fresh and row.held and not self.cancel_requested:
            await self._await_consent()
        if notes.receipt and notes.receipt.queue and (not ending or is_given_up(ending)):
            ending = await self._run_remotely(notes.receipt)
        elif is_fresh:
            ending = await self._dispatch()
        ending = ending or await self._follow(self._around.host)
        self._around.slots.release(self.task_id)
        await self._conclude(ending)

    def _notes(self) -> Notes:
        try:
            return self._task.pack.notes
        except TaskError:  # the run can still be followed, and given its final status
            return Notes()

    async def _dispatch(self) -> Ending | None:
        """Wait for a slot and spawn the runner. Returns an ending if it never comes to that."""
        await self._await_slot()
        if self.cancel_requested:
            return states.CANCELLED_IN_QUEUE
        try:
            await self._start()
        except TaskError as error:
            return states.not_started(error.code, error.message)
        except Exception as error:
            if is_disk_full(error):  # every task would fail alike, so the queue waits for room
                raise
            log.exception("cannot start %s", self.task_id)
            advice = f"No worker was started ({cause_of(error)}). It is safe to delegate again."
            return states.not_started(Code.NOT_STARTED, advice)
        return None

    async def _await_slot(self) -> None:
        slots = self._around.slots
        if slots.is_aside(self.task_id) and not self.cancel_requested:
            slots.request(self.task_id, self.wake)
        while not self.cancel_requested:
            if slots.holds(self.task_id):
                if not await run_sync(upgrades.queue_problem):
                    return
                slots.hand_back(self.task_id, self.wake)
            self._end_pass()
            await self._rest(None)

    async def _start(self) -> None:
        around, task = self._around, self._task
        receipt, prompt = await run_sync(lambda: (task.receipt, task.prompt()))
        worker = await run_sync(worker_for, receipt, around.settings, around.archive.home)
        session_id = await run_sync(around.host.prepare, receipt, worker)
        await run_sync(around.furnish, receipt)
        await around.tracker.commit(self.task_id, Move.PREPARE)
        await run_sync(task.note, Notes(started_at=ids.now()))
        await around.tracker.commit(self.task_id, Move.START)
        spool_bytes = around.settings.spool_bytes
        await run_sync(around.host.start, receipt, prompt, worker, spool_bytes, session_id)

    async def _await_consent(self) -> None:
        """A critical task asks as a worker would. No answer in time is a refusal."""
        around = self._around
        asking = await run_sync(consent_request, self._task)
        await around.tracker.notify(asking, Status.QUEUED)
        while around.archive.row(self.task_id).held and not self.cancel_requested:
            if asking.has_expired():
                self.cancel_requested = True
                break
            around.tracker.show_approvals(self.task_id, [asking])
            self._end_pass()
            await self._rest(_CONSENT_POLL_SECONDS)
        around.tracker.show_approvals(self.task_id, [])

    async def _run_remotely(self, receipt: Receipt) -> Ending:
        """It stays queued, in Temporal, until a machine's claim moves it on. It takes no slot."""
        around = self._around

        def is_queued() -> bool:
            return around.archive.row(self.task_id).status is Status.QUEUED

        around.slots.release(self.task_id)  # it asked for one if its worker is now a local one
        around.slots.set_aside(self.task_id)
        row = around.archive.row(self.task_id)
        self.is_away = row.capture_error is Code.HOST_UNAVAILABLE  # since before a restart
        if self.cancel_requested and is_queued():
            return states.CANCELLED_IN_QUEUE
        async with around.remote.attending(receipt, self.wake):
            stranded = around.remote.stranded
            while is_queued() and not (self.cancel_requested or self.task_id in stranded):
                self._end_pass()
                await self._rest(None)
            if self.cancel_requested:  # once this is committed, no claim can come
                asked_at = around.archive.row(self.task_id).cancel_requested_at or ids.now()
                await around.tracker.commit(self.task_id, cancel_requested_at=asked_at)
            if is_queued():
                around.remote.stop(self.task_id)
                return states.CANCELLED_IN_QUEUE if self.cancel_requested else STRANDED
            around.slots.release(self.task_id)
            return await self._follow(around.remote)

    async def _note_absence(self, *, is_away: bool) -> None:
        """A lost machine leaves the task unknown but unsealed, so that its spool can settle it."""
        tracker, self.is_away = self._around.tracker, is_away
        if is_away:
            halted = {"capture": CaptureState.HALTED, "capture_error": Code.HOST_UNAVAILABLE}
            await tracker.commit(self.task_id, Move.LOSE, **halted)
        else:
            await tracker.commit(self.task_id, capture=CaptureState.OPEN, capture_error=None)
            self._halted = False

    async def _follow(self, host: FollowedRun) -> Ending:
        """Capture events for as long as the runner lives."""
        around, task = self._around, self._task
        attached = stop_sent = False
        stuck_at, busy_at = math.inf, anyio.current_time()
        while (evidence := host.probe(self.task_id)).alive:
            now = anyio.current_time()
            if host is around.host:
                around.slots.occupy(self.task_id)
            if evidence.claimed if self.is_away else evidence.is_away:
                await self._note_absence(is_away=evidence.is_away)
                attached = False
            if self.cancel_requested and not stop_sent:
                host.stop(self.task_id)
                stop_sent, busy_at, stuck_at = True, now, min(stuck_at, now + STUCK_SECONDS)
            if evidence.claimed and not attached:
                if around.archive.row(self.task_id).status is not Status.RUNNING:
                    await around.tracker.commit(self.task_id, Move.ATTACH)
                limit = host.time_limit(self.task_id)
                attached, stuck_at = True, min(stuck_at, now + limit + STUCK_SECONDS)
            asked = around.tracker.approvals(self.task_id)
            if not stop_sent and any(not each.has_expired() for each in asked):
                # Waiting for a person spends no deadline, so all of it may still be left.
                stuck_at = now + host.time_limit(self.task_id) + STUCK_SECONDS
            if now > stuck_at:
                await run_sync(host.kill_leftovers, self.task_id)
            # A halt before the runner is heard of would pass for the end of an unknown task.
            may_capture = (attached or self.is_away) and not self._halted
            self.is_behind = self.is_capturing = may_capture and await self._capture(task)
            await self._show_approvals()
            self._end_pass()
            if self.is_behind:
                busy_at = now
            elif host is around.remote:  # an upload wakes us
                await self._rest(_LONGEST_POLL_SECONDS)
            else:  # the longer a worker has been quiet, the less often it is looked at
                pause = _SHORTEST_POLL_SECONDS + (now - busy_at) / 20
                await self._rest(min(pause, _LONGEST_POLL_SECONDS))
        await self._stand_still_if_moved()
        around.tracker.show_approvals(self.task_id, [])
        if evidence.ending is None:
            await run_sync(host.kill_leftovers, self.task_id)
        evidence = msgspec.structs.replace(evidence, claimed=evidence.claimed or attached)
        return states.ending_from(evidence)

    async def _show_approvals(self) -> None:
        tracker = self._around.tracker
        known = tracker.approvals(self.task_id)
        is_moot = self.cancel_requested or self.is_away
        found = [] if is_moot else self._around.host.approvals(self.task_id, known)
        tracker.show_approvals(self.task_id, found)
        for approval in found:
            if approval not in known:
                await tracker.notify(approval, Status.RUNNING)

    async def _capture(self, task: TaskArchive) -> bool:
        try:
            return await collect_page(task, self._around.host)
        except (TaskError, OSError) as error:
            await self._stand_still_if_moved()
            log.exception("the capture of %s is halted", self.task_id)
            await self._around.tracker.commit(
                self.task_id, capture=CaptureState.HALTED, capture_error=_code(error)
            )
            self._halted = True
            return False

    async def _conclude(self, ending: Ending) -> None:
        await self._stand_still_if_moved()
        around, task = self._around, self._task
        self.is_capturing = True
        try:
            missing = await collect_rest(task, around.host, ending, around.archive.home.path)
        except (TaskError, OSError, sqlite3.OperationalError) as error:
            await self._stand_still_if_moved()
            log.exception("the capture of %s is halted", self.task_id)
            capture, missing = CaptureState.HALTED, _code(error)
        else:
            capture = CaptureState.INCOMPLETE if missing else CaptureState.COMPLETE
            keeps_session = around.settings.resume_days > 0
            # What cannot be removed now stays counted, and is tried again when it expires.
            with jobs.attempt(f"removing the run folder of {self.task_id}"):
                await run_sync(
                    around.host.release if keeps_session else around.host.discard, self.task_id
                )
        await run_sync(task.record)
        await around.tracker.commit(
            self.task_id,
            states.ENDING_MOVES[ending.status],
            stop_reason=ending.stop_reason,
            error_code=ending.error_code,
            capture=capture,
            capture_error=missing,
            run_bytes=await run_sync(around.host.stored_bytes, self.task_id),
        )

    async def _stand_still_if_moved(self) -> None:
        """Files missing from a renamed home prove nothing. The daemon there takes the task on."""
        if self._around.archive.home.has_moved():
            self._around.slots.pause()
            self._around.slots.release(self.task_id)
            await anyio.sleep_forever()

    def _end_pass(self) -> None:
        self._next_pass.set()
        self._next_pass = anyio.Event()

    async def _rest(self, seconds: float | None) -> None:
        with anyio.move_on_after(seconds):
            await self._wake.wait()
        self._wake = anyio.Event()


def _code(error: Exception) -> Code:
    return error.code if isinstance(error, TaskError) else Code.STORAGE
