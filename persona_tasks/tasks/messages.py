"""The messages that `send` gives a task: how one is stored, and what became of it.

A message is stored before its runner can see it, and only the runner says that it was delivered.
So a daemon can die at any step, and the next one offers the same message again.
"""

import sqlite3

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.layout import MessageNote, Notes
from persona_tasks.archive.store import Archive, source_forgotten
from persona_tasks.archive.task import NewDocument, TaskArchive
from persona_tasks.contract import ids
from persona_tasks.contract.activity import MOST_MESSAGES, Activity, Message
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Author, Delivery, Kind, Origin, Status
from persona_tasks.tasks.intake import unforgotten
from persona_tasks.tasks.states import TERMINAL, has_ended

ENDED_ADVICE = "To go on with its conversation, create a task with afterTaskId"


def obstacle(row: TaskRow, notes: Notes, activity: Activity, *, is_agent: bool) -> str | None:
    """Why a task takes no message, if it does not."""
    if not is_agent or row.origin.is_recorded:
        return "That task's worker is no agent, and takes no message."
    if row.origin is Origin.LEARNING:
        return "That task is part of a trial or a distillation, which a message would distort."
    if row.held:
        return "That task waits for the owner's consent to its prompt. Send it once that is given."
    is_over = row.status in TERMINAL or has_ended(row.status, row.capture) or notes.ending
    if is_over or row.cancel_requested_at or not activity.takes_messages:
        return f"That task's worker has ended. {ENDED_ADVICE}: {row.task_id}."
    if len(notes.messages or ()) >= MOST_MESSAGES:
        return f"A task takes at most {MOST_MESSAGES} messages. {ENDED_ADVICE}."
    return None


def find(task: TaskArchive, request_key: str | None, text: str) -> int | None:
    """The number of the message that this request has stored already."""
    for number, note in (task.pack.notes.messages or {}).items():
        if request_key and note.request_key == request_key:
            if task.text(note.ordinal) != text:
                raise TaskError(
                    Code.REQUEST_CONFLICT, "This call has sent another text. Make a new call."
                )
            return number
    return None


def store(
    archive: Archive,
    task: TaskArchive,
    text: str,
    caller: Caller,
    *,
    author: Author,
    request_key: str | None,
    question_id: str | None,
    redactions: int,
) -> int:
    """Returns its number. One at a time for each task.

    Its sources are linked first, so that a forget of one takes the task from then on.
    """
    notes, (refs, record_ids) = task.pack.notes, unforgotten(caller, archive.tombstones)
    earlier: list[Receipt | MessageNote] = [task.receipt, *(notes.messages or {}).values()]
    known = {source for each in earlier for source in (*each.source_refs, *each.source_record_ids)}
    number = len(notes.messages or ()) + 1

    def noted(ordinal: int) -> Notes:
        note = MessageNote(
            ordinal=ordinal,
            author=author,
            sent_at=ids.now(),
            request_key=request_key,
            question_id=question_id,
            parent_session_id=caller.session_id,
            source_refs=tuple(each for each in refs if each not in known),
            source_record_ids=tuple(each for each in record_ids if each not in known),
            redactions=redactions,
        )
        return Notes(messages={number: note})

    sources = provenance.context_nodes(caller.session_id, refs, record_ids)
    try:
        archive.catalogue.write(provenance.link, sources, task.task_id)
    except sqlite3.IntegrityError:
        raise source_forgotten() from None
    task.add_documents([NewDocument(Kind.MESSAGE, len(text.encode()), [text.encode()])], noted)
    return number


def for_runner(task: TaskArchive, number: int) -> Message:
    note = (task.pack.notes.messages or {})[number]
    return Message(number, task.text(note.ordinal), note.question_id)


def delivery_of(number: int, notes: Notes, activity: Activity) -> Delivery:
    if ending := notes.ending:
        told = ending.deliveries.get(number, Delivery.QUEUED)
        if told is not Delivery.QUEUED:
            return told
        return Delivery.UNKNOWN if ending.status is Status.UNKNOWN else Delivery.UNDELIVERED
    unseen = Delivery.QUEUED if activity.takes_messages else Delivery.UNDELIVERED
    return activity.deliveries.get(number, unseen)
