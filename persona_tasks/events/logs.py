"""The session logs that agents write for themselves: DSH, Claude Code, pi and Codex."""

from collections.abc import Iterator
from typing import Any

from persona_tasks.events.steps import Role, Step, arguments_of, key_of, text_of, usage_steps


def is_dsh(event: dict[str, Any]) -> bool:
    match event:
        case {"type": "session"}:
            return True
        case {"type": str(kind), "data": dict()}:
            return "/" in kind or kind.endswith("-chunks")
    return False


def dsh_steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"type": "user/message", "data": {"content": content}}:
            yield Step(Role.INPUT, text_of(content))
        case {"type": "assistant/message", "data": {"message": dict(message)} as data}:
            yield from _message_steps(Role.MESSAGE, message)
            yield from usage_steps(data.get("usage"))
        case {"type": "tool/result", "data": {"message": {"source": dict(source)} as message}}:
            yield _result(message, source.get("callId"))
        case {"type": "turn/end", "data": {"reason": {"kind": str(kind)} as reason}}:
            match reason:
                case {"error": {"message": str(problem)}}:
                    yield Step(Role.ERROR, problem)
            yield Step(Role.ENDING, kind)


def is_chat(event: dict[str, Any]) -> bool:
    """Claude Code and pi both log whole chat messages."""
    return isinstance(event.get("message"), dict) or ("sessionId" in event and "uuid" in event)


def chat_steps(event: dict[str, Any]) -> Iterator[Step]:
    message: Any = event.get("message")
    match message:
        case {"role": "assistant"}:
            yield from _message_steps(Role.MESSAGE, message)
            if problem := text_of(message.get("errorMessage")):
                yield Step(Role.ERROR, problem)
        case {"role": "user"}:
            yield from _message_steps(Role.INPUT, message)
        case {"role": "toolResult"}:
            yield _result(message, message.get("toolCallId"))


def is_codex(event: dict[str, Any]) -> bool:
    return isinstance(event.get("payload"), dict) and "timestamp" in event


def codex_steps(event: dict[str, Any]) -> Iterator[Step]:
    """Codex logs each message twice. `response_item` is the copy that also has the tools."""
    item = event["payload"]
    call_id = key_of(item.get("call_id"))
    match event.get("type"), item:
        case "response_item", {"type": "message", "role": "assistant", "content": content}:
            yield Step(Role.MESSAGE, text_of(content))
        case "response_item", {"type": "message", "role": "user", "content": content}:
            yield Step(Role.INPUT, text_of(content))
        case "response_item", {"type": "reasoning", "summary": summary}:
            yield Step(Role.REASONING, text_of(summary))
        case "response_item", {"type": str(kind)} if kind.endswith("_call"):
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            yield Step(
                Role.TOOL_CALL, arguments_of(arguments), call_id, text_of(item.get("name", kind))
            )
        case "response_item", {"type": str(kind)} if kind.endswith(("_output", "_result")):
            yield Step(Role.TOOL_RESULT, text_of(item.get("output") or item.get("result")), call_id)
        case "event_msg", {"type": "error", "message": str(problem)}:
            yield Step(Role.ERROR, problem)
        case "event_msg", {"type": "task_complete" | "turn_aborted" as kind}:
            yield Step(Role.ENDING, kind)


def _message_steps(role: Role, message: dict[str, Any]) -> Iterator[Step]:
    content = message.get("content")
    key = key_of(message.get("id")) or arguments_of(message.get("timestamp")) or None
    blocks: list[Any] = content if isinstance(content, list) else [content]
    for block in blocks:
        match block:
            case str(text) | {"type": "text", "text": str(text)}:
                yield Step(role, text, key)
            case {"type": "reasoning", "text": str(text)} | {"thinking": str(text)} if text:
                yield Step(Role.REASONING, text, key)
            case {"type": "tool_use" | "toolCall" | "tool-call", "name": str(name)}:
                arguments = arguments_of(block.get("input") or block.get("arguments"))
                yield Step(Role.TOOL_CALL, arguments, key_of(block.get("id")), name)
            case {"type": "tool_result"}:
                yield _result(block, block.get("tool_use_id"))


def _result(holder: dict[str, Any], call_id: object) -> Step:
    content = holder.get("content")
    parts = [holder, *(content if isinstance(content, list) else ())]
    failed = any(isinstance(p, dict) and (p.get("isError") or p.get("is_error")) for p in parts)
    return Step(Role.TOOL_RESULT, text_of(content), key_of(call_id), failed=failed)
