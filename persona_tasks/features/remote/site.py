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
from importlib.util import find_spec
from itertools import chain, repeat

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from persona_tasks.archive.pack.layout import Claimed, Notes
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending, Reach, Receipt
from persona_tasks.contract.replies import Whereabouts
from persona_tasks.contract.terms import Status, StopReason
from persona_tasks.features.remote import agents, claims
from persona_tasks.features.remote.cluster import CHECK_SECONDS, ClusterWatch
from persona_tasks.features.remote.contract import Part
from persona_tasks.features.remote.files import FileRequests, place_of
from persona_tasks.features.remote.patches import PatchRequests
from persona_tasks.features.remote.settings import temporal_of
from persona_tasks.runner.control import RunState
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches.applying import Application
from persona_tasks.settings import Settings
from persona_tasks.system import jobs
from persona_tasks.system.jobs import Job
from persona_tasks.tasks import patches
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.states import CANCELLED_IN_QUEUE, is_given_up, not_started
from persona_tasks.tasks.supervisor import Supervisor

log = logging.getLogger(__name__)

_AGAIN_SECONDS = (0.5, 1, 2, 5, 10)
_DEFAULT_TIMEOUT_SECONDS = 3600
_PAUSE_SECONDS = 0.4  # an upload wakes the supervisor sooner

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
    def __init__(
        self, settings: Settings, archive: Archive, scheduler: Scheduler, tasks: TaskGroup
    ) -> None:
        self.cluster = ClusterWatch(temporal_of(settings), archive.home)
        self.files = FileRequests(settings, archive)
        self.patches = PatchRequests()
        self.job = Job("watching machines", self._check, CHECK_SECONDS)
        self.watched: dict[str, Watched] = {}
        self.stranded: set[str] = set()  # follow-ups that may no longer be claimed
        self.claiming = anyio.Lock()
        self.is_closed = False
        self._settings = settings
        self._lost_seconds = temporal_of(settings).lost_seconds
        self._archive = archive
        self._mirror, self._tracker = scheduler.runners, scheduler.tracker
        self._slots, self._holds = scheduler.slots, scheduler.holds
        self._tasks = tasks

    def problem(self, worker: str) -> str | None:
        return self.cluster.queue_problem(str(self._settings.queue_of(worker)))

    def is_agent(self, worker: str) -> bool:
        return self._archive.catalogue.read(agents.is_agent, worker)

    def reach(self, worker: str) -> Reach | None:
        return self._archive.catalogue.read(agents.reach, worker)

    def models(self, worker: str) -> tuple[str, ...]:
        return self._archive.catalogue.read(agents.models, worker)

    def check(self, receipt: Receipt) -> None:
        if find_spec("temporalio") is None:
            raise TaskError(
                Code.HOST_UNAVAILABLE, "That worker needs persona-tasks with its `temporal` extra."
            )

    async def run(self, supervisor: Supervisor, notes: Notes, *, is_fresh: bool) -> Ending:
        """It stays queued, in Temporal, until a machine's claim moves it on. It takes no slot."""
        if notes.ending and not is_given_up(notes.ending):
            return notes.ending
        assert notes.receipt
        task_id, tracker = supervisor.task_id, self._tracker

        async def is_queued() -> bool:
            return (await tracker.row(task_id)).status is Status.QUEUED

        self._slots.release(task_id)  # it asked for one if its worker is now a local one
        self._slots.set_aside(task_id)
        row = await tracker.row(task_id)
        supervisor.is_away = row.capture_error is Code.HOST_UNAVAILABLE  # since before a restart
        if supervisor.cancel_requested and row.status is Status.QUEUED:
            return CANCELLED_IN_QUEUE
        async with self._attending(notes.receipt, supervisor.wake):
            while await is_queued() and not (
                supervisor.cancel_requested or task_id in self.stranded
            ):
                await supervisor.pause()
            if is_cancelled := supervisor.cancel_requested:  # once committed, no claim can come
                asked_at = (await tracker.row(task_id)).cancel_requested_at or ids.now()
                await tracker.commit(task_id, cancel_requested_at=asked_at)
            if await is_queued():
                self.stop(task_id)
                return CANCELLED_IN_QUEUE if is_cancelled else STRANDED
            self._slots.release(task_id)
            return await supervisor.follow(self)

    def workspace(self, receipt: Receipt) -> str:
        """A scratch folder is named within its machine's home, which the daemon does not know."""
        place = place_of(self._archive, receipt)
        return place.workspace or f"machine/scratch/{place.scratch_task_id}"

    async def snapshot(self, receipt: Receipt, path: str) -> int:
        return await self.files.snapshot(receipt, path)

    async def apply(self, application: Application) -> None:
        if (claimed := await self._claim(application.task_id)) is None:
            raise TaskError(
                Code.HOST_UNAVAILABLE, "The daemon no longer knows that task's machine."
            )
        await self.patches.ask(claimed, application)
        await run_sync(patches.note_applied, self._archive, application.task_id)

    async def remove_copy(self, task_id: str) -> None:
        """On a machine that is away, it stays until it expires."""
        if (claimed := await self._claim(task_id)) and self.cluster.is_present(claimed.machine_id):
            await self.patches.ask(claimed, None)

    async def probe(self, task_id: str) -> RunState:
        watched = self.watched[task_id]
        claim = await self._claim(task_id)
        reason = await run_sync(self._why_give_up, watched) if self._is_silent(watched) else None
        # Nothing below awaits, so no call of its machine comes between.
        ending = self._mirror.probe(task_id).ending
        # After a restore there may be no claim, or a machine that has delivered and says no more.
        if ending or claim is None or self._calls_without(claim, watched):
            return RunState(is_intact=False, alive=False, claimed=bool(ending), ending=ending)
        is_away = self._is_silent(watched) and not watched.has_heartbeat
        if is_away and not watched.uploading.locked() and reason:
            return RunState(is_intact=False, alive=False, claimed=True, ending=_giving_up(reason))
        return RunState(True, True, watched.heard_at is not None and not is_away, None, is_away)

    def stop(self, task_id: str) -> None:
        """Through Temporal. The machine's next sync says the same, in case that is down."""
        self._tasks.start_soon(self._cancel, task_id)

    def time_limit(self, task_id: str) -> float:
        return math.inf  # its own machine deals with a runner that is stuck

    def pause_seconds(self, quiet_seconds: float) -> float:
        return _PAUSE_SECONDS

    def kill_leftovers(self, task_id: str) -> None:
        pass

    @contextlib.asynccontextmanager
    async def _attending(self, receipt: Receipt, wake: Callable[[], None]) -> AsyncIterator[None]:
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

    def hear(self, task_id: str) -> None:
        if watched := self.watched.get(task_id):
            watched.heard_at, watched.has_heartbeat = time.monotonic(), True

    def whereabouts(self, receipt: Receipt, status: Status) -> Whereabouts:
        read, queue, problem = self._archive.catalogue.read, str(receipt.queue), None
        own = read(claims.find, receipt.task_id)
        needed = own or read(claims.find, receipt.earlier_task_id or "")
        # A card may be asked for before the task's supervisor has come to watch it.
        is_offered = status is Status.QUEUED and not self._archive.row(receipt.task_id).held
        is_open = is_offered or receipt.task_id in self.watched
        if is_open and not self._mirror.probe(receipt.task_id).ending:
            if needed and not self.cluster.is_present(needed.machine_id):
                problem = f"The daemon does not hear from {needed.machine_name}."
            elif status is Status.QUEUED:
                problem = self.cluster.queue_problem(queue)
        return Whereabouts(queue, own.machine_name if own else None, problem)

    def folder(self, task_id: str) -> RunFolder:
        return RunFolder(self._archive.home.runs / task_id)

    async def _check(self) -> None:
        """A machine that the daemon cannot hear is lost only once Temporal cannot either."""
        if self.watched or self.cluster.outage:
            await self.cluster.check_temporal()
        for task_id, watched in list(self.watched.items()):
            if not watched.offering.cancel_called:
                await self._strand_if_overdue(watched)
            elif watched.has_heartbeat and self._is_silent(watched):
                watched.has_heartbeat = await self._has_heartbeat(task_id)

    def _is_silent(self, watched: Watched) -> bool:
        return watched.silent_seconds > self._lost_seconds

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
        needed = await self._claim(receipt.earlier_task_id)
        if needed is None:
            return
        heard = self.cluster.heard.get(needed.machine_id)
        away_seconds = time.monotonic() - max(watched.since, heard[1] if heard else -math.inf)
        patience = allowed_seconds(receipt, self._settings)
        if away_seconds > max(patience, self._lost_seconds):
            async with self.claiming:
                self.stranded.add(receipt.task_id)
            watched.wake()

    def _calls_without(self, claim: Claimed, watched: Watched) -> bool:
        """Whether its machine has called long after the last word of the task, and left it out."""
        if (heard := self.cluster.heard.get(claim.machine_id)) is None:
            return False
        sync, at = heard
        is_later = at - (watched.heard_at or watched.since) > self._lost_seconds
        return is_later and claim.task_id not in sync.runs

    async def _has_heartbeat(self, task_id: str) -> bool:
        if self.cluster.outage:
            return False
        try:
            return await (await self.cluster.temporal()).has_heartbeat(task_id)
        except ConnectionError as error:
            log.warning("Temporal cannot say whether %s is alive (%s)", task_id, error)
            return False

    async def _keep_offering(self, receipt: Receipt, watched: Watched) -> None:
        """A workflow that closed without a claim started nothing, so another is safe."""
        task_id, pauses = receipt.task_id, chain(_AGAIN_SECONDS, repeat(_AGAIN_SECONDS[-1]))
        with watched.offering:
            while True:
                with jobs.attempt(f"offering {task_id}"):
                    if (await self._tracker.row(task_id)).status is not Status.QUEUED:
                        break
                    if not self._holds.of(receipt.worker):
                        await self._offer(receipt)
                await anyio.sleep(next(pauses))
        jobs.end(f"offering {task_id}")
        watched.offering.cancel()

    async def _offer(self, receipt: Receipt) -> None:
        queue = str(receipt.queue)
        if earlier := await self._claim(receipt.earlier_task_id):
            queue = own_queue(queue, earlier.machine_id)
        try:
            temporal = await self.cluster.temporal()
            await temporal.offer(receipt.task_id, queue)
            self.cluster.outage = None
            await temporal.until_closed(receipt.task_id)
        except ConnectionError as error:
            self.cluster.outage = str(error)

    async def _cancel(self, task_id: str) -> None:
        try:
            await (await self.cluster.temporal()).cancel(task_id)
        except ConnectionError as error:
            log.warning("Temporal did not take the cancel of %s (%s)", task_id, error)
        except Exception:
            log.exception("cannot cancel %s through Temporal", task_id)

    async def _claim(self, task_id: str | None) -> Claimed | None:
        return await run_sync(self._archive.catalogue.read, claims.find, task_id or "")
