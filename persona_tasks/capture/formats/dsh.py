"""DSH's own session log."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persona_tasks.capture.formats.chat import message_steps, result_step
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.steps import Step, StepRole, key_of, text_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import StopReason
from persona_tasks.system.paths import users_folder

LOG_VERSION = 4

_STOPS = {
    "completed": StopReason.END_TURN,
    "max-tokens": StopReason.MAX_TOKENS,
    "aborted": StopReason.CANCELLED,
}


def is_dsh(event: dict[str, Any]) -> bool:
    kind = event.get("type")
    if isinstance(kind, str) and isinstance(event.get("data"), dict):
        return "/" in kind or kind.endswith("-chunks") or kind == "session"
    return kind == "session"


def dsh_steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"type": "user/message", "data": {"content": content} as data}:
            is_context = _source_of(data).get("kind", "user") != "user"
            yield Step(StepRole.INPUT, text_of(content), is_aside=is_context)
        case {"type": "command/run", "data": {"name": "goal", "args": str(goal)}}:
            if goal.strip() not in ("", "pause", "resume", "clear"):  # DSH writes the prompts
                yield Step(StepRole.INPUT, goal.strip())
        case {"type": "assistant/message", "data": {"message": dict(message)} as data}:
            yield from message_steps(StepRole.MESSAGE, message)
            yield from usage_steps(data.get("usage"), model=_source_of(message).get("model"))
        case {"type": "tool/result", "data": {"message": {"source": dict(source)} as message}}:
            yield result_step(message, source.get("callId"))
        case {"type": "turn/end", "data": {"reason": {"kind": str(kind)} as reason}}:
            match reason:
                case {"error": {"message": str(problem)}}:
                    yield Step(StepRole.ERROR, problem)
            yield Step(StepRole.ENDING, kind, stop=_STOPS.get(kind, StopReason.ERROR))


class DshLog(Log):
    agent = "dsh"

    def __init__(self) -> None:
        super().__init__()
        self._is_inherited = False  # a fork begins with a copy of its parent's log

    @staticmethod
    def places() -> Iterator[Path]:
        yield users_folder("DSH_HOME", ".dsh") / "sessions"

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        return event.get("type") == "session" and "createdAt" in event

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "session", "id": str(own)} if self.session_id is None:
                self.session_id, self.folder = own, key_of(event.get("cwd"))
                self._is_inherited = event.get("isSeeded") is True
                if earlier := key_of(event.get("parentSession")):
                    self.earlier_ids.add(earlier)
                    self.parent_id = earlier if event.get("origin") == "subagent" else None
                if event.get("version") not in range(LOG_VERSION + 1):
                    self.unknown_version = event.get("version", "none")
            case {"type": "session/end-seed"}:
                self._is_inherited = False
            case {"type": "session/title", "data": {"title": str(title)}}:
                self.made_title = title
            case {"type": "subagent/descriptor", "data": {"label": str(label)}}:
                self.made_title = label
            case {"type": "user/message", "data": {"id": str(message_id)} as data}:
                if _source_of(data).get("kind") == "user":
                    self.message_ids.add(message_id)

    def is_persons(self, event: dict[str, Any]) -> bool:
        """A parent's prompt to its subagent is filed as the user's too, but has no `rpcId`."""
        return self.parent_id is None or self._is_inherited or "rpcId" in _source_of(event["data"])

    def call_key(self, event: dict[str, Any], step: Step) -> object:
        """A fork keeps the ids and times of the messages that it copies."""
        at = event.get("time")
        return (event["data"]["message"].get("id"), at, step.usage) if at else None


def _source_of(holder: dict[str, Any]) -> dict[str, Any]:
    source = holder.get("source")
    return source if isinstance(source, dict) else {}
