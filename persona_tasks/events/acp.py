"""Agent Client Protocol frames, in both directions."""

from collections.abc import Iterator
from typing import Any

from persona_tasks.events.steps import (
    Role,
    Step,
    arguments_of,
    key_of,
    parse_object,
    text_of,
    usage_steps,
)

_CHUNKS = {"agent_message_chunk": Role.MESSAGE, "agent_thought_chunk": Role.REASONING}


def is_frame(event: dict[str, Any]) -> bool:
    return event.get("jsonrpc") == "2.0" and (isinstance(event.get("method"), str) or "id" in event)


def frame_after_noise(line: bytes) -> dict[str, Any] | None:
    """A progress bar or prompt that ends without a line feed shares its line with a frame."""
    start = line.find(b'{"jsonrpc"', 1)
    return parse_object(line[start:]) if start > 0 else None


def steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"method": "session/update", "params": {"update": dict(update)}}:
            yield from _update_steps(update)
        case {"method": "session/prompt", "params": {"prompt": prompt}}:
            yield Step(Role.INPUT, text_of(prompt))
        case {"result": {"stopReason": str(reason)} as result}:
            yield from usage_steps(result.get("usage"))
            yield Step(Role.ENDING, reason)
        case {"error": {"message": str(message)}}:
            yield Step(Role.ERROR, message)


def _update_steps(update: dict[str, Any]) -> Iterator[Step]:
    call_id = key_of(update.get("toolCallId"))
    match update:
        case {"sessionUpdate": str(kind), "content": {"text": str(text)}} if kind in _CHUNKS:
            yield Step(_CHUNKS[kind], text, key_of(update.get("messageId")), fragment=True)
        case {"sessionUpdate": "tool_call"}:
            name = text_of(update.get("title"))
            yield Step(Role.TOOL_CALL, arguments_of(update.get("rawInput")), call_id, name)
        case {"sessionUpdate": "usage_update"}:
            yield Step(Role.USAGE)  # of the context window, which does not add up
        case {"sessionUpdate": "plan", "entries": list(entries)}:
            yield Step(Role.REASONING, "\n".join(f"- {text_of(entry)}" for entry in entries))
    content = update.get("content")
    for part in content if call_id and isinstance(content, list) else ():
        match part:
            case {"type": "diff", "path": str(path), "newText": str(after)}:
                yield Step(Role.CHANGE, after, call_id, path, text_of(part.get("oldText")))
    # Updates before the last may repeat the output so far, so only the last is a result.
    if call_id and update.get("status") in ("completed", "failed"):
        output = text_of(content) or arguments_of(update.get("rawOutput"))
        yield Step(Role.TOOL_RESULT, output, call_id, failed=update["status"] == "failed")
