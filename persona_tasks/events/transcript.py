"""A readable Markdown account of a task: fragments merged, long output clipped."""

import re
from collections.abc import Iterable, Iterator

from persona_tasks.events.steps import Role, Step, well_formed

CLIP_CHARS = 2000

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
}
_PROSE = (Role.MESSAGE, Role.REASONING)


class _Block:
    """Steps that read as one, and the event where they begin."""

    def __init__(self, step: Step, document_id: str) -> None:
        self.step = step
        self._document_id = document_id
        self._parts: list[str] = []
        self._chars = 0
        self.add(step.text)

    def add(self, text: str) -> None:
        if self.step.role in _PROSE:
            self._parts.append(text)
        elif self._chars < CLIP_CHARS:
            self._parts.append(text[: CLIP_CHARS - self._chars])
        self._chars += len(text)

    def render(self) -> str:
        text, name = "".join(self._parts), " ".join(self.step.name[:200].split())
        heading = _HEADINGS[self.step.role] + (f": {name}" if name else "")
        if self.step.role not in _PROSE:
            is_clipped = self._chars > len(text)
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            text = f"{fence}\n{text.rstrip()}\n{fence}"
            if is_clipped:
                text += f"\n[Clipped. The whole of it starts in {self._document_id}.]"
        return well_formed(f"## {heading}\n\n{text}\n\n")


def render(steps: Iterable[tuple[Step, str]]) -> Iterator[str]:
    """Turn steps, each with its event's document id, into the transcript's blocks."""
    message: _Block | None = None
    output: _Block | None = None  # held back, so that noise does not split a streamed message
    for step, document_id in steps:
        if step.role is Role.USAGE:
            continue
        if step.role is Role.OUTPUT:
            if output:
                output.add("\n" + step.text)
            else:
                output = _Block(step, document_id)
        elif message and step.continues(message.step):
            message.add(step.text)
        else:
            yield from (block.render() for block in (message, output) if block)
            message, output = _Block(step, document_id), None
    yield from (block.render() for block in (message, output) if block)
