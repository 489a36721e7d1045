"""Tell which format a line is in, and what it says."""

from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from persona_tasks.capture.formats import acp, claude, codex, dsh, gemini, opencode, pi
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, text_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import Channel, StopReason

RUNNER_EVENT = "persona-tasks/notice"
RESULT = "result"  # the text of the ending that a result line gives

_LATEST_TIME = 2**42  # in the year 2109


class Interpreter:
    """Reads one task's lines, in order. With `is_replay`, steps have the times that lines give."""

    def __init__(self, *, is_replay: bool = False) -> None:
        self._is_replay = is_replay
        self._speaks_acp = False
        self._has_stdin = False

    def steps(self, line: bytes, channel: Channel | None = Channel.STDOUT) -> list[Step]:
        if channel is Channel.STDERR:
            return [Step(StepRole.STDERR, line.decode(errors="replace"))]
        event = parse_object(line) or acp.frame_after_noise(line)
        if event is None:
            return [Step(StepRole.OUTPUT, line.decode(errors="replace"))]
        return self.steps_of_event(event, line, channel)

    def steps_of_event(
        self, event: dict[str, Any], line: bytes, channel: Channel | None = Channel.STDOUT
    ) -> list[Step]:
        """For a caller that has parsed the line."""
        self._has_stdin |= channel is Channel.STDIN
        steps = self._known_steps(event, channel)
        if steps is None:
            steps = [Step(StepRole.UNKNOWN, line.decode(errors="replace"), name=_type_of(event))]
        elif not (steps or (self._speaks_acp and dsh.is_dsh(event))):
            steps = [Step(StepRole.OTHER, _type_of(event) or "reply")]
        at = time_of(event) if self._is_replay else None
        return [structs.replace(step, at=at) for step in steps] if at else steps

    def _known_steps(self, event: dict[str, Any], channel: Channel | None) -> list[Step] | None:
        if channel is Channel.RUNNER:
            text = text_of(event.get("message"))
            failed = event.get("kind") == "check" and not text.startswith("The check passed")
            return [Step(StepRole.NOTICE, text, failed=failed)]
        if acp.is_frame(event):
            self._speaks_acp = True
            is_workers_own = self._has_stdin and channel is not Channel.STDIN
            if is_workers_own and event.get("method") in acp.INPUT_METHODS:
                return None
            return list(acp.steps(event))
        if dsh.is_dsh(event):
            steps = dsh.dsh_steps(event)
            # Beside ACP, DSH's log repeats the conversation and adds only the usage.
            return [step for step in steps if step.role is StepRole.USAGE or not self._speaks_acp]
        if codex.is_codex(event):
            return list(codex.codex_steps(event))
        if pi.is_pi(event):
            return list(pi.pi_steps(event))
        if claude.is_claude(event):
            return list(claude.claude_steps(event))
        if gemini.is_gemini(event):
            return list(gemini.gemini_steps(event))
        if opencode.is_opencode(event):
            return list(opencode.opencode_steps(event))
        return _result_steps(event) if event.get("type") == "result" else None


def time_of(event: dict[str, Any]) -> int | None:
    text = event.get("startTime" if "projectHash" in event else "timestamp")
    if isinstance(text, str):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            return None
        at = round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000)
        return at if 0 < at < _LATEST_TIME else None
    match event:
        case (
            {"time": int(at), "data": dict()}
            | {"type": "session", "createdAt": int(at)}
            | {"message": {"timestamp": int(at)}}
        ) if 0 < at < _LATEST_TIME:
            return at
    return None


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


def _result_steps(event: dict[str, Any]) -> list[Step]:
    """A program's last line. Claude Code's repeats its last message, and sums the usage."""
    result, stop = event.get("result"), StopReason.END_TURN
    if event.get("subtype") == "error_max_turns":
        stop = StopReason.MAX_TURN_REQUESTS
    elif event.get("is_error") is True:
        stop = StopReason.ERROR
    report = [Step(StepRole.MESSAGE, result, retells=True)] if isinstance(result, str) else []
    usage = usage_steps(
        event.get("usage"),
        model=event.get("model"),
        cost_usd=event.get("total_cost_usd"),
        is_sum=True,
        retells=True,
    )
    return [*report, *usage, Step(StepRole.ENDING, RESULT, stop=stop)]
