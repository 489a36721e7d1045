"""Picks the blocks of one kind out of a timeline, each call together with its result."""

import re
from typing import Generic

from persona_tasks.capture.formats import tool_use
from persona_tasks.capture.formats.blocks import Block, Place
from persona_tasks.capture.formats.steps import StepRole
from persona_tasks.contract.timeline import Only

_REMEMBERED_CALLS = 64
_EXIT_CODE = re.compile(r"\[exit code -?[1-9]\d*\]\s*$")
_COMPLAINT = re.compile(r"error|fail|fatal|panic|exception|traceback", re.I)


def is_error(block: Block[Place]) -> bool:
    """Agents also write their logs to standard error, so that counts only by its words."""
    step = block.step
    if step.role is StepRole.STDERR:
        return bool(_COMPLAINT.search(block.head + block.tail))
    if step.role is StepRole.TOOL_RESULT and _EXIT_CODE.search(block.head + block.tail):
        return True
    return step.failed or step.role in (StepRole.ERROR, StepRole.DAMAGED)


class Sieve(Generic[Place]):
    """It is given the blocks in order."""

    def __init__(self, only: Only | None) -> None:
        self.awaited: dict[str | None, Block[Place]] = {}  # kept calls without a result so far
        self._only = only
        self._passed_over: dict[str | None, Block[Place]] = {}

    def sift(self, blocks: list[Block[Place]]) -> list[Block[Place]]:
        return [kept for block in blocks for kept in self._kept(block)] if self._only else blocks

    def _kept(self, block: Block[Place]) -> list[Block[Place]]:
        role, key = block.step.role, block.step.key
        if role is StepRole.TOOL_RESULT and key in self.awaited:
            del self.awaited[key]
            return [block]
        is_wanted = self._is_wanted(block)
        if role is StepRole.TOOL_CALL:
            calls = self.awaited if is_wanted else self._passed_over
            calls[key] = block
            if len(calls) > _REMEMBERED_CALLS:
                del calls[next(iter(calls))]
        elif is_wanted and key and (call := self._passed_over.pop(key, None)):
            return [call, block]
        return [block] if is_wanted else []

    def _is_wanted(self, block: Block[Place]) -> bool:
        step = block.step
        is_call = step.role is StepRole.TOOL_CALL
        match self._only:
            case "requests":
                return step.is_prompt
            case "messages":
                return step.is_prompt or step.role is StepRole.MESSAGE
            case "edits":
                has_edits = is_call and tool_use.describe_call(step.text)[1] != ""
                return has_edits or step.role is StepRole.CHANGE
            case "commands":
                return is_call and tool_use.is_command(step)
        return is_error(block)
