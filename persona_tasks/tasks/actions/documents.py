"""Actions that read documents, and the one that adds a file."""

import base64
from itertools import islice

from anyio.to_thread import run_sync

from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.archive.store import Archive
from persona_tasks.capture.ranges import read_range
from persona_tasks.contract import replies, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import Origin
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.choice import refuse_foreign
from persona_tasks.tasks.naming import document_id_of
from persona_tasks.tasks.scheduler import Scheduler

_PREVIEW_CHARS = 4000


actions = Actions()


@actions.add(tool="persona_task.read", owner="tasks.read", repeatable=True)
def read(archive: Archive, call: Call, request: requests.Read) -> replies.TextPage:
    """A page of a document's text.

    A binary document has `text: null` and `binary: true`. For a persona, tokens of known shapes are
    masked with `*`.
    """
    task, where = archive.task(request.task_id), (request.offset, request.max_chars)
    document_id = document_id_of(archive, request.task_id, request.document_id)
    descriptor, text = read_range(task, document_id, *where, is_masked=call.is_persona)
    _check_sha256(descriptor, request.expected_sha256)
    next_offset = None
    if text is not None and descriptor.chars is not None:
        _check_offset(request.offset, descriptor.chars, "characters")
        next_offset = _next(request.offset + len(text), descriptor.chars)
    return extend(
        descriptor,
        replies.TextPage,
        task_id=request.task_id,
        text=text,
        binary=text is None,
        offset=request.offset,
        next_offset=next_offset,
        complete=next_offset is None,
        total_chars=descriptor.chars,
    )


@actions.add(owner="tasks.readChunk", repeatable=True)
def read_chunk(archive: Archive, request: requests.ReadChunk) -> replies.BytePage:
    """A range of a document's bytes."""
    reader = archive.task(request.task_id).reader()
    document_id = document_id_of(archive, request.task_id, request.document_id)
    document, descriptor = checked(reader, document_id, request.sha256)
    _check_offset(request.offset, descriptor.bytes, "bytes")
    data = reader.read(document, request.offset, request.offset + request.max_bytes)
    next_offset = _next(request.offset + len(data), descriptor.bytes)
    return replies.BytePage(
        document_id=document_id,
        sha256=descriptor.sha256,
        data_base64=base64.b64encode(data).decode(),
        offset=request.offset,
        next_offset=next_offset,
        total_bytes=descriptor.bytes,
        complete=next_offset is None,
    )


@actions.add(owner="tasks.events", repeatable=True)
def events(archive: Archive, request: requests.GetEvents) -> replies.EventPage:
    """The events after a seq.

    Each has its first 4,000 characters. `complete` means that there are no more yet.
    """
    reader = archive.task(request.task_id).reader()
    items = []
    for event in islice(reader.events(request.after_seq), request.limit):
        text = None if event.entry.chars is None else reader.text(event, 0, _PREVIEW_CHARS)
        items.append(extend(reader.describe(event), replies.EventPreview, text=text))
    after_seq = request.after_seq + len(items)
    return replies.EventPage(items, after_seq, complete=after_seq >= reader.totals.events)


@actions.add(tool="persona_task.archive_file", owner="tasks.archiveFile", long=True)
async def archive_file(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    call: Call,
    request: requests.ArchiveFile,
) -> replies.Snapshot:
    """Snapshot a file."""
    task = archive.task(request.task_id)
    receipt = await run_sync(lambda: task.receipt)
    if receipt.origin is Origin.IMPORT:
        raise TaskError(Code.INVALID, "An imported session takes no files. Name a delegated task.")
    if call.is_persona and not receipt.queue:
        await run_sync(refuse_foreign, receipt.workspace, call.folder, settings, archive.home)
    ordinal = await scheduler.sites.of_task(receipt).snapshot(receipt, request.path)
    scheduler.tracker.tell_of_documents(request.task_id)
    reader = await run_sync(task.reader)
    document = await run_sync(reader.document, ordinal)
    path, fingerprint = document.entry.path, document.entry.fingerprint
    assert path and fingerprint
    return replies.Snapshot(request.task_id, reader.describe(document), True, path, fingerprint)


def checked(
    reader: Reader, document_id: str, sha256: str | None
) -> tuple[Document, replies.Descriptor]:
    document = reader.find(document_id)
    descriptor = reader.describe(document)
    _check_sha256(descriptor, sha256)
    return document, descriptor


def _check_sha256(document: replies.Descriptor, sha256: str | None) -> None:
    if sha256 not in (None, document.sha256):
        raise TaskError(
            Code.SOURCE_CHANGED,
            f"{document.document_id} does not have the SHA-256 that you expect. "
            "Check the id and the SHA.",
        )


def _check_offset(offset: int, total: int, unit: str) -> None:
    if offset > total:
        raise TaskError(Code.PAGE, f"The document has {total:,} {unit}. Use a smaller offset.")


def _next(end: int, total: int) -> int | None:
    return end if end < total else None
