"""A session's model calls, packed small, and what they add up to."""

import math
import struct
from array import array
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from msgspec import Struct

from persona_tasks.archive.pack.layout import Share
from persona_tasks.capture.formats.steps import Step
from persona_tasks.contract.records import Usage
from persona_tasks.contract.terms import CostSource
from persona_tasks.system.prices import price_of
from persona_tasks.system.times import day_of

# Time, model, the four counts of tokens, the cost (NaN if unknown), and whether the agent gave it.
_ROW = struct.Struct("<qI4qd?")
_DECIMALS = 8


class Calls(Struct):
    keys: "array[int]"
    rows: bytearray
    models: list[str | None]


class Counted(NamedTuple):
    total: Usage | None
    model: str | None  # the one that wrote the most
    by_model: dict[str, Usage]
    shares: tuple[Share, ...]


class CallCollector:
    def __init__(self) -> None:
        self.calls = Calls(array("q"), bytearray(), [])
        self._places: dict[int, int] = {}
        self._models: dict[str | None, int] = {}

    def add(self, key: int, at: int, model: str | None, step: Step) -> None:
        """Of a message's repeated counts, the largest is the whole."""
        calls, used = self.calls, step.usage
        assert used
        tokens, place = used.input_tokens + used.output_tokens, self._places.get(key)
        if not tokens or (
            place is not None and tokens <= sum(_ROW.unpack_from(calls.rows, place)[2:4])
        ):
            return
        if place is None:
            place = self._places[key] = len(calls.rows)
            calls.keys.append(key)
        if model not in self._models:
            self._models[model] = len(calls.models)
            calls.models.append(model)
        # An agent gives 0 for a model whose price it does not know.
        cost = step.cost_usd or (price_of(model, used, is_sum=step.is_sum) if model else None)
        counts = (used.input_tokens, used.output_tokens)
        of_cache = (used.cached_input_tokens, used.cache_write_tokens)
        price = (math.nan if cost is None else cost, bool(step.cost_usd))
        row = _ROW.pack(at, self._models[model], *counts, *of_cache, *price)
        calls.rows[place : place + _ROW.size] = row


def add_up(calls: Calls, but: Container[int] = ()) -> Counted:
    sums: dict[tuple[str, int], _Sum] = defaultdict(_Sum)
    for key, (at, model, *figures) in zip(calls.keys, _ROW.iter_unpack(calls.rows), strict=True):
        if key not in but:
            sums[day_of(at), model].add(at, *figures)
    shares = [Share(each.at, calls.models[key[1]], each.usage()) for key, each in sums.items()]
    by_model = {
        model or "": _total(each.usage for each in shares if each.model == model)
        for model in dict.fromkeys(each.model for each in shares)
    }
    main = max(by_model, key=lambda model: by_model[model].output_tokens or 0, default=None)
    total = _total(by_model.values()) if shares else None
    return Counted(total, main or None, by_model if len(by_model) > 1 else {}, tuple(shares))


class _Sum:
    def __init__(self) -> None:
        self.at = self.read = self.written = self.cached = self.stored = 0
        self.cost, self.is_agents = 0.0, True

    def add(
        self,
        at: int,
        read: int,
        written: int,
        cached: int,
        stored: int,
        cost: float,
        is_agents: bool,
    ) -> None:
        self.at, self.is_agents = max(self.at, at), self.is_agents and is_agents
        self.read, self.written = self.read + read, self.written + written
        self.cached, self.stored = self.cached + cached, self.stored + stored
        self.cost += cost

    def usage(self) -> Usage:
        counts = (self.read, self.written, self.cached, self.stored)
        if math.isnan(self.cost):
            return Usage(*counts)
        source = CostSource.AGENT if self.is_agents else CostSource.PRICE_TABLE
        return Usage(*counts, round(self.cost, _DECIMALS), source)


def _total(parts: Iterable[Usage]) -> Usage:
    total = _Sum()
    for each in parts:
        counts = (each.input_tokens or 0, each.output_tokens or 0)
        of_cache = (each.cached_input_tokens, each.cache_write_tokens)
        cost = math.nan if each.cost_usd is None else each.cost_usd
        total.add(0, *counts, *of_cache, cost, each.cost_source is CostSource.AGENT)
    return total.usage()
