"""What the daemon knows of Temporal and of the machines that call it."""

import math
import time
from importlib import import_module
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from persona_tasks.contract import ids
from persona_tasks.features.remote.contract import MachineInfo, Sync
from persona_tasks.features.remote.settings import Temporal
from persona_tasks.home import Home

if TYPE_CHECKING:
    from persona_tasks.features.remote.temporal import TemporalClient

CHECK_SECONDS = 3

_PRESENT_SECONDS = 5


class ClusterWatch:
    def __init__(self, settings: Temporal, home: Home) -> None:
        self.heard: dict[str, tuple[Sync, float]] = {}  # each machine's last call, and when
        self.turned_away: str | None = None  # why the last machine that was refused was
        self.outage: str | None = None  # why Temporal is unreachable
        self._settings = settings
        self._home = home
        self._client: TemporalClient | None = None
        self._checked_at = -math.inf

    def hear_machine(self, machine_id: str, sync: Sync) -> None:
        self.heard[machine_id] = (sync, time.monotonic())

    def is_present(self, machine_id: str) -> bool:
        heard = self.heard.get(machine_id)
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
            for machine_id, (sync, at) in list(self.heard.items())
        ]

    def queue_problem(self, queue: str) -> str | None:
        if self.outage:
            return f"Temporal at {self._settings.address} is unreachable ({self.outage})."
        if not any(each.is_present and queue in each.queues for each in self.machines()):
            cause = self.turned_away or "Run `persona-tasks worker` on one, or read its log."
            return f"No machine serves the queue {queue}. {cause}"
        return None

    async def check_temporal(self) -> None:
        """Ask whether Temporal is there. A recent answer stands, so that pages need not wait."""
        if time.monotonic() - self._checked_at < CHECK_SECONDS:
            return
        self._checked_at = time.monotonic()
        try:
            temporal = await self.temporal()
            with anyio.fail_after(CHECK_SECONDS):
                await temporal.check()
        except (ConnectionError, TimeoutError) as error:
            self.outage = str(error) or "no answer"
        else:
            self.outage = None

    async def temporal(self) -> "TemporalClient":
        if self._client is None:
            try:  # in a thread, because the SDK is slow to load
                module = await run_sync(import_module, "persona_tasks.features.remote.temporal")
            except ImportError:
                raise ConnectionError("the `temporal` extra is not installed") from None
            self._client = self._client or module.TemporalClient(
                self._settings, self._home, "daemon"
            )
        return self._client
