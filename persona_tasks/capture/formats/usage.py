"""Token counts as each program spells them."""

import re
from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.records import MODEL_NAME, TokenUsage, Usage
from persona_tasks.contract.terms import CostSource
from persona_tasks.system.text import money

_INPUT = ("inputTokens", "input_tokens", "prompt_tokens", "input")
_OUTPUT = ("outputTokens", "output_tokens", "completion_tokens", "output")
_TOTAL = ("totalTokens", "total_tokens")
_THOUGHT = ("thoughtTokens",)
# ACP agents, DSH, Claude Code and pi count the cache beside the input. Codex counts it within.
_READ_BESIDE = (
    "cachedReadTokens",
    "cacheReadTokens",
    "cacheReadInputTokens",
    "cache_read_input_tokens",
    "cacheRead",
)
_WRITTEN_BESIDE = (
    "cachedWriteTokens",
    "cacheWriteTokens",
    "cacheCreationInputTokens",
    "cache_creation_input_tokens",
    "cacheWrite",
)
_READ_WITHIN = ("cachedInputTokens", "cached_input_tokens")
_WRITTEN_WITHIN = ("cache_write_input_tokens",)
_DETAILS = ("input_tokens_details", "prompt_tokens_details")
_MODEL_NAME = re.compile(MODEL_NAME)
_MAX_TOKENS = 2**40
_MAX_DOLLARS = 10**7


def usage_steps(
    given: object,
    key: str | None = None,
    *,
    model: object = None,
    cost_usd: object = None,
    is_sum: bool = False,
    retells: bool = False,
) -> Iterator[Step]:
    """`key` names a message that may be logged again. `retells` marks the sum of such messages."""
    if isinstance(given, dict) and (usage := tokens_in(given)):
        name, cost = model_name(model) or "", dollars(cost_usd)
        yield Step(
            StepRole.USAGE,
            "",
            key,
            name,
            retells=retells,
            usage=usage,
            cost_usd=cost,
            is_sum=is_sum,
        )


def model_name(given: object) -> str | None:
    """None for anything else, since it is shown and stored where no task text may be."""
    return given if isinstance(given, str) and _MODEL_NAME.fullmatch(given) else None


def dollars(given: object) -> float | None:
    return float(given) if isinstance(given, int | float) and 0 <= given < _MAX_DOLLARS else None


def in_words(usage: Usage) -> str | None:
    if usage.input_tokens is None:
        return None
    of_cache = {
        "cached": usage.cached_input_tokens,
        "written to the cache": usage.cache_write_tokens,
    }
    parts = ", ".join(f"{count:,} {words}" for words, count in of_cache.items() if count)
    return f"{usage.input_tokens:,} in{f' ({parts})' if parts else ''}, {usage.output_tokens:,} out"


def cost_in_words(usage: Usage) -> str | None:
    if usage.cost_usd is None:
        return None
    source = "as the agent says" if usage.cost_source is CostSource.AGENT else "by the price table"
    return f"{money(usage.cost_usd)}, {source}"


def tokens_in(given: dict[str, Any]) -> TokenUsage | None:
    read, written = _count(given, _INPUT), _count(given, _OUTPUT)
    if read is None or written is None:
        return None
    cached, thought = _count(given, _READ_BESIDE) or 0, _count(given, _THOUGHT) or 0
    stored = _count(given, _WRITTEN_BESIDE) or 0
    beside = cached + stored
    # ACP does not say which counts hold which, and agents differ. Their total tells.
    total = _count(given, _TOTAL)
    if total == read + beside + written + thought:
        written += thought
    elif total in (read + written, read + written + thought) and read >= beside:
        beside, written = 0, total - read
    cached = cached or _count(given, _READ_WITHIN) or _cached_in_details(given)
    stored = stored or _count(given, _WRITTEN_WITHIN) or 0
    match given.get("cache_creation"):
        case {"ephemeral_1h_input_tokens": int(for_an_hour)} if 0 < for_an_hour <= stored:
            return TokenUsage(read + beside, written, cached, stored, for_an_hour)
    return TokenUsage(read + beside, written, cached, stored)


def _cached_in_details(given: dict[str, Any]) -> int:
    found = (given[name] for name in _DETAILS if isinstance(given.get(name), dict))
    return _count(next(found, {}), ("cached_tokens",)) or 0


def _count(given: dict[str, Any], names: tuple[str, ...]) -> int | None:
    for name in names:
        if name in given and type(count := given[name]) is int and 0 <= count < _MAX_TOKENS:
            return count
    return None
