"""Agent Client Protocol frames, in both directions."""

from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import (
    Step,
    StepRole,
    arguments_of,
    key_of,
    parse_object,
    text_of,
    with_exit_code,
)
from persona_tasks.capture.formats.tool_use import plan_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import StopReason

INPUT_METHODS = ("session/prompt", "_session/steering")

_CHUNKS = {"agent_message_chunk": StepRole.MESSAGE, "agent_thought_chunk": StepRole.REASONING}
_SAID = ("text", "resource_link", "resource")
_STOPS = {reason.value: reason for reason in StopReason}


def is_frame(event: dict[str, Any]) -> bool:
    return event.get("jsonrpc") == "2.0" and (isinstance(event.get("method"), str) or "id" in event)


def frame_after_noise(line: bytes) -> dict[str, Any] | None:
    """A progress bar or prompt that ends without a line feed shares its line with a frame."""
    start = line.find(b'{"jsonrpc"', 1)
    return parse_object(line[start:]) if start > 0 else None


def steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"method": "session/update", "params": {"update": dict(update)}}:
            yield from update_steps(update)
        case {"method": method, "params": {"prompt": prompt}} if method in INPUT_METHODS:
            yield Step(StepRole.INPUT, text_of(prompt))
        case {"params": {"message": {"subtype": "api_retry", "attempt": int(attempt)} as retry}}:
            cause = " ".join(map(arguments_of, (retry.get("error_status"), retry.get("error"))))
            yield Step(StepRole.STDERR, f"Model call {attempt} failed: {cause.strip()}")
        case {"result": {"stopReason": str(reason)} as result}:
            yield from usage_steps(result.get("usage"), is_sum=True)
            yield Step(StepRole.ENDING, reason, stop=_STOPS.get(reason, StopReason.ERROR))
        case {"result": {"output": str(output), "exitStatus": dict(status)}}:  # of a terminal
            yield Step(StepRole.OUTPUT, with_exit_code(output, status.get("exitCode")))
        case {"error": {"message": str(message)} as error}:
            yield Step(
                StepRole.ERROR, ": ".join(filter(None, (message, _cause(error.get("data")))))
            )


def update_steps(update: dict[str, Any]) -> Iterator[Step]:
    match update:
        case {"sessionUpdate": str(kind), "content": dict(block)} if kind in _CHUNKS:
            if block.get("type", "text") in _SAID:
                key = key_of(update.get("messageId"))
                yield Step(_CHUNKS[kind], text_of(block), key, fragment=True)
        case {"sessionUpdate": "usage_update"}:
            yield Step(StepRole.USAGE)  # of the context window, which does not add up
        case {"sessionUpdate": "plan", "entries": list(entries)} | {
            "sessionUpdate": "plan_update",
            "plan": {"entries": list(entries)},
        }:
            lines = "\n".join(f"- {text_of(entry)}" for entry in entries)
            yield Step(StepRole.REASONING, lines, is_aside=True, plan=plan_of(entries))
        case {"sessionUpdate": "plan_update", "plan": {"content": str(text)}}:
            yield Step(StepRole.REASONING, text, is_aside=True)
        case {"toolCallId": str(call_id)}:
            yield from _call_steps(update, call_id)
        case {"sessionUpdate": "tool_call"}:
            arguments, name = arguments_of(update.get("rawInput")), text_of(update.get("title"))
            yield Step(StepRole.TOOL_CALL, arguments, name=name)


def _cause(data: object) -> str:
    if isinstance(data, dict):
        return ", ".join(f"{name}: {arguments_of(value)}" for name, value in data.items())
    return arguments_of(data)


def _call_steps(update: dict[str, Any], call_id: str) -> Iterator[Step]:
    """An update holds only the fields that changed, and each replaces its earlier value."""
    status, title, given = (
        update.get("status"),
        text_of(update.get("title")),
        update.get("rawInput"),
    )
    is_first, is_last = (
        update.get("sessionUpdate") == "tool_call",
        status in ("completed", "failed"),
    )
    is_told = is_first or bool(given) or bool(title and not is_last)
    if is_told:
        arguments = arguments_of(given) if is_first or given else ""
        yield Step(
            StepRole.TOOL_CALL,
            arguments,
            call_id,
            title,
            executes=update.get("kind") == "execute",
            fragment=True,
            retells=not is_first,
        )
    content = update.get("content")
    for part in content if isinstance(content, list) else ():
        match part:
            case {"type": "diff", "path": str(path), "newText": str(after)}:
                yield Step(StepRole.CHANGE, after, call_id, path, text_of(part.get("oldText")))
    shown, streamed = text_of(content), _terminal_output(update)
    output = shown or arguments_of(update.get("rawOutput"))
    if is_last:
        yield Step(
            StepRole.TOOL_RESULT,
            _with_ending(output + streamed, update),
            call_id,
            "" if is_told else title,  # by now it often sums up the result
            failed=status == "failed",
            retells=bool(shown),
        )
    elif streamed:
        yield Step(StepRole.TOOL_RESULT, streamed, call_id, fragment=True)
    elif output and (status == "in_progress" or not (status or is_first or given)):
        # Before a call runs, its content only describes it.
        yield Step(StepRole.TOOL_RESULT, output, call_id, fragment=True, retells=True)


def _terminal_output(update: dict[str, Any]) -> str:
    """Codex gives a command's output only here."""
    match update:
        case {"_meta": {"terminal_output_delta": {"data": str(output)}}}:
            return output
    return ""


def _with_ending(output: str, update: dict[str, Any]) -> str:
    """Codex and OpenCode each have a place of their own for a command's exit code."""
    match update:
        case {"_meta": {"terminal_exit": {"exit_code": int(code)}}}:
            return f"{output}[exit code {code}]"
        case {"rawOutput": {"metadata": {"exit": code}}}:
            return with_exit_code(output, code)
    return output
