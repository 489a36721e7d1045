"""Adds up a task's tokens and their cost, from whichever source tells the most."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from persona_tasks.capture.formats.steps import Step
from persona_tasks.contract.records import TokenUsage, Usage
from persona_tasks.contract.terms import CostSource
from persona_tasks.system.prices import price_of

_DECIMALS = 8


class ModelCall(Struct, frozen=True):
    model: str | None  # None: the task's
    usage: TokenUsage
    cost_usd: float | None = None  # the agent's own figure
    is_sum: bool = False  # of several calls

    @property
    def tokens(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens


class Reading(NamedTuple):
    total: Usage | None = None
    by_model: dict[str, Usage] = {}
    known_cost_usd: float = 0  # of the calls that have a price, even if others have none


class Meter:
    """Over its protocol an agent tells late and leaves out subagents. Its logs lack side calls."""

    def __init__(self) -> None:
        self.model: str | None = None  # the one that it mainly uses
        self.own_totals: Sequence[ModelCall] = ()  # the agent's own account of the task so far
        self.logged: dict[str, ModelCall] = {}  # from its logs, by each call's id
        self.own_cost_usd: float | None = None  # of the task so far, whatever the calls were
        self._told: dict[object, ModelCall] = {}  # from its events

    def add(self, step: Step) -> None:
        """Of a message's repeated counts, the largest is the whole."""
        assert step.usage
        call = ModelCall(step.name or None, step.usage, step.cost_usd, step.is_sum)
        if step.retells:
            self._told = {key: each for key, each in self._told.items() if not isinstance(key, str)}
        key = step.key or object()
        if key not in self._told or call.tokens > self._told[key].tokens:
            self._told[key] = call
        self.model = self.model or call.model

    def distrust_events(self) -> None:
        self._told = {}

    def read(self) -> Reading:
        """It blocks, and may run in a thread while more is added."""
        sources = (self.own_totals, list(self.logged.values()), list(self._told.values()))
        calls = max(sources, key=lambda source: sum(call.tokens for call in source))
        own_cost = None if any(call.cost_usd for call in calls) else self.own_cost_usd
        if own_cost:
            total = _total(calls, round(own_cost, _DECIMALS), CostSource.AGENT)
            return Reading(total, {}, own_cost)
        by_model: dict[str, list[ModelCall]] = defaultdict(list)
        for call in calls:
            by_model[call.model or self.model or ""].append(call)
        parts = {model: _priced(model, group) for model, group in by_model.items()}
        if not parts:
            return Reading()
        known = round(sum(part.cost_usd or 0 for part in parts.values()), _DECIMALS)
        sources_used = {part.cost_source for part in parts.values()}
        if None in sources_used:
            return Reading(_total(calls), parts, known)
        source = CostSource.AGENT if sources_used == {CostSource.AGENT} else CostSource.PRICE_TABLE
        return Reading(_total(calls, known, source), parts, known)


def _priced(model: str, calls: Sequence[ModelCall]) -> Usage:
    """An agent gives 0 for a model whose price it does not know."""
    own = [call.cost_usd for call in calls if call.cost_usd]
    rest = [call for call in calls if call.tokens and not call.cost_usd]
    listed = [price_of(model, call.usage, is_sum=call.is_sum) if model else None for call in rest]
    if None in listed or not (own or listed):
        return _total(calls)
    cost = round(sum(own) + sum(filter(None, listed)), _DECIMALS)
    return _total(calls, cost, CostSource.PRICE_TABLE if rest else CostSource.AGENT)


def _total(
    calls: Iterable[ModelCall], cost_usd: float | None = None, source: CostSource | None = None
) -> Usage:
    if not (counts := [call.usage for call in calls]):
        return Usage(cost_usd=cost_usd, cost_source=source)
    return Usage(
        sum(each.input_tokens for each in counts),
        sum(each.output_tokens for each in counts),
        sum(each.cached_input_tokens for each in counts),
        sum(each.cache_write_tokens for each in counts),
        cost_usd,
        source,
    )
