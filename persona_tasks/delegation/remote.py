"""The daemon's side of running work on another machine.

That machine sends its run's files into the same folder that a local runner would fill, so
capture, approvals and cleanup need not know the difference.
"""

import contextlib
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

from persona_tasks.archive import claims
from persona_tasks.archive.layout import Claimed
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.remote import MachineInfo, Part, Sync, Whereabouts
from persona_tasks.contract.terms import Status
from persona_tasks.hosts.folder import RunFolder
from persona_tasks.hosts.local import Evidence, LocalHost
from persona_tasks.settings import Settings

if TYPE_CHECKING:
    from persona_tasks.hosts.temporal import Dispatcher

_PRESENT_SECONDS = 5
_CHECK_SECONDS = 3
_ERASE_SECONDS = 8  # longer than a machine takes to end a runner by force
_AGAIN_SECONDS = (0.5, 1, 2, 5, 10)


def own_queue(queue: str, machine_id: str) -> str:
    """For follow-ups, which need the session and the workspace that one machine has."""
    return f"{queue}@{machine_id}"


@dataclass
class Watched:
    """A remote task that has a supervisor."""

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


class RemoteHost:
    def __init__(self, settings: Settings, archive: Archive, tasks: TaskGroup) -> None:
        self.watched: dict[str, Watched] = {}
        self.turned_away: str | None = None  # why the last machine that was refused was
        self.claiming = anyio.Lock()
        self.is_closed = False
        self._settings = settings
        self._archive = archive
        self._mirror = LocalHost(archive.home)
        self._tasks = tasks
        self._machines: dict[str, tuple[Sync, float]] = {}
        self._dispatcher: Dispatcher | None = None
        self._outage: str | None = None
        self._checked_at = -math.inf

    def probe(self, task_id: str) -> Evidence:
        watched, ending = self.watched[task_id], self._mirror.probe(task_id).ending
        claim = self._archive.catalogue.read(claims.find, task_id)
        # After a restore there may be no claim, or a machine that has delivered and says no more.
        if ending or claim is None or self._calls_without(claim, watched):
            return Evidence(is_intact=False, alive=False, claimed=bool(ending), ending=ending)
        is_silent = watched.silent_seconds > self._settings.temporal.lost_seconds
        is_away = is_silent and not watched.has_heartbeat
        return Evidence(True, True, watched.heard_at is not None and not is_away, None, is_away)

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
        watched = self.watched[receipt.task_id] = Watched(wake)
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
        """A machine that the daemon cannot hear is lost only once Temporal cannot either."""
        while True:
            if self.watched or self._outage:
                await self.check_temporal()
            for task_id, watched in list(self.watched.items()):
                is_silent = watched.silent_seconds > self._settings.temporal.lost_seconds
                if is_silent and watched.has_heartbeat and watched.offering.cancel_called:
                    watched.has_heartbeat = await self._has_heartbeat(task_id)
            await anyio.sleep(_CHECK_SECONDS)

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
        with contextlib.suppress(ConnectionError):
            return self._outage is None and await (await self._temporal()).has_heartbeat(task_id)
        return False

    async def _keep_offering(self, receipt: Receipt, watched: Watched) -> None:
        """A workflow that closed without a claim started nothing, so another is safe."""
        task_id, queue = receipt.task_id, str(receipt.queue)
        if earlier := self._archive.catalogue.read(claims.find, receipt.parent_task_id or ""):
            queue = own_queue(queue, earlier.machine_id)
        pauses = chain(_AGAIN_SECONDS, repeat(_AGAIN_SECONDS[-1]))
        with watched.offering:
            while self._archive.row(task_id).status is Status.QUEUED:
                try:
                    temporal = await self._temporal()
                    await temporal.offer(task_id, queue)
                    self._outage = None
                    await temporal.until_closed(task_id)
                except ConnectionError as error:
                    self._outage = str(error)
                await anyio.sleep(next(pauses))
        watched.offering.cancel()

    async def _cancel(self, task_id: str) -> None:
        with contextlib.suppress(ConnectionError):
            await (await self._temporal()).cancel(task_id)

    async def _temporal(self) -> "Dispatcher":
        if self._dispatcher is None:
            try:  # in a thread, because the SDK is slow to load
                module = await run_sync(import_module, "persona_tasks.hosts.temporal")
            except ImportError:
                raise ConnectionError("the `temporal` extra is not installed") from None
            self._dispatcher = self._dispatcher or module.Dispatcher(
                self._settings.temporal, self._archive.home, "daemon"
            )
        return self._dispatcher
