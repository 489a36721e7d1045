"""Whether a worker followed guidance, by what it did and not by what it says."""

from persona_tasks.archive.reader import Reader
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.learning.records import Evidence
from persona_tasks.events.steps import Role
from persona_tasks.events.tool_use import describe_call
from persona_tasks.learning import rules

_DEEDS = (Role.TOOL_CALL, Role.OUTPUT)  # a plain program has no tool calls, only its output


def sign_of_following(reader: Reader, marker: str) -> Evidence | None:
    """The first tool call that holds `marker`. A result that only shows the guidance is none."""
    interpreter = interpreter_for(reader)
    for event in rules.last_events(reader) if marker else ():
        for step in steps_of(reader, event, interpreter) if event.entry.chars else ():
            if step.role in _DEEDS and (
                marker in step.text or marker in describe_call(step.text)[0]
            ):
                return rules.citation(reader, event)
    return None
