"""Takes one task from the queue to its final status.

It always starts from what is on disk, so a restart, a retry and a collect are the same as a
first run.
"""

import logging
import math
import sqlite3
from functools import partial
from itertools import chain, repeat

import anyio
import msgspec
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.task import TaskArchive
from persona_tasks.capture.collect import collect_page, collect_rest
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import CaptureState, Origin, Status
from persona_tasks.system import jobs
from persona_tasks.tasks import states
from persona_tasks.tasks.consent import consent_request
from persona_tasks.tasks.exchange import Exchange
from persona_tasks.tasks.sites import FollowedRun, Sites
from persona_tasks.tasks.states import Move
from persona_tasks.tasks.surroundings import Surroundings

log = logging.getLogger(__name__)

STUCK_SECONDS = 20  # far longer than a runner takes to stop its worker
_CONSENT_POLL_SECONDS = 5  # one long timer would stand still while the machine sleeps
_RETRY_SECONDS = (0.5, 1, 2, 5, 10)


class Supervisor:
    def __init__(self, row: TaskRow, around: Surroundings, sites: Sites) -> None:
        self.task_id, self.worker = row.task_id, row.worker
        self.cancel_requested = False
        self.is_behind = True
        self.is_capturing = False
        self.is_away = False
        self.done = anyio.Event()
        self.is_copied = anyio.Event()  # or will not be
        self.scope = anyio.CancelScope()
        self._around = around
        self._sites = sites
        self._job = f"supervising {row.task_id}"
        self._halted = False
        self._wake = anyio.Event()
        self._next_pass = anyio.Event()

    def wake(self) -> None:
        self._wake.set()

    async def pause(self, seconds: float | None = None) -> None:
        """Nothing is to be done until the next `wake`."""
        self._end_pass()
        await self._rest(seconds)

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
            is_forgotten = self.task_id in self._around.archive.tombstones
            await self._around.holds.note_gone(self.task_id, is_forgotten=is_forgotten)
        finally:
            jobs.end(self._job)
            self._around.slots.release(self.task_id)
            self._around.tracker.let_go(self.task_id)
            self.is_behind = False
            self._next_pass.set()
            self.is_copied.set()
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
        row = await self._around.tracker.row(self.task_id)
        self.cancel_requested |= row.cancel_requested_at is not None
        notes = await run_sync(self._notes)
        is_fresh = row.status is Status.QUEUED
        if is_fresh and (notes.started_at or notes.ending):
            # The pack knows more than the catalogue, which must be an older one.
            await self._around.tracker.commit(self.task_id, Move.LOSE)
            is_fresh = False
        if is_fresh and row.held and not self.cancel_requested:
            await self._await_consent()
        ending = await self._sites.of_task(notes.receipt).run(self, notes, is_fresh=is_fresh)
        await self._note_spending(row, ending, notes.ended_at or ids.now())
        self._around.slots.release(self.task_id)
        await self._conclude(ending)

    def _notes(self) -> Notes:
        try:
            return self._task.pack.notes
        except TaskError:  # the run can still be followed, and given its final status
            return Notes()

    async def _await_consent(self) -> None:
        """A critical task asks as a worker would. No answer in time is a refusal."""
        around = self._around
        asking = await run_sync(consent_request, self._task)
        await around.tracker.tell_of_attention(self.task_id, Status.QUEUED, asking.approval_id)
        while (await around.tracker.row(self.task_id)).held and not self.cancel_requested:
            if asking.has_expired():
                self.cancel_requested = True
                break
            around.tracker.show_approvals(self.task_id, [asking])
            await self.pause(_CONSENT_POLL_SECONDS)
        around.tracker.show_approvals(self.task_id, [])

    async def _note_absence(self, *, is_away: bool) -> None:
        """A lost machine leaves the task unknown but unsealed, so that its spool can settle it."""
        tracker, self.is_away = self._around.tracker, is_away
        if is_away:
            halted = {"capture": CaptureState.HALTED, "capture_error": Code.HOST_UNAVAILABLE}
            await tracker.commit(self.task_id, Move.LOSE, **halted)
        else:
            await tracker.commit(self.task_id, capture=CaptureState.OPEN, capture_error=None)
            self._halted = False

    async def follow(self, site: FollowedRun) -> Ending:
        """Capture events for as long as the runner lives."""
        around, task = self._around, self._task
        exchange = Exchange(await around.tracker.row(self.task_id), task, around)
        attached = stop_sent = False
        stuck_at, busy_at = math.inf, anyio.current_time()
        while (state := await site.probe(self.task_id)).alive:
            now = anyio.current_time()
            if state.claimed if self.is_away else state.is_away:
                await self._note_absence(is_away=state.is_away)
                attached = False
            if self.cancel_requested and not stop_sent:
                site.stop(self.task_id)
                stop_sent, busy_at, stuck_at = True, now, min(stuck_at, now + STUCK_SECONDS)
            if state.claimed and not attached:
                if (await around.tracker.row(self.task_id)).status is not Status.RUNNING:
                    await around.tracker.commit(self.task_id, Move.ATTACH)
                limit = site.time_limit(self.task_id)
                attached, stuck_at = True, min(stuck_at, now + limit + STUCK_SECONDS)
            asked = around.tracker.approvals(self.task_id)
            is_waiting = any(not each.has_expired() for each in asked)
            if not stop_sent and (
                is_waiting or around.tracker.activity(self.task_id).needs_more_time
            ):
                # Waiting for a person spends no deadline, so all of it may still be left.
                stuck_at = now + site.time_limit(self.task_id) + STUCK_SECONDS
            if now > stuck_at:
                await run_sync(site.kill_leftovers, self.task_id)
            # A halt before the runner is heard of would pass for the end of an unknown task.
            may_capture = (attached or self.is_away) and not self._halted
            self.is_behind = self.is_capturing = may_capture and await self._capture(task)
            await exchange.post_messages()
            await exchange.show(is_moot=self.cancel_requested or self.is_away)
            self._end_pass()
            if self.is_behind:
                busy_at = now
            else:
                await self._rest(site.pause_seconds(now - busy_at))
        await self._stand_still_if_moved()
        activity = await exchange.show(is_moot=True)
        if state.ending is None:
            await run_sync(site.kill_leftovers, self.task_id)
            moved = around.runners.probe(self.task_id).moved_aside
            state = msgspec.structs.replace(state, moved_aside=moved)
        state = msgspec.structs.replace(state, claimed=state.claimed or attached)
        return states.with_last_known(states.ending_from(state), activity)

    async def _note_spending(self, row: TaskRow, ending: Ending, at: int) -> None:
        """Before its slot is free, or the next task would start in spite of a limit."""
        holds, parts = self._around.holds, ending.usage_by_model.values() or [ending.usage]
        cost = sum(part.cost_usd or 0 for part in parts if part)
        if cost and row.origin is not Origin.REPLAY:
            holds.note_cost(self.task_id, at, cost)
        if ending.limit:
            await holds.note_limit(row.worker, at, ending.limit)

    async def _capture(self, task: TaskArchive) -> bool:
        try:
            return await collect_page(task, self._around.runners)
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
            home = around.archive.home
            secrets = partial(around.settings.secrets, home)
            missing = await collect_rest(task, around.runners, ending, home.path, secrets)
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
                    around.runners.release if keeps_session else around.runners.discard,
                    self.task_id,
                )
        await run_sync(task.record)
        await around.tracker.commit(
            self.task_id,
            states.ENDING_MOVES[ending.status],
            stop_reason=ending.stop_reason,
            error_code=ending.error_code,
            capture=capture,
            capture_error=missing,
            run_bytes=await run_sync(around.runners.stored_bytes, self.task_id),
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
