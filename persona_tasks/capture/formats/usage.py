"""Token counts as each program spells them, and their sum."""

from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.records import TokenUsage

_INPUT = ("inputTokens", "input_tokens", "prompt_tokens", "input")
_OUTPUT = ("outputTokens", "output_tokens", "completion_tokens", "output")
_TOTAL = ("totalTokens", "total_tokens")
_THOUGHT = ("thoughtTokens",)
# ACP agents, DSH, Claude Code and pi count the cache beside the input. Codex counts it within.
_READ_BESIDE = ("cachedReadTokens", "cacheReadTokens", "cache_read_input_tokens", "cacheRead")
_WRITTEN_BESIDE = (
    "cachedWriteTokens",
    "cacheWriteTokens",
    "cache_creation_input_tokens",
    "cacheWrite",
)
_READ_WITHIN = ("cachedInputTokens", "cached_input_tokens")
_DETAILS = ("input_tokens_details", "prompt_tokens_details")
_MAX_TOKENS = 2**40
_NOTHING = TokenUsage(0, 0)


def usage_steps(given: object, key: str | None = None, *, retells: bool = False) -> Iterator[Step]:
    """`key` names a message that may be logged again. `retells` marks the sum of such messages."""
    if isinstance(given, dict) and (usage := _usage(given)):
        yield Step(StepRole.USAGE, key=key, retells=retells, usage=usage)


def in_words(usage: TokenUsage) -> str:
    cached = f" ({usage.cached_input_tokens:,} cached)" if usage.cached_input_tokens else ""
    return f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out"


class UsageTotal:
    def __init__(self) -> None:
        self._total = self._without_messages = _NOTHING
        self._messages: dict[str, TokenUsage] = {}

    def add(self, step: Step) -> TokenUsage:
        """Returns the total so far. Of a message's repeated counts, the largest is the whole."""
        usage = step.usage or _NOTHING
        if step.retells:
            self._total, self._messages = self._without_messages, {}
        if step.key is None:
            self._without_messages = _sum(self._without_messages, usage)
            self._total = _sum(self._total, usage)
        elif _size(usage) > _size(earlier := self._messages.get(step.key, _NOTHING)):
            self._messages[step.key] = usage
            self._total = _sum(_sum(self._total, usage), earlier, sign=-1)
        return self._total


def _usage(given: dict[str, Any]) -> TokenUsage | None:
    read, written = _count(given, _INPUT), _count(given, _OUTPUT)
    if read is None or written is None:
        return None
    cached, thought = _count(given, _READ_BESIDE) or 0, _count(given, _THOUGHT) or 0
    beside = cached + (_count(given, _WRITTEN_BESIDE) or 0)
    # ACP does not say which counts hold which, and agents differ. Their total tells.
    total = _count(given, _TOTAL)
    if total == read + beside + written + thought:
        written += thought
    elif total in (read + written, read + written + thought) and read >= beside:
        beside, written = 0, total - read
    found = (given[name] for name in _DETAILS if isinstance(given.get(name), dict))
    details: dict[str, Any] = next(found, {})
    cached = cached or _count(given, _READ_WITHIN) or _count(details, ("cached_tokens",)) or 0
    return TokenUsage(read + beside, written, cached)


def _count(given: dict[str, Any], names: tuple[str, ...]) -> int | None:
    counts = (given.get(name) for name in names)
    return next((n for n in counts if type(n) is int and 0 <= n < _MAX_TOKENS), None)


def _size(usage: TokenUsage) -> int:
    return usage.input_tokens + usage.output_tokens


def _sum(first: TokenUsage, second: TokenUsage, sign: int = 1) -> TokenUsage:
    return TokenUsage(
        first.input_tokens + sign * second.input_tokens,
        first.output_tokens + sign * second.output_tokens,
        first.cached_input_tokens + sign * second.cached_input_tokens,
    )
