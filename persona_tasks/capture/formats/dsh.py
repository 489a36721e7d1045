"""DSH's own session log."""

from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.chat import message_steps, result_step
from persona_tasks.capture.formats.steps import Step, StepRole, text_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import StopReason

_STOPS = {
    "completed": StopReason.END_TURN,
    "max-tokens": StopReason.MAX_TOKENS,
    "aborted": StopReason.CANCELLED,
}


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
            yield Step(StepRole.INPUT, text_of(content))
        case {"type": "assistant/message", "data": {"message": dict(message)} as data}:
            yield from message_steps(StepRole.MESSAGE, message)
            source = message.get("source")
            model = source.get("model") if isinstance(source, dict) else None
            yield from usage_steps(data.get("usage"), model=model)
        case {"type": "tool/result", "data": {"message": {"source": dict(source)} as message}}:
            yield result_step(message, source.get("callId"))
        case {"type": "turn/end", "data": {"reason": {"kind": str(kind)} as reason}}:
            match reason:
                case {"error": {"message": str(problem)}}:
                    yield Step(StepRole.ERROR, problem)
            yield Step(StepRole.ENDING, kind, stop=_STOPS.get(kind, StopReason.ERROR))
