"""The daemon's side of running work on another machine.

That machine sends its run's files into the same folder that a local runner would fill, so
capture, approvals and cleanup need not know the difference.
"""

import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from importlib import import_module
from itertools import chain, repeat
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.layout import Claimed
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending, Receipt
from persona_tasks.contract.terms import Status, StopReason
from persona_tasks.features.remote import claims
from persona_tasks.features.remote.contract import MachineInfo, Part, Sync, Whereabouts
from persona_tasks.runner.control import Runners, RunState
from persona_tasks.runner.folder import RunFolder
from persona_tasks.settings import Settings
from persona_tasks.system import jobs
from persona_tasks.tasks.states import not_started

if TYPE_CHECKING:
    from persona_tasks.features.remote.temporal import TemporalClient

log = logging.getLogger(__name__)

_PRESENT_SECONDS = 5
_CHECK_SECONDS = 3
_ERASE_SECONDS = 8  # longer than a machine takes to end a runner by force
_AGAIN_SECONDS = (0.5, 1, 2, 5, 10)
_DEFAULT_TIMEOUT_SECONDS = 3600

STRANDED = not_started(
    Code.NOT_STARTED,
    "The machine that has the earlier task's session did not return in time, so no worker was "
    "started. It is safe to delegate again.",
)


def own_queue(queue: str, machine_id: str) -> str:
    """For follow-ups, which need the session and the workspace that one machine has."""
    return f"{queue}@{machine_id}"


def allowed_seconds(receipt: Receipt, settings: Settings) -> float:
    entry = settings.workers.get(receipt.worker)
    limits = (receipt.timeout_seconds, entry.timeout_seconds if entry else None)
    return min(filter(None, limits), default=_DEFAULT_TIMEOUT_SECONDS)


def is_given_up(ending: Ending | TaskRow) -> bool:
    """Whether the task ended without word from its machine, which may still bring the truth."""
    return ending.status is Status.UNKNOWN and ending.error_code is Code.HOST_UNAVAILABLE


def _giving_up(reason: StopReason) -> Ending:
    when = "at its deadline" if reason is StopReason.TIMEOUT else "when it was cancelled"
    message = (
        f"Its machine was away {when}, so some or all of the work may have been done. "
        "Check before you delegate again."
    )
    return Ending(Status.UNKNOWN, reason, Code.HOST_UNAVAILABLE, message)


@dataclass
class Watched:
    """A remote task that has a supervisor."""

    receipt: Receipt
    wake: Callable[[], None]
    since: float = field(default_factory=time.monotonic)
    heard_at: float | None = None
    has_heartbeat: bool = True  # Temporal still hears of it, as far as we know
    offering: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    cursors: dict[Part, int] | None = None  # how much of each part the daemon has
    uploading: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - (self.heard_at or self.since)


