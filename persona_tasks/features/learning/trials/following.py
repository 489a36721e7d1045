"""Whether a worker followed guidance, by what it did and not by what it says."""

from persona_tasks.archive.pack.reader import Reader
from persona_tasks.capture.formats.steps import StepRole
from persona_tasks.capture.formats.tool_use import describe_call
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.features.learning.contract.records import Evidence
from persona_tasks.features.learning.signals import rules

_DEEDS = (StepRole.TOOL_CALL, StepRole.OUTPUT)  # a plain program has no tool calls, only its output


def has_followed(reader: Reader, marker: str) -> tuple[bool | None, Evidence | None]:
    """With the first tool call that holds `marker`. A result that shows the guidance is none."""
    if not marker:
        return None, None
    interpreter, events = interpreter_for(reader), list(rules.last_events(reader))
    for event in events:
        for step in steps_of(reader, event, interpreter) if event.entry.chars else ():
            if step.role in _DEEDS and (
                marker in step.text or marker in describe_call(step.text)[0]
            ):
                return True, rules.citation(reader, event)
    is_read_whole = len(events) == reader.totals.events
    return False if is_read_whole else None, None
