"""Who said what a hit shows."""

from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.pack.reader import Document
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Author, Channel, Kind, Origin
from persona_tasks.features.search.contract import Speaker

_ASKERS: dict[Origin, Speaker] = {Origin.ASSISTANT: "persona", Origin.COMMAND_LINE: "owner"}
# In an import, a prompt that is no person's is another agent's.
_IN_RECORDINGS: dict[Origin, Speaker] = {Origin.IMPORT: "agent", Origin.REPLAY: "person"}
_BY_ROLE: dict[StepRole, Speaker] = {
    **dict.fromkeys((StepRole.TOOL_RESULT, StepRole.OUTPUT, StepRole.STDERR), "tool"),
    **dict.fromkeys((StepRole.INPUT, StepRole.NOTICE, StepRole.ERROR), "system"),
}


def speaker_of_event(receipt: Receipt, event: Document, steps: list[Step]) -> Speaker:
    if event.entry.channel is Channel.PERSON:
        return "person"
    if steps[0].is_prompt:
        return (_ASKERS | _IN_RECORDINGS).get(receipt.origin, "system")
    return _BY_ROLE.get(steps[0].role, "agent")


def speaker_of_document(notes: Notes, document: Document) -> Speaker:
    for message in (notes.messages or {}).values():
        if message.ordinal == document.ordinal:
            return "owner" if message.author is Author.OWNER else "persona"
    if document.entry.kind in (Kind.PROMPT, Kind.ATTACHMENT) and notes.receipt:
        if notes.imported:
            return "agent" if notes.imported.parent_task_id else "person"
        return _ASKERS.get(notes.receipt.origin, "system")
    return "tool" if document.entry.kind is Kind.CHECK else "agent"
