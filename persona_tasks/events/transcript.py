"""A readable Markdown account of a task: fragments merged, long output clipped."""

import re
from collections.abc import Iterable, Iterator

from persona_tasks.events.steps import Role, Step, well_formed

# Long output keeps its end too, because that is where errors are.
_HEAD_CHARS = _TAIL_CHARS = 1000

_HEADINGS = {
    Role.INPUT: "Input to the worker",
    Role.MESSAGE: "Worker",
    Role.REASONING: "Reasoning",
    Role.TOOL_CALL: "Tool call",
    Role.TOOL_RESULT: "Tool result",
    Role.ERROR: "Error",
    Role.NOTICE: "Notice from the runner",
    Role.ENDING: "End of turn",
    Role.OUTPUT: "Output",
    Role.STDERR: "Standard error",
}
_PROSE = (Role.MESSAGE, Role.REASONING)


class _Block:
    """Steps that read as one, and the events that they come from."""

    def __init__(self, step: Step, document_id: str) -> None:
        self.step = step
        self._first_id = self._last_id = document_id
        self._prose: list[str] = []
        self._head = self._tail = ""
        self._chars = 0
        self.add(step.text, document_id)

    def add(self, text: str, document_id: str) -> None:
        if self.step.role in _PROSE:
            self._prose.append(text)
            return
        room = _HEAD_CHARS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TAIL_CHARS:]
        self._chars += len(text)
        self._last_id = document_id

    def render(self) -> str:
        name = " ".join(self.step.name[:200].split())
        heading = _HEADINGS[self.step.role] + (f": {name}" if name else "")
        text = "".join(self._prose) if self.step.role in _PROSE else self._clipped()
        return well_formed(f"## {heading}\n\n{text}\n\n")

    def _clipped(self) -> str:
        left_out = self._chars - len(self._head) - len(self._tail)
        if not left_out:
            return _fenced(self._head + self._tail)
        where = " to ".join(dict.fromkeys((self._first_id, self._last_id)))
        notice = f"[Clipped: {left_out:,} characters. The whole of it is in {where}.]"
        return f"{_fenced(self._head)}\n{notice}\n{_fenced(self._tail)}"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def render(steps: Iterable[tuple[Step, str]]) -> Iterator[str]:
    """Turn steps, each with its event's document id, into the transcript's blocks."""
    message: _Block | None = None
    noise: dict[Role, _Block] = {}  # held back, so that it does not split a streamed message
    for step, document_id in steps:
        if step.role is Role.USAGE:
            continue
        if step.role in noise:
            noise[step.role].add("\n" + step.text, document_id)
        elif step.role in (Role.OUTPUT, Role.STDERR):
            noise[step.role] = _Block(step, document_id)
        elif message and step.continues(message.step):
            message.add(step.text, document_id)
        else:
            yield from (block.render() for block in (message, *noise.values()) if block)
            message, noise = _Block(step, document_id), {}
    yield from (block.render() for block in (message, *noise.values()) if block)
