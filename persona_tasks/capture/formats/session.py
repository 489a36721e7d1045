"""What a recorded session says of itself: its title, its times and how it ended."""

from collections.abc import Iterable

from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, well_formed
from persona_tasks.contract.terms import StopReason
from persona_tasks.system.text import without_briefing

_TITLE_CHARS, _OPENING_CHARS = 128, 60
# Codex and DSH mark both ends of a turn. Elsewhere, a last message is the only sign of its end.
_TURN_STARTS = ("task_started", "turn_started", "turn.started", "turn/start")


class Course:
    """Follows a session's steps. `stop` is how its last turn ended, or None if that broke off."""

    def __init__(self) -> None:
        self.stop: StopReason | None = StopReason.END_TURN
        self.started_at: int | None = None
        self.ended_at: int | None = None
        self._has_ended = False
        self._marks_turns = False

    def add(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step.at:
                self.started_at = min(step.at, self.started_at or step.at)
                self.ended_at = max(step.at, self.ended_at or step.at)
            if step.role is StepRole.ENDING:
                self.stop, self._has_ended = step.stop, True
            elif step.role is StepRole.OTHER and step.text in _TURN_STARTS:
                self.stop, self._has_ended, self._marks_turns = None, False, True
            elif not (step.is_aside or step.retells):
                self._add_work(step)

    def _add_work(self, step: Step) -> None:
        if self._has_ended and (self._marks_turns or step.fragment):
            return  # it came late
        if step.role is StepRole.MESSAGE and not (step.fragment or self._marks_turns):
            self.stop, self._has_ended = StopReason.END_TURN, False
        elif step.role in (
            StepRole.INPUT,
            StepRole.MESSAGE,
            StepRole.REASONING,
            StepRole.TOOL_CALL,
        ):
            self.stop, self._has_ended = None, False
        elif step.role is StepRole.ERROR and not self._has_ended:
            self.stop = StopReason.ERROR


def title_of(lines: Iterable[bytes]) -> str:
    """The name that its user gave it, else the agent's, else the opening of its first prompt."""
    named = made = summed_up = opening = ""
    summaries: dict[str, str] = {}
    for line in lines:
        match event := parse_object(line):
            case (
                {"type": "custom-title", "customTitle": str(named)}
                | {"subtype": "session_title_changed", "title": str(named)}
                | {"type": "session_info", "name": str(named)}
                | {"payload": {"type": "thread_name_updated", "thread_name": str(named)}}
            ):
                pass
            case (
                {"type": "ai-title", "aiTitle": str(made)}
                | {"type": "session/title", "data": {"title": str(made)}}
                | {
                    "params": {
                        "update": {"sessionUpdate": "session_info_update", "title": str(made)}
                    }
                }
            ):
                pass
            case {"type": "summary", "summary": str(summary), "leafUuid": str(leaf)}:
                summaries[leaf] = summary  # most are of other sessions, whose leaves are not here
            case {"uuid": str(leaf)} if leaf in summaries:
                summed_up = summaries[leaf]
        if event and not opening:
            opening = _opening(Interpreter().steps(line))
    return well_formed(" ".join((named or made or summed_up or opening).split())[:_TITLE_CHARS])


def _opening(steps: list[Step]) -> str:
    prompts = (step.text for step in steps if step.role is StepRole.INPUT and not step.is_aside)
    line = without_briefing(next(prompts, "")).strip().partition("\n")[0]
    return line if len(line) <= _OPENING_CHARS else line[: _OPENING_CHARS - 1] + "…"
