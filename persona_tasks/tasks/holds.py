"""Why queued tasks must wait although a slot is free: a provider's limit, or the day's cost."""

from datetime import datetime, time, timedelta
from typing import NamedTuple

import msgspec
from anyio.to_thread import run_sync
from msgspec import Struct

from persona_tasks.archive.catalogue import spending
from persona_tasks.archive.catalogue.database import Catalogue, get_property, set_property
from persona_tasks.archive.catalogue.rows import Selection
from persona_tasks.contract import ids
from persona_tasks.contract.records import ProviderLimit, Usage
from persona_tasks.contract.terms import LimitKind
from persona_tasks.settings import Settings
from persona_tasks.system import jobs
from persona_tasks.system.text import money
from persona_tasks.tasks.intake import REPLAY_WORKER

_PROPERTY = "provider_limits"
_WITHOUT_RESET_MS = {LimitKind.RATE: 60_000, LimitKind.USAGE: 1_800_000}


class _Limited(Struct, frozen=True):
    until: int
    limit: ProviderLimit


class Hold(NamedTuple):
    until: int
    message: str
    limit: ProviderLimit | None = None


def midnight(days_ahead: int = 0) -> int:
    """The start of a day, by the daemon's clock."""
    day = datetime.fromtimestamp(ids.now() / 1000).date() + timedelta(days_ahead)
    return int(datetime.combine(day, time()).timestamp() * 1000)


class Holds:
    def __init__(self, settings: Settings, catalogue: Catalogue) -> None:
        self._daily_cost_usd = settings.daily_cost_usd
        self._catalogue = catalogue
        self._limited: dict[str, _Limited] = {}  # by worker
        self._costs: dict[str, tuple[int, float]] = {}  # when each task last spent, and its total
        self._running: dict[str, Usage] = {}

    def load(self) -> None:
        """It blocks."""
        stored = self._catalogue.read(get_property, _PROPERTY) or "{}"
        self._limited = msgspec.json.decode(stored, type=dict[str, _Limited])
        for spent in self._catalogue.read(
            spending.since, midnight(), Selection(with_imports=False)
        ):
            _, earlier = self._costs.get(spent.task_id, (0, 0))
            self._costs[spent.task_id] = (spent.ended_at, earlier + (spent.cost_usd or 0))

    def cost_today(self) -> float:
        """With what the running tasks have cost so far."""
        start = midnight()
        return sum(cost for at, cost in list(self._costs.values()) if at >= start)

    def note_running(self, task_id: str, so_far: Usage) -> None:
        self._running[task_id] = so_far
        if so_far.cost_usd:
            self.note_cost(task_id, ids.now(), so_far.cost_usd)

    async def note_gone(self, task_id: str, *, is_forgotten: bool) -> None:
        """A task that is forgotten as it runs gets no ending, which would store its figures."""
        if (used := self._running.pop(task_id, None)) and is_forgotten:
            with jobs.attempt("storing a forgotten task's cost"):
                told = (task_id, ids.now(), used)
                await run_sync(self._catalogue.write, spending.note_unended, *told)

    def note_cost(self, task_id: str, at: int, cost_usd: float) -> None:
        if task_id not in self._costs:
            start = midnight()
            self._costs = {key: each for key, each in self._costs.items() if each[0] >= start}
        self._costs[task_id] = (at, cost_usd)

    async def note_limit(self, worker: str, at: int, limit: ProviderLimit) -> None:
        until = limit.resets_at or at + _WITHOUT_RESET_MS[limit.kind]
        if worker not in self._limited or self._limited[worker].until < until:
            self._limited[worker] = _Limited(until, limit)
            with jobs.attempt("storing a provider's limit"):
                await self._store()

    async def lift_limit(self, worker: str) -> None:
        if self._limited.pop(worker, None):
            await self._store()

    def of(self, worker: str) -> Hold | None:
        if (limited := self._limited.get(worker)) and limited.until > ids.now():
            message = (
                f"It waits until {datetime.fromtimestamp(limited.until / 1000):%Y-%m-%d %H:%M:%S}, "
                f"because its worker reached the provider's {limited.limit.kind} limit. "
                f"To try sooner, the owner can run: persona-tasks resume {worker}"
            )
            return Hold(limited.until, message, limited.limit)
        cap = self._daily_cost_usd
        if cap and worker != REPLAY_WORKER and (cost := self.cost_today()) >= cap:
            message = (
                f"It waits for the next day, because today's tasks have cost {money(cost)}, and "
                f"daily_cost_usd is {money(cap)}. The owner can raise that in config.toml."
            )
            return Hold(midnight(1), message)
        return None

    async def _store(self) -> None:
        stored = msgspec.json.encode(self._limited).decode()
        await run_sync(self._catalogue.write, set_property, _PROPERTY, stored)