class RemoteSite:
    def __init__(self, settings: Settings, archive: Archive, tasks: TaskGroup) -> None:
        self.watched: dict[str, Watched] = {}
        self.turned_away: str | None = None  # why the last machine that was refused was
        self.stranded: set[str] = set()  # follow-ups that may no longer be claimed
        self.claiming = anyio.Lock()
        self.is_closed = False
        self._settings = settings
        self._archive = archive
        self._mirror = Runners(archive.home)
        self._tasks = tasks
        self._machines: dict[str, tuple[Sync, float]] = {}
        self._dispatcher: TemporalClient | None = None
        self._outage: str | None = None
        self._checked_at = -math.inf

    def probe(self, task_id: str) -> RunState:
        watched, ending = self.watched[task_id], self._mirror.probe(task_id).ending
        claim = self._archive.catalogue.read(claims.find, task_id)
        # After a restore there may be no claim, or a machine that has delivered and says no more.
        if ending or claim is None or self._calls_without(claim, watched):
            return RunState(is_intact=False, alive=False, claimed=bool(ending), ending=ending)
        is_away = self._is_silent(watched) and not watched.has_heartbeat
        if is_away and not watched.uploading.locked() and (reason := self._why_give_up(watched)):
            return RunState(is_intact=False, alive=False, claimed=True, ending=_giving_up(reason))
        return RunState(True, True, watched.heard_at is not None and not is_away, None, is_away)

    def stop(self, task_id: str) -> None:
        """Through Temporal. The machine's next sync says the same, in case that is down."""
        self._tasks.start_soon(self._cancel, task_id)

    def time_limit(self, task_id: str) -> float:
        return math.inf  # its own machine deals with a runner that is stuck

    def kill_leftovers(self, task_id: str) -> None:
        pass

    @contextlib.asynccontextmanager
    async def attending(self, receipt: Receipt, wake: Callable[[], None]) -> AsyncIterator[None]:
        """Offer the task until a machine claims it, and keep track of what is heard of it."""
        watched = self.watched[receipt.task_id] = Watched(receipt, wake)
        self._tasks.start_soon(self._keep_offering, receipt, watched)
        try:
            yield
        finally:
            watched.offering.cancel()
            del self.watched[receipt.task_id]
            if receipt.task_id in self._archive.tombstones:
                self.stop(receipt.task_id)

    async def close(self) -> None:
        """No task is claimed after this."""
        async with self.claiming:
            self.is_closed = True

    async def until_erased(self, task_ids: list[str]) -> None:
        """Give the machines that are present a moment to confirm a forget."""
        with anyio.move_on_after(_ERASE_SECONDS):
            for task_id in task_ids:
                while self._is_held_by_one_present(task_id):
                    await anyio.sleep(0.1)

    def hear(self, task_id: str) -> None:
        if watched := self.watched.get(task_id):
            watched.heard_at, watched.has_heartbeat = time.monotonic(), True

    def hear_machine(self, machine_id: str, sync: Sync) -> None:
        self._machines[machine_id] = (sync, time.monotonic())

    def is_present(self, machine_id: str) -> bool:
        heard = self._machines.get(machine_id)
        return heard is not None and time.monotonic() - heard[1] < _PRESENT_SECONDS

    def machines(self) -> list[MachineInfo]:
        return [
            MachineInfo(
                sync.name,
                sync.queues,
                len(sync.runs),
                ids.now() - int(1000 * (time.monotonic() - at)),
                self.is_present(machine_id),
            )
            for machine_id, (sync, at) in list(self._machines.items())
        ]

    def queue_problem(self, queue: str) -> str | None:
        if self._outage:
            return f"Temporal at {self._settings.temporal.address} is unreachable ({self._outage})."
        if not any(each.is_present and queue in each.queues for each in self.machines()):
            cause = self.turned_away or "Run `persona-tasks worker` on one, or read its log."
            return f"No machine serves the queue {queue}. {cause}"
        return None

    def whereabouts(self, receipt: Receipt, status: Status) -> Whereabouts:
        read, queue, problem = self._archive.catalogue.read, str(receipt.queue), None
        own = read(claims.find, receipt.task_id)
        needed = own or read(claims.find, receipt.parent_task_id or "")
        if receipt.task_id in self.watched and not self._mirror.probe(receipt.task_id).ending:
            if needed and not self.is_present(needed.machine_id):
                problem = f"The daemon does not hear from {needed.machine_name}."
            elif status is Status.QUEUED:
                problem = self.queue_problem(queue)
        return Whereabouts(queue, own.machine_name if own else None, problem)

    def folder(self, task_id: str) -> RunFolder:
        return RunFolder(self._archive.home.runs / task_id)

    async def check_temporal(self) -> None:
        """A recent answer stands, so that pages which refresh do not each wait for one."""
        if time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at = time.monotonic()
        try:
            temporal = await self._temporal()
            with anyio.fail_after(_CHECK_SECONDS):
                await temporal.check()
        except (ConnectionError, TimeoutError) as error:
            self._outage = str(error) or "no answer"
        else:
            self._outage = None

    async def keep_checking(self) -> None:
        while True:
            with jobs.attempt("watching machines"):
                await self._check()
            await anyio.sleep(_CHECK_SECONDS)

    async def _check(self) -> None:
        """A machine that the daemon cannot hear is lost only once Temporal cannot either."""
        if self.watched or self._outage:
            await self.check_temporal()
        for task_id, watched in list(self.watched.items()):
            if not watched.offering.cancel_called:
                await self._strand_if_overdue(watched)
            elif watched.has_heartbeat and self._is_silent(watched):
                watched.has_heartbeat = await self._has_heartbeat(task_id)

    def _is_silent(self, watched: Watched) -> bool:
        return watched.silent_seconds > self._settings.temporal.lost_seconds

    def _why_give_up(self, watched: Watched) -> StopReason | None:
        receipt = watched.receipt
        if self._archive.row(receipt.task_id).cancel_requested_at:
            return StopReason.CANCELLED
        started_at = self._archive.task(receipt.task_id).pack.notes.started_at or receipt.created_at
        deadline = started_at + 1000 * allowed_seconds(receipt, self._settings)
        return StopReason.TIMEOUT if ids.now() > deadline else None

    async def _strand_if_overdue(self, watched: Watched) -> None:
        """Only one machine can run a follow-up. It may be away for as long as the task may run."""
        receipt = watched.receipt
        needed = self._archive.catalogue.read(claims.find, receipt.parent_task_id or "")
        if needed is None:
            return
        heard = self._machines.get(needed.machine_id)
        away_seconds = time.monotonic() - max(watched.since, heard[1] if heard else -math.inf)
        patience = allowed_seconds(receipt, self._settings)
        if away_seconds > max(patience, self._settings.temporal.lost_seconds):
            async with self.claiming:
                self.stranded.add(receipt.task_id)
            watched.wake()

    def _is_held_by_one_present(self, task_id: str) -> bool:
        claim = self._archive.catalogue.read(claims.find, task_id)
        return claim is not None and self.is_present(claim.machine_id)

    def _calls_without(self, claim: Claimed, watched: Watched) -> bool:
        """Whether its machine has called long after the last word of the task, and left it out."""
        if (heard := self._machines.get(claim.machine_id)) is None:
            return False
        sync, at = heard
        is_later = at - (watched.heard_at or watched.since) > self._settings.temporal.lost_seconds
        return is_later and claim.task_id not in sync.runs

    async def _has_heartbeat(self, task_id: str) -> bool:
        try:
            return self._outage is None and await (await self._temporal()).has_heartbeat(task_id)
        except ConnectionError as error:
            log.warning("Temporal cannot say whether %s is alive (%s)", task_id, error)
            return False

    async def _keep_offering(self, receipt: Receipt, watched: Watched) -> None:
        """A workflow that closed without a claim started nothing, so another is safe."""
        task_id, pauses = receipt.task_id, chain(_AGAIN_SECONDS, repeat(_AGAIN_SECONDS[-1]))
        with watched.offering:
            while True:
                with jobs.attempt(f"offering {task_id}"):
                    if self._archive.row(task_id).status is not Status.QUEUED:
                        break
                    await self._offer(receipt)
                await anyio.sleep(next(pauses))
        jobs.end(f"offering {task_id}")
        watched.offering.cancel()

    async def _offer(self, receipt: Receipt) -> None:
        queue = str(receipt.queue)
        if earlier := self._archive.catalogue.read(claims.find, receipt.parent_task_id or ""):
            queue = own_queue(queue, earlier.machine_id)
        try:
            temporal = await self._temporal()
            await temporal.offer(receipt.task_id, queue)
            self._outage = None
            await temporal.until_closed(receipt.task_id)
        except ConnectionError as error:
            self._outage = str(error)

    async def _cancel(self, task_id: str) -> None:
        try:
            await (await self._temporal()).cancel(task_id)
        except ConnectionError as error:
            log.warning("Temporal did not take the cancel of %s (%s)", task_id, error)
        except Exception:
            log.exception("cannot cancel %s through Temporal", task_id)

    async def _temporal(self) -> "TemporalClient":
        if self._dispatcher is None:
            try:  # in a thread, because the SDK is slow to load
                module = await run_sync(import_module, "persona_tasks.features.remote.temporal")
            except ImportError:
                raise ConnectionError("the `temporal` extra is not installed") from None
            self._dispatcher = self._dispatcher or module.TemporalClient(
                self._settings.temporal, self._archive.home, "daemon"
            )
        return self._dispatcher
