"""Whole chat messages with content blocks, as Claude Code, pi and DSH write them."""

import re
from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import Step, StepRole, arguments_of, key_of, text_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import StopReason

# A host wraps what it adds to the conversation in a tag: its context, or a local command.
_TAGGED = re.compile(r"\s*<[a-z]+[-_][a-z_-]+[> ]")
_CALLS = ("tool_use", "toolCall", "tool-call")
# Claude Code's `end_turn` is missing here, because each of a message's lines repeats it.
_STOPS = {
    "max_tokens": StopReason.MAX_TOKENS,
    "refusal": StopReason.REFUSAL,
    "stop": StopReason.END_TURN,
    "length": StopReason.MAX_TOKENS,
    "aborted": StopReason.CANCELLED,
    "error": StopReason.ERROR,
}


def message_steps(role: StepRole, message: dict[str, Any]) -> Iterator[Step]:
    content = message.get("content")
    key = key_of(message.get("id")) or arguments_of(message.get("timestamp")) or None
    blocks: list[Any] = content if isinstance(content, list) else [content]
    for block in blocks:  # most events come through here, and `match` would take twice as long
        if isinstance(block, str):
            yield Step(role, block, key)
        elif not isinstance(block, dict):
            continue
        elif (kind := block.get("type")) == "tool_result":
            yield result_step(block, block.get("tool_use_id"))
        elif kind == "text" and isinstance(text := block.get("text"), str):
            yield Step(role, text, key)
        elif kind in _CALLS and isinstance(name := block.get("name"), str):
            arguments = arguments_of(block.get("input") or block.get("arguments"))
            yield Step(StepRole.TOOL_CALL, arguments, key_of(block.get("id")), name)
        elif thought := key_of(block.get("text" if kind == "reasoning" else "thinking")):
            yield Step(StepRole.REASONING, thought, key)


def input_step(text: str, *, is_aside: bool = False) -> Step:
    is_tagged = _TAGGED.match(text) is not None and text.rstrip().endswith(">")
    return Step(StepRole.INPUT, text, is_aside=is_aside or is_tagged)


def result_step(holder: dict[str, Any], call_id: object) -> Step:
    content = holder.get("content")
    parts = [holder, *content] if isinstance(content, list) else [holder]
    failed = any(isinstance(p, dict) and (p.get("isError") or p.get("is_error")) for p in parts)
    return Step(StepRole.TOOL_RESULT, text_of(content), key_of(call_id), failed=failed)


def assistant_steps(message: dict[str, Any]) -> Iterator[Step]:
    yield from message_steps(StepRole.MESSAGE, message)
    if isinstance(usage := message.get("usage"), dict):
        cost = usage["cost"].get("total") if isinstance(usage.get("cost"), dict) else None  # pi's
        key, model = key_of(message.get("id")), message.get("model")
        yield from usage_steps(usage, key, model=model, cost_usd=cost)
    if problem := message.get("errorMessage"):
        yield Step(StepRole.ERROR, text_of(problem))
    reason = key_of(message.get("stop_reason") or message.get("stopReason"))
    if reason in _STOPS:
        yield Step(StepRole.ENDING, reason, stop=_STOPS[reason])


def is_bookkeeping(event: dict[str, Any], kinds: dict[str, tuple[str, ...]]) -> bool:
    """`kinds` has each kind of line that says nothing, by a key that tells it from another's."""
    return any(key in event and event.get("type") in named for key, named in kinds.items())
