"""A task as it stood when its export began, read a page at a time."""

import base64
import codecs
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

import msgspec

from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.capture.interpreting import MAX_INTERPRETED_BYTES, steps_in
from persona_tasks.contract import ids
from persona_tasks.contract.attachments import Attachment, as_told
from persona_tasks.contract.event_bytes import EventBytes, EventBytesPage
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.replies import BytePage, Descriptor, FilePage, TaskDetail
from persona_tasks.contract.terms import Kind, Origin

T = TypeVar("T")

_PAGE_ITEMS = 1000


class ExportedTask:
    """`call(action, **arguments)` performs an action. A forget or damage makes it raise."""

    def __init__(self, call: Callable[..., object], task_id: str) -> None:
        self._perform = partial(call, taskId=task_id)
        self.task = self._call("tasks.get", TaskDetail, documentLimit=1)
        # What a running task adds from here on is left out, so that all parts agree.
        first_later_id = ids.document_id(task_id, self.task.document_count)
        self.files = [
            file
            for file in self._files()
            if file.document_id < first_later_id and not self._is_superseded(file)
        ]

    @property
    def is_prompt_ai_written(self) -> bool:
        return self.task.origin is Origin.ASSISTANT

    @property
    def shortfall(self) -> str | None:
        """Why this is not all that the task did, if it is not."""
        task, capture = self.task, self.task.capture
        if capture.complete:
            return None
        if capture.error_code is None:
            return f"The task is {task.status}, and more may follow. Export it again when it ends."
        cause = f"The task's capture is incomplete ({capture.error_code})."
        return f"{cause} {task.error_message}" if task.error_message else cause

    def file(self, kind: Kind) -> Descriptor | None:
        return next((file for file in self.files if file.kind is kind), None)

    def files_of(self, kind: Kind) -> list[Descriptor]:
        return [file for file in self.files if file.kind is kind]

    def whole_prompt(self) -> str:
        """What the worker was told: the prompt, then any attachments and briefing."""
        attached = (
            as_told(Attachment(str(each.source_path), b"".join(self.content(each.document_id))))
            for each in self.files_of(Kind.ATTACHMENT)
        )
        return "".join([*self.text(Kind.PROMPT), *attached, *self.text(Kind.BRIEFING)])

    def content(self, document_id: str) -> Iterator[bytes]:
        offset: int | None = 0
        while offset is not None:
            page = self._call(
                "tasks.readChunk", BytePage, documentId=document_id, offset=offset, maxBytes=MIB
            )
            yield base64.b64decode(page.data_base64)
            offset = page.next_offset

    def text(self, kind: Kind) -> Iterator[str]:
        """Its document of this kind in pieces; nothing if the task has none."""
        if file := self.file(kind):
            yield from self.text_of(file)

    def text_of(self, file: Descriptor) -> Iterator[str]:
        return codecs.iterdecode(self.content(file.document_id), "utf-8", "replace")

    def events(self) -> Iterator[EventBytes]:
        after_seq = 0
        while limit := min(_PAGE_ITEMS, self.task.capture.after_seq - after_seq):
            page = self._call("tasks.readEvents", EventBytesPage, afterSeq=after_seq, limit=limit)
            yield from page.items
            if page.complete:  # a damaged pack can hold fewer than its card counts
                return
            after_seq = page.after_seq

    def lines(self) -> Iterator[bytes]:
        """Every event's exact bytes, each followed by a line feed."""
        for event in self.events():
            yield from self._event_content(event)
            yield b"\n"

    def steps(self) -> Iterator[tuple[Step, EventBytes]]:
        interpreter = Interpreter(is_replay=self.task.origin.is_recorded)
        for event in self.events():
            read = partial(self._event_start, event)
            for step in steps_in(read, event.bytes, event.channel, interpreter):
                yield step, event
            if event.bytes > MAX_INTERPRETED_BYTES:
                notice = f"Event {event.seq} has {event.bytes:,} bytes. Only its start is here."
                yield Step(StepRole.NOTICE, notice), event

    def refuse_if_forgotten(self) -> None:
        self._call("tasks.files", FilePage, limit=1)

    def _event_content(self, event: EventBytes) -> Iterator[bytes]:
        if event.data_base64 is None:
            yield from self.content(event.document_id)
        else:
            yield base64.b64decode(event.data_base64)

    def _event_start(self, event: EventBytes, size: int) -> bytes:
        start = b""
        for piece in self._event_content(event):
            start += piece
            if len(start) >= size:
                break
        return start[:size]

    def _is_superseded(self, file: Descriptor) -> bool:
        """A task gets a new transcript when its machine returns after the task was given up."""
        return file.kind is Kind.TRANSCRIPT and file.document_id != self.task.transcript_document_id

    def _files(self) -> Iterator[Descriptor]:
        offset: int | None = 0
        while offset is not None:
            page = self._call("tasks.files", FilePage, offset=offset, limit=_PAGE_ITEMS)
            yield from page.items
            offset = page.next_offset

    def _call(self, action: str, reply: type[T], **arguments: object) -> T:
        return msgspec.convert(self._perform(action, **arguments), reply)


def iso_time(epoch_ms: int) -> str:
    return datetime.fromtimestamp(epoch_ms / 1000, UTC).isoformat(timespec="milliseconds")
