"""Reads a range of a document, also where pruning has left only that range."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import structs

from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.pack.layout import KeptRange, Notes, Span
from persona_tasks.archive.pack.reader import Reader
from persona_tasks.archive.pack.seal import Sealer
from persona_tasks.archive.task import TaskArchive
from persona_tasks.capture.masking import masked_text
from persona_tasks.contract import ids
from persona_tasks.contract.errors import pruned
from persona_tasks.contract.replies import Descriptor
from persona_tasks.contract.terms import Kind


class Range(NamedTuple):
    document: Descriptor
    text: str | None  # None: the document is binary


def read_range(
    task: TaskArchive, document_id: str, start: int, chars: int, *, is_masked: bool = False
) -> Range:
    """Of a pruned task it gives no more than the kept range that `start` lies in."""
    pack = task.remains
    reader = task.reader_of(pack)
    if pack.notes.kept is None:
        document = reader.find(document_id)
        read = masked_text if is_masked else Reader.text
        text = None if document.entry.chars is None else read(reader, document, start, chars)
        return Range(reader.describe(document), text)
    for kept in pack.notes.kept:
        if kept.document.document_id == document_id and kept.start <= start < kept.end:
            copy = reader.document(kept.masked_ordinal if is_masked else kept.ordinal)
            return Range(kept.document, reader.text(copy, start - kept.start, chars))
    raise pruned(task.task_id)


def read_excerpt(task: TaskArchive, span: Span, max_chars: int | None = None) -> Range:
    chars, document_id = span.end - span.start, ids.document_id(task.task_id, span.ordinal)
    return read_range(task, document_id, span.start, min(chars, max_chars or chars), is_masked=True)


def write_kept(spans: Iterable[Span], whole: Pack, fd: int) -> None:
    """Write the pack that stays of a pruned task."""
    old, reader, kept = whole.notes, Reader(whole), []
    assert old.receipt
    # Without what may hold the task's words.
    receipt = structs.replace(old.receipt, title="", check=None, environment={})
    notes = Notes(
        receipt=receipt,
        ending=old.ending,
        ended_at=old.ended_at,
        retained=old.retained,
        messages=old.messages,
        imported=old.imported,
        kept=[],
    )
    sealer = Sealer(fd, whole.task_id, notes)
    for span in _joined(spans):
        document, where = reader.document(span.ordinal), (span.start, span.end - span.start)
        texts = [reader.text(document, *where), masked_text(reader, document, *where)]
        at = document.entry.created_at
        places = [sealer.add_text(Kind.REPORT, text.encode(), at) for text in dict.fromkeys(texts)]
        described = reader.describe(document)
        kept.append(KeptRange(described, span.start, span.end, places[0], places[-1]))
    sealer.finish(structs.replace(notes, kept=kept))


def _joined(spans: Iterable[Span]) -> Iterator[Span]:
    """Each of the given ones lies whole within one of these."""
    current = None
    for span in sorted(spans, key=structs.astuple):
        if current and span.ordinal == current.ordinal and span.start <= current.end:
            current = Span(span.ordinal, current.start, max(current.end, span.end))
            continue
        if current:
            yield current
        current = span
    if current:
        yield current
