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


def is_unnamed_message(event: dict[str, Any]) -> bool:
    """From Codex, that is a warning of its own, and not what the model said."""
    match event:
        case {"params": {"update": {"sessionUpdate": "agent_message_chunk"} as update}}:
            return not update.get("messageId")
    return False


def is_system_error(event: dict[str, Any]) -> bool:
    """Codex's only sign that its model call failed."""
    match event:
        case {"params": {"update": {"_meta": {"codex": {"threadStatus": dict(status)}}}}}:
            return status.get("type") == "systemError"
    return False


def frame_after_noise(line: bytes) -> dict[str, Any] | None:
    """A progress bar or prompt that ends without a line feed shares its line with a frame."""
    start = line.find(b'{"jsonrpc"', 1)
    return parse_object(line[start:]) if start > 0 else None


def steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"method": "session/update", "params": {"update": dict(update)}}:
            yield from update_steps(update)
        case {"method": "session/prompt", "params": {"prompt": prompt}}:
            yield Step(Role.INPUT, text_of(prompt))
        case {"result": {"stopReason": str(reason)} as result}:
            yield from usage_steps(result.get("usage"))
            yield Step(Role.ENDING, reason)
        case {"error": {"message": str(message)}}:
            yield Step(Role.ERROR, message)


def update_steps(update: dict[str, Any]) -> Iterator[Step]:
    call_id = key_of(update.get("toolCallId"))
    match update:
        case {"sessionUpdate": str(kind), "content": {"text": str(text)}} if kind in _CHUNKS:
            yield Step(_CHUNKS[kind], text, key_of(update.get("messageId")), fragment=True)
        case {"sessionUpdate": "tool_call"} | {"status": "in_progress", "rawInput": _}:
            arguments, name = arguments_of(update.get("rawInput")), text_of(update.get("title"))
            yield Step(Role.TOOL_CALL, arguments, call_id, name, fragment=call_id is not None)
        case {"_meta": {"terminal_output_delta": {"data": str(output)}}} if "status" not in update:
            yield Step(Role.TOOL_RESULT, output, call_id, fragment=True)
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
        output += _terminal_ending(update.get("_meta"))
        yield Step(Role.TOOL_RESULT, output, call_id, failed=update["status"] == "failed")


def _terminal_ending(meta: object) -> str:
    """Codex gives a command's output and exit code only here."""
    match meta:
        case {
            "terminal_exit": {"exit_code": int(code)},
            "terminal_output_delta": {"data": str(rest)},
        }:
            return f"{rest}[exit code {code}]"
        case {"terminal_exit": {"exit_code": int(code)}}:
            return f"[exit code {code}]"
    return ""
