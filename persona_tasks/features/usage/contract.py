"""The shapes of a usage report."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from persona_tasks.contract.terms import Origin
from persona_tasks.contract.wire import Request, Shape

Grouping = Literal["day", "worker", "model", "project"]
GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)


class GetUsage(Request, frozen=True):
    days: Annotated[int, Meta(ge=1, le=3660)] = 30  # today, and so many less one before it
    origin: Origin | None = None


class Spending(Shape, frozen=True, kw_only=True, omit_defaults=True):
    """A figure that none of its tasks gave is absent."""

    name: str | None  # None: unknown, forgotten, or a scratch folder
    tasks: int
    tasks_without_cost: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None


class UsageReport(Shape, frozen=True):
    first_day: str
    total: Spending
    by_day: list[Spending]  # the days on which a task ended, oldest first
    by_worker: list[Spending]  # these three have the dearest first
    by_model: list[Spending]
    by_project: list[Spending]
    today_cost_usd: float  # with the tasks that still run
    daily_cost_usd: float | None
