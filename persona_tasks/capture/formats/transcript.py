"""A readable Markdown account of a task: fragments merged, long output clipped."""

import re
from collections.abc import Iterable, Iterator

from msgspec import structs

from persona_tasks.capture.formats.blocks import PROSE, Block, Joiner
from persona_tasks.capture.formats.steps import Step, StepRole, well_formed

_FENCE = re.compile("```+")
# What a Markdown viewer would run or load: HTML and images.
ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[")
# What could pass for a section, or swallow those that follow: headings, beside fences.
_HEADING = re.compile(r"[\n\r][ \t]*(?:#{1,2}(?!#)|[=-]+[ \t]*(?:$|\r))", re.M)
_HEADINGS = {
    StepRole.INPUT: "Input to the worker",
    StepRole.MESSAGE: "Worker",
    StepRole.REASONING: "Reasoning",
    StepRole.TOOL_CALL: "Tool call",
    StepRole.TOOL_RESULT: "Tool result",
    StepRole.CHANGE: "File written",
    StepRole.ERROR: "Error",
    StepRole.NOTICE: "Notice from the runner",
    StepRole.ENDING: "End of turn",
    StepRole.OUTPUT: "Output",
    StepRole.STDERR: "Standard error",
}


def render(steps: Iterable[tuple[Step, str]]) -> Iterator[str]:
    """Turn steps, each with its event's document id, into the transcript's blocks."""
    joiner = Joiner[str]()
    for step, document_id in steps:
        if step.role is StepRole.UNKNOWN:
            step = structs.replace(step, role=StepRole.OUTPUT, name="")
        if step.role in _HEADINGS:
            yield from map(_render, joiner.add(step, document_id))
    yield from map(_render, joiner.close())


def _render(block: Block[str]) -> str:
    name = " ".join(block.step.name[:200].split())
    if ACTIVE.search(name):
        name = f"{_fence_for(name)} {name} {_fence_for(name)}"
    heading = _HEADINGS[block.step.role] + (f": {name}" if name else "")
    text = _contained(block.head) if block.step.role in PROSE else _clipped(block)
    return well_formed(f"## {heading}\n\n{text}\n\n")


def _contained(prose: str) -> str:
    has_fence = "```" in prose or "~~~" in prose
    is_active = ("<" in prose or "![" in prose) and ACTIVE.search(prose)
    return _fenced(prose) if has_fence or is_active or _HEADING.search(f"\n{prose}") else prose


def _clipped(block: Block[str]) -> str:
    if not block.left_out:
        return _fenced(block.head + block.tail)
    where = " to ".join(dict.fromkeys((block.first, block.last)))
    notice = f"[Clipped: {block.left_out:,} characters. The whole of it is in {where}.]"
    return f"{_fenced(block.head)}\n{notice}\n{_fenced(block.tail)}"


def _fenced(text: str) -> str:
    fence = _fence_for(text)
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _fence_for(text: str) -> str:
    return "`" * (max(map(len, _FENCE.findall(text))) + 1) if "```" in text else "```"
