"""Joins steps that read as one: the fragments of a message, or a run of output lines."""

from typing import Generic, TypeVar

from msgspec import structs

from persona_tasks.capture.formats.retelling import Retellings
from persona_tasks.capture.formats.steps import Step, StepRole

Place = TypeVar("Place")

PROSE = (StepRole.MESSAGE, StepRole.REASONING)

_NOISE = (StepRole.OUTPUT, StepRole.STDERR, StepRole.OTHER, StepRole.DAMAGED)
_TOOL = (StepRole.TOOL_CALL, StepRole.TOOL_RESULT)
_OPEN_BLOCKS = 32
# Long output keeps its end too, because that is where errors are.
_HEAD_CHARS = _TAIL_CHARS = 1000


class Block(Generic[Place]):
    """Prose is kept whole. Of anything else there are `head`, `tail` and a count."""

    def __init__(self, step: Step, place: Place) -> None:
        self.step = step
        self.first = self.last = place
        self.steps = self.chars = 0
        self.tail = ""
        self._head: list[str] = []
        self.add(step.text, place)

    @property
    def head(self) -> str:
        return "".join(self._head)

    @property
    def left_out(self) -> int:
        return self.chars - len(self.head) - len(self.tail)

    def add(self, text: str, place: Place) -> None:
        room = len(text) if self.step.role in PROSE else max(0, _HEAD_CHARS - self.chars)
        if room:
            self._head.append(text[:room])
        self.tail = (self.tail + text[room:])[-_TAIL_CHARS:]
        self.steps, self.chars, self.last = self.steps + 1, self.chars + len(text), place


class Joiner(Generic[Place]):
    def __init__(self) -> None:
        self.open: list[Block[Place]] = []  # those that a later step could still extend
        self._retellings = Retellings()

    def add(self, told: Step, place: Place) -> list[Block[Place]]:
        """Returns the blocks that this step finishes.

        Noise does not split a streamed message, nor does one running call split another.
        """
        step = self._retellings.news(told)
        if step is None or step.role is StepRole.USAGE:
            return []
        for position, block in enumerate(self.open):
            if step.role in _NOISE and step.role is block.step.role:
                block.add("\n" + step.text, place)
                return []
            if step.role in _TOOL and (step.role, step.key) == (block.step.role, block.step.key):
                self.open[position] = _updated(block, step, place)
                return [] if step.fragment else self.close()
            if step.continues(block.step):
                block.add(step.text, place)
                return []
        finished = [] if self._runs_beside_open_blocks(step) else self.close()
        is_open = step.fragment or step.role in _NOISE
        (self.open if is_open else finished).append(Block(step, place))
        return finished

    def close(self) -> list[Block[Place]]:
        finished, self.open = self.open, []
        return finished

    def _runs_beside_open_blocks(self, step: Step) -> bool:
        if step.role in _TOOL and step.fragment and len(self.open) < _OPEN_BLOCKS:
            return not any(block.step.role in PROSE for block in self.open)
        return step.role in _NOISE


def _updated(block: Block[Place], step: Step, place: Place) -> Block[Place]:
    """A call or its output, with what a later step tells of it."""
    earlier = block.step
    if step.role is StepRole.TOOL_CALL:
        return Block(step, block.first)
    if step.retells and earlier.retells:
        first, block = block.first, Block(step, place)
        block.first = first
    else:
        block.add(f"\n{step.text}" if earlier.retells and step.text else step.text, place)
    block.step = structs.replace(step, failed=step.failed or earlier.failed)
    return block
