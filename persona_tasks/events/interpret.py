"""Tell which format a line is in, and what it says."""

from typing import Any

from persona_tasks.events import acp, logs
from persona_tasks.events.steps import Role, Step, parse_object, text_of, usage_steps

RUNNER_EVENT = "persona-tasks/notice"


class Interpreter:
    """Reads one task's lines, in order."""

    def __init__(self) -> None:
        self._speaks_acp = False

    def steps(self, line: bytes) -> list[Step]:
        event = parse_object(line) or acp.frame_after_noise(line)
        if event is None:
            return [Step(Role.OUTPUT, line.decode(errors="replace"))]
        known = self._known_steps(event)
        if known is None:
            return [Step(Role.UNKNOWN, line.decode(errors="replace"), name=_type_of(event))]
        is_repeat = self._speaks_acp and logs.is_dsh(event)
        return known if known or is_repeat else [Step(Role.OTHER, _type_of(event) or "reply")]

    def _known_steps(self, event: dict[str, Any]) -> list[Step] | None:
        if acp.is_frame(event):
            self._speaks_acp = True
            return list(acp.steps(event))
        if logs.is_dsh(event):
            steps = logs.dsh_steps(event)
            # Beside ACP, DSH's log repeats the conversation and adds only the usage.
            return [step for step in steps if step.role is Role.USAGE or not self._speaks_acp]
        if logs.is_codex(event):
            return list(logs.codex_steps(event))
        if logs.is_chat(event):
            return list(logs.chat_steps(event))
        if event.get("type") == RUNNER_EVENT:
            return [Step(Role.NOTICE, text_of(event.get("message")))]
        return result_steps(event) or None


def _type_of(event: dict[str, Any]) -> str:
    match event:
        case (
            {"params": {"update": {"sessionUpdate": str(kind)}}}
            | {"payload": {"type": str(kind)}}
            | {"type": str(kind)}
            | {"method": str(kind)}
        ):
            return kind[:100]
    return ""


def result_steps(event: dict[str, Any]) -> list[Step]:
    """What a `{"type": "result"}` line says, or nothing for any other line."""
    if event.get("type") != "result":
        return []
    result = event.get("result")
    report = [Step(Role.MESSAGE, result)] if isinstance(result, str) else []
    return [*report, *usage_steps(event.get("usage")), Step(Role.ENDING, "result")]
