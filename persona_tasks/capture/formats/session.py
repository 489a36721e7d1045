"""What a recorded session says of itself: its title, its times and how it ended."""

import re
from collections.abc import Iterable

from persona_tasks.capture.formats.claude import ClaudeLog
from persona_tasks.capture.formats.codex import CodexLog
from persona_tasks.capture.formats.dsh import DshLog
from persona_tasks.capture.formats.gemini import GeminiLog
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.opencode import OpenCodeLog
from persona_tasks.capture.formats.pi import PiLog
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, well_formed
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Status, StopReason
from persona_tasks.system.text import without_briefing
from persona_tasks.system.tokens import mask

LOGS: tuple[type[Log], ...] = (ClaudeLog, CodexLog, OpenCodeLog, GeminiLog, DshLog, PiLog)

_TITLE_CHARS, _OPENING_CHARS, _MASKED_CHARS = 128, 60, 8000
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


def usual_places() -> list[str]:
    """The files and folders in which this user's agents keep their history."""
    return [str(place) for log in LOGS for place in log.places() if place.exists()]


def ending_at(stop: StopReason | None) -> Ending:
    """That of a recorded session, by how its last turn ended."""
    if stop is StopReason.END_TURN:
        return Ending(Status.COMPLETED, stop)
    if stop is StopReason.CANCELLED:
        return Ending(Status.CANCELLED, stop, message="The recorded session was interrupted.")
    message = "The recorded session broke off before its last turn ended."
    if stop:
        message = "The recorded session's last turn failed. Read the transcript for why."
    return Ending(Status.FAILED, stop or StopReason.ERROR, message=message)


def title_of(lines: Iterable[bytes]) -> str:
    """For a recording of any agent, or of ACP."""
    logs, told, prompt = [each() for each in LOGS], "", ""
    for line in lines:
        if (event := parse_object(line)) is None:
            continue
        for log in logs:
            log.add(event)
        match event.get("params"):
            case {"update": {"sessionUpdate": "session_info_update", "title": str(told)}}:
                pass
        prompt = prompt or first_prompt(Interpreter().steps_of_event(event, line))
    titles = [*(log.given_title for log in logs), *(log.made_title for log in logs), told]
    return best_title(titles, prompt)


def first_prompt(steps: Iterable[Step]) -> str:
    texts = (without_briefing(step.text).strip() for step in steps if step.is_prompt)
    return next(filter(asks_something, texts), "")


def asks_something(prompt: str) -> bool:
    """A bare command such as `/model` is only for the agent's program."""
    return not re.fullmatch(r"\s*(/[\w:-]+\s*)?", prompt)


def best_title(titles: Iterable[str], prompt: str) -> str:
    """The first of these that is given, else the opening of the prompt."""
    line = mask(prompt[:_MASKED_CHARS]).partition("\n")[0]
    opening = line if len(line) <= _OPENING_CHARS else line[: _OPENING_CHARS - 1] + "…"
    return well_formed(" ".join(next(filter(None, titles), opening).split())[:_TITLE_CHARS])
