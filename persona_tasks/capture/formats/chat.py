"""Claude Code and pi, whose session files and JSON streams both hold whole chat messages."""

import re
from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import (
    Step,
    StepRole,
    arguments_of,
    key_of,
    text_of,
    with_exit_code,
)
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import StopReason

# A host wraps what it adds to the conversation in a tag: its context, or a local command.
_TAGGED = re.compile(r"\s*<[a-z]+[-_][a-z_-]+>")
_INTERRUPTED = "[Request interrupted by user"
# Claude Code's `end_turn` is missing here, because each of a message's lines repeats it.
_STOPS = {
    "max_tokens": StopReason.MAX_TOKENS,
    "refusal": StopReason.REFUSAL,
    "stop": StopReason.END_TURN,
    "length": StopReason.MAX_TOKENS,
    "aborted": StopReason.CANCELLED,
    "error": StopReason.ERROR,
}
# These hold a copy of a message that another line has whole.
_COPIES = ("api-request-blob", "message_start", "message_update", "turn_end")
# Each kind of line that says nothing new, with a key that tells it from another program's.
_BOOKKEEPING = {
    "sessionId": (
        *("agent-name", "ai-title", "api-request", "api-request-route", "api-request-shape"),
        *("atis-latch", "cost-state", "custom-title", "last-prompt", "permission-mode"),
        "queue-operation",
    ),
    "session_id": ("rate_limit_event", "stream_event", "system"),
    "leafUuid": ("summary",),
    "snapshot": ("file-history-snapshot",),
    "toolCallId": ("tool_execution_start", "tool_execution_update", "tool_execution_end"),
    "assistantMessageEvent": ("message_update",),
    "messages": ("agent_end",),
    "timestamp": ("model_change", "session_info", "thinking_level_change"),
    "type": ("agent_start", "turn_start"),
}


def is_chat(event: dict[str, Any]) -> bool:
    if isinstance(event.get("message"), dict) or ("sessionId" in event and "uuid" in event):
        return True
    return any(key in event and event.get("type") in kinds for key, kinds in _BOOKKEEPING.items())


def chat_steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"type": kind} if kind in _COPIES:
            return
        case {"attachment": {"type": "queued_command", "prompt": prompt}}:
            yield input_step(text_of(prompt))
        case {"message": {"role": "assistant", "model": "<synthetic>"} as message}:
            yield from _synthetic_steps(event, text_of(message.get("content")))
        case {"message": {"role": "assistant"} as message}:
            yield from _assistant_steps(message)
        case {"message": {"role": "user"} as message}:
            yield from _user_steps(event, message)
        case {"message": {"role": "toolResult"} as message}:
            yield result_step(message, message.get("toolCallId"))
        case {"message": {"role": "bashExecution", "command": str(command)} as message}:
            # The user ran it, and pi shows it to the model as their message.
            output = with_exit_code(text_of(message.get("output")), message.get("exitCode"))
            yield Step(StepRole.INPUT, f"$ {command}\n{output}", is_aside=True)
        case {"message": {"role": "custom", "content": said}} | {"message": {"summary": said}}:
            yield Step(StepRole.INPUT, text_of(said), is_aside=True)


def message_steps(role: StepRole, message: dict[str, Any]) -> Iterator[Step]:
    content = message.get("content")
    key = key_of(message.get("id")) or arguments_of(message.get("timestamp")) or None
    blocks: list[Any] = content if isinstance(content, list) else [content]
    for block in blocks:
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                yield Step(role, text, key)
            case {"type": "reasoning", "text": str(text)} | {"thinking": str(text)} if text:
                yield Step(StepRole.REASONING, text, key)
            case {"type": "tool_use" | "toolCall" | "tool-call", "name": str(name)}:
                arguments = arguments_of(block.get("input") or block.get("arguments"))
                yield Step(StepRole.TOOL_CALL, arguments, key_of(block.get("id")), name)
            case {"type": "tool_result"}:
                yield result_step(block, block.get("tool_use_id"))


def input_step(text: str, *, is_aside: bool = False) -> Step:
    is_tagged = _TAGGED.match(text) is not None and text.rstrip().endswith(">")
    return Step(StepRole.INPUT, text, is_aside=is_aside or is_tagged)


def result_step(holder: dict[str, Any], call_id: object) -> Step:
    content = holder.get("content")
    parts = [holder, *(content if isinstance(content, list) else ())]
    failed = any(isinstance(p, dict) and (p.get("isError") or p.get("is_error")) for p in parts)
    return Step(StepRole.TOOL_RESULT, text_of(content), key_of(call_id), failed=failed)


def _assistant_steps(message: dict[str, Any]) -> Iterator[Step]:
    yield from message_steps(StepRole.MESSAGE, message)
    usage, cost = message.get("usage"), None
    match usage:
        case {"cost": {"total": cost}}:  # pi's
            pass
    yield from usage_steps(
        usage, key_of(message.get("id")), model=message.get("model"), cost_usd=cost
    )
    if problem := text_of(message.get("errorMessage")):
        yield Step(StepRole.ERROR, problem)
    reason = text_of(message.get("stop_reason") or message.get("stopReason"))
    if reason in _STOPS:
        yield Step(StepRole.ENDING, reason, stop=_STOPS[reason])


def _synthetic_steps(event: dict[str, Any], text: str) -> Iterator[Step]:
    """Claude Code wrote this itself, in the model's place."""
    if event.get("isApiErrorMessage") or event.get("error") or text.startswith("API Error"):
        yield Step(StepRole.ERROR, text)
        yield Step(StepRole.ENDING, "error", stop=StopReason.ERROR)
    else:
        yield Step(StepRole.OUTPUT, text)


def _user_steps(event: dict[str, Any], message: dict[str, Any]) -> Iterator[Step]:
    is_aside = bool(event.get("isMeta") or event.get("isCompactSummary"))
    for step in message_steps(StepRole.INPUT, message):
        if step.role is not StepRole.INPUT:
            yield step
        elif step.text.startswith(_INTERRUPTED):
            yield Step(StepRole.ENDING, step.text, stop=StopReason.CANCELLED)
        else:
            yield input_step(step.text, is_aside=is_aside)
