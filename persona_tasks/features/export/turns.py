"""Gathers neutral steps into turns: what was said, with its tool calls and their results."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from persona_tasks.capture.formats.retelling import Retellings
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.limits import MIB

_LINES = {
    StepRole.OUTPUT: StepRole.OUTPUT,
    StepRole.UNKNOWN: StepRole.OUTPUT,
    StepRole.STDERR: StepRole.STDERR,
}
# A turn waits for its results, but only while this little is held behind it.
_HELD_CHARS = 4 * MIB
_CHARS_PER_STEP = 32  # so that empty steps add up too


@dataclass
class TurnCall:
    key: str
    name: str = ""
    arguments: str = ""
    is_seen: bool = True  # False: only its result is in this turn
    result: list[str] = field(default_factory=list)
    is_retold: bool = False  # its result so far is one that a later step may replace
    failed: bool = False
    changes: dict[str, Step] = field(default_factory=dict)  # by path


@dataclass
class Turn:
    role: StepRole  # MESSAGE for all that the agent says and does
    created_at: int | None
    seq: int | None
    message: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[TurnCall] = field(default_factory=list)
    has_results: bool = False
    awaited: int = 0
    chars: int = 0
    last: Step | None = None  # of its message and reasoning


class Gatherer:
    def __init__(self) -> None:
        self._held: deque[Turn] = deque()
        self._held_chars = 0
        self._awaited: dict[str, tuple[Turn, TurnCall]] = {}
        self._agent: Turn | None = None
        self._lines: Turn | None = None
        self._place: tuple[int | None, int | None] = (None, None)
        self._retellings = Retellings()

    def add(self, told: Step, created_at: int | None, seq: int | None) -> Iterator[Turn]:
        """Yields, in order, the turns that nothing more will be added to."""
        self._place = (created_at, seq)
        if (step := self._retellings.news(told)) and (turn := self._put(step)):
            self._count(turn, len(step.text) + len(step.before) + len(step.name) + _CHARS_PER_STEP)
        while self._held and (self._held_chars > _HELD_CHARS or self._is_done(self._held[0])):
            yield self._release()

    def close(self) -> Iterator[Turn]:
        while self._held:
            yield self._release()

    def _count(self, turn: Turn, chars: int) -> None:
        turn.chars += chars
        self._held_chars += chars

    def _put(self, step: Step) -> Turn | None:
        match step.role:
            case StepRole.MESSAGE | StepRole.REASONING if step.text:
                return self._put_prose(step)
            case StepRole.TOOL_CALL if not step.retells or step.key in self._awaited:
                return self._put_call(step)
            case StepRole.TOOL_RESULT | StepRole.CHANGE:
                return self._put_outcome(step)
            case StepRole.INPUT | StepRole.ERROR | StepRole.NOTICE:
                if step.role is StepRole.INPUT:
                    self._agent = None
                turn = self._open(step.role)
                turn.message.append(step.text)
                return turn
            case StepRole.ENDING:
                self._agent = None
            case role if role in _LINES:
                return self._put_line(_LINES[role], step.text)
        return None

    def _put_prose(self, step: Step) -> Turn:
        turn = self._agent
        if turn is None or turn.calls or (turn.message and not _same_message(turn.last, step)):
            turn = self._agent = self._open(StepRole.MESSAGE)
        parts = turn.message if step.role is StepRole.MESSAGE else turn.reasoning
        if parts and not (turn.last and step.continues(turn.last)):
            parts.append("\n\n")
        parts.append(step.text)
        turn.last = step
        return turn

    def _put_call(self, step: Step) -> Turn:
        if step.key in self._awaited:  # told again, more fully
            turn, call = self._awaited[step.key]
        else:
            if self._agent is None or self._agent.has_results:
                self._agent = self._open(StepRole.MESSAGE)
            turn = self._agent
            call = self._await(turn, step)
        call.name, call.arguments = step.name or call.name, step.text or call.arguments
        return turn

    def _put_outcome(self, step: Step) -> Turn:
        if step.key in self._awaited:
            turn, call = self._awaited[step.key]
        else:
            turn = self._agent = self._agent or self._open(StepRole.MESSAGE)
            call = self._await(turn, step)
            call.is_seen = False
        if step.role is StepRole.CHANGE:
            call.changes[step.name] = step
            return turn
        if call.is_retold and step.retells:
            self._count(turn, -sum(map(len, call.result)))
            call.result.clear()
        elif call.is_retold and step.text:
            call.result.append("\n")
        call.result.append(step.text)
        call.is_retold, call.failed = step.retells, call.failed or step.failed
        turn.has_results = True
        if call.arguments in ("", "{}"):  # then a late title is all that tells what it did
            call.name = step.name or call.name
        if not step.fragment:
            del self._awaited[call.key]
            turn.awaited -= 1
        return turn

    def _put_line(self, role: StepRole, text: str) -> Turn:
        """Stray output is a turn of its own, and does not split a streamed message."""
        if self._lines and self._lines.role is role:
            self._lines.message.append("\n")
        else:
            self._lines = self._open(role)
        self._lines.message.append(text)
        return self._lines

    def _await(self, turn: Turn, step: Step) -> TurnCall:
        call = TurnCall(step.key or f"event-{self._place[1]}-call-{len(turn.calls) + 1}")
        turn.calls.append(call)
        turn.awaited += 1
        self._awaited[call.key] = (turn, call)
        return call

    def _open(self, role: StepRole) -> Turn:
        self._lines = None
        self._held.append(turn := Turn(role, *self._place))
        return turn

    def _is_done(self, turn: Turn) -> bool:
        return not (turn.awaited or turn is self._agent or turn is self._lines)

    def _release(self) -> Turn:
        turn = self._held.popleft()
        self._held_chars -= turn.chars
        for call in turn.calls:
            if call.key in self._awaited and self._awaited[call.key][0] is turn:
                del self._awaited[call.key]
        if turn is self._agent:
            self._agent = None
        if turn is self._lines:
            self._lines = None
        return turn


def _same_message(earlier: Step | None, step: Step) -> bool:
    if earlier is None or earlier.key != step.key:
        return False
    return step.key is not None or step.continues(earlier)
