"""What a session's lines add up to, as the notes of its task."""

from collections.abc import Container
from pathlib import Path

from msgspec import structs

from persona_tasks.archive.pack.layout import ImportNote, Notes
from persona_tasks.archive.provenance import message_node
from persona_tasks.capture.formats.interpret import Interpreter, time_of
from persona_tasks.capture.formats.session import LOGS, Course, best_title, ending_at, first_prompt
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, well_formed
from persona_tasks.capture.interpreting import MAX_INTERPRETED_BYTES
from persona_tasks.contract import ids
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Origin, Provenance
from persona_tasks.features.history.calls import CallCollector, Calls, add_up
from persona_tasks.features.history.heads import Head, clean_id, earlier_ids, task_id_of
from persona_tasks.features.history.sources import number_of

_FOLDER_CHARS = 4096


class Summary:
    """It is given the lines as they are stored, in order."""

    def __init__(self, head: Head, task_id: str, path: Path) -> None:
        self.at = head.started_at  # the time of the latest line that gave one
        self.collector = CallCollector()
        self._head, self._task_id, self._path = head, task_id, path
        self._log = next(kind for kind in LOGS if kind.agent == head.agent)()
        self._interpreter, self._course = Interpreter(), Course()
        self._started_at = self._ended_at = head.started_at
        self._prompt = self._first_words = ""
        self._last_words: list[Step] = []
        self._lines = 0

    def add(self, line: bytes) -> bool:
        """Returns whether the line holds a person's message."""
        self._lines += 1
        event = parse_object(line) if len(line) <= MAX_INTERPRETED_BYTES else None
        if event is None:
            return False
        if at := time_of(event):
            self.at, self._started_at = at, min(at, self._started_at)
            self._ended_at = max(at, self._ended_at)
        log, has_prompt = self._log, False
        log.add(event)
        steps = self._interpreter.steps_of_event(event, line)
        self._course.add(steps)
        for step in steps:
            if step.usage:
                key = log.call_key(event, step) or (self._task_id, self._lines)
                self.collector.add(number_of(log.agent, key), self.at, step.name or log.model, step)
            elif step.role is StepRole.MESSAGE and step.text.strip() and not step.retells:
                self._first_words = self._first_words or step.text.strip()
                is_same = step.key and self._last_words and self._last_words[-1].key == step.key
                self._last_words = [*self._last_words, step] if is_same else [step]
            elif step.is_prompt:
                has_prompt, self._prompt = True, self._prompt or first_prompt([step])
        if has_prompt and (message_id := log.message_id(event)):
            log.message_ids.add(message_id)
        return has_prompt and log.is_persons(event)

    def report(self) -> bytes:
        texts = dict.fromkeys(step.text for step in self._last_words)
        return well_formed("\n\n".join(texts)).encode()

    def notes(self) -> Notes:
        head, log = self._head, self._log
        log.look_around(self._path)
        whole = structs.replace(head, earlier_ids=earlier_ids(log, head.session_id))
        first = first_notes(head, self._task_id)
        assert first.receipt
        receipt = structs.replace(
            first.receipt,
            created_at=self._started_at,
            title=best_title((log.given_title, log.made_title), self._prompt or self._first_words)
            or head.session_id,
            workspace=log.folder and well_formed(log.folder[:_FOLDER_CHARS]).replace("\0", ""),
            derived_from=tuple(
                sorted(head.sources | whole.sources | self._messages(head.session_id))
            ),
        )
        told = Notes(
            receipt=receipt,
            started_at=self._started_at,
            ended_at=self._ended_at,
            ending=ending_at(self._course.stop),
        )
        return with_usage(first.updated(told), self.collector.calls)

    def inherited_messages(self) -> set[str]:
        """The nodes that its prompts have in the sessions that it may have copied them from."""
        earlier = earlier_ids(self._log, self._head.session_id)
        return {node for each in earlier for node in self._messages(each)}

    def _messages(self, session_id: str) -> set[str]:
        refs = (SourceRef(session_id, clean_id(each)) for each in self._log.message_ids)
        return set(map(message_node, refs))


def first_notes(head: Head, task_id: str) -> Notes:
    """What is known before its lines are read."""
    receipt = Receipt(
        task_id=task_id,
        session_id=f"session-{ids.digest(task_id)[:32]}",
        request_key=task_id,
        request_digest=head.opening,
        created_at=head.started_at,
        origin=Origin.IMPORT,
        provenance=Provenance.SESSION,
        title=head.session_id,
        worker=head.agent,
        parent_session_id=head.parent_id,
        derived_from=tuple(sorted(head.sources)),
    )
    parent_task_id = head.parent_id and task_id_of(head.agent, head.parent_id)
    return Notes(
        receipt=receipt,
        imported=ImportNote(head.session_id, parent_task_id),
        ending=ending_at(None),
        ended_at=head.started_at,
    )


def with_usage(notes: Notes, calls: Calls, but: Container[int] = ()) -> Notes:
    """`but` has the calls that other sessions count."""
    assert notes.ending and notes.imported
    counted = add_up(calls, but)
    model = counted.model or notes.ending.model
    ending = structs.replace(
        notes.ending, model=model, usage=counted.total, usage_by_model=counted.by_model
    )
    return structs.replace(
        notes, ending=ending, imported=structs.replace(notes.imported, spent=counted.shares)
    )
