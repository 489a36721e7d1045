"""One task's part of the archive: its pack, kept in step with budget and catalogue."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from persona_tasks.archive.budget import ENTRY_BYTES, Budget, used_bytes
from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Catalogue
from persona_tasks.archive.catalogue.listing import follow_pack
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.commit import Commit, CommitWriter
from persona_tasks.archive.pack.file import Pack, damaged, load_pack
from persona_tasks.archive.pack.layout import Notes, ReportNote, Span, Totals
from persona_tasks.archive.pack.measure import Measure, event_entry
from persona_tasks.archive.pack.reader import Reader
from persona_tasks.archive.pack.seal import commits_of, copy_commit, write_sealed
from persona_tasks.archive.tombstones import Tombstones
from persona_tasks.contract import ids
from persona_tasks.contract.attachments import Attachment, as_told
from persona_tasks.contract.errors import Code, TaskError, pruned
from persona_tasks.contract.records import Event, Fingerprint, Receipt
from persona_tasks.contract.terms import Kind, Origin, Status
from persona_tasks.system.disk import replacing, sync_folder
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.tokens import mask

log = logging.getLogger(__name__)

SUMMARY_CHARS = 120
MAX_EXCERPTS = 1000
BRIEFING_ORDINAL = 1


def write_document(
    writer: CommitWriter,
    kind: Kind,
    pieces: Iterable[bytes],
    path: str | None = None,
    fingerprint: Fingerprint | None = None,
) -> None:
    measure = Measure(kind)
    for piece in pieces:
        measure.add(piece)
        writer.write(piece)
    writer.entries.append(measure.entry(ids.now(), path, fingerprint))


def report_note(ordinal: int, report: bytes) -> ReportNote:
    opening = mask(report[: 64 * SUMMARY_CHARS].decode(errors="ignore").strip())
    truncated = len(opening) > SUMMARY_CHARS or len(report) > 64 * SUMMARY_CHARS
    return ReportNote(ordinal, opening[:SUMMARY_CHARS], truncated)


class NewDocument(NamedTuple):
    kind: Kind
    size: int
    pieces: Iterable[bytes]


class TaskArchive:
    """Writes to one task take turns; reads, and other tasks, never wait for them."""

    def __init__(
        self, task_id: str, path: Path, catalogue: Catalogue, budget: Budget, tombstones: Tombstones
    ) -> None:
        self.task_id = task_id
        self.ahead_of_catalogue = False
        self.unrecorded_bytes = 0  # charged to the budget, but not yet in the task's row
        self._path = path
        self._catalogue = catalogue
        self._budget = budget
        self._reserve = tombstones.reserve
        self._guard = partial(tombstones.refuse, task_id)
        self._lock = threading.RLock()
        self._pack: Pack | None = None

    @property
    def pack(self) -> Pack:
        pack = self.remains
        if pack.notes.kept is not None:
            raise pruned(self.task_id)
        return pack

    @property
    def remains(self) -> Pack:
        """Its pack, even if that holds only the ranges that pruning kept."""
        self._guard()
        pack = self._pack
        if pack is None:
            with self._lock:
                self._guard()
                pack = self._pack = self._pack or self._open()
        return pack

    @property
    def open_pack(self) -> Pack | None:
        """It does not block, and is None until the pack has been opened."""
        return self._pack

    @property
    def unrecorded_totals(self) -> Totals | None:
        pack = self._pack
        return pack.totals if pack and self.ahead_of_catalogue and not pack.notes.imported else None

    @property
    def receipt(self) -> Receipt:
        receipt = self.pack.notes.receipt
        if receipt is None:
            raise damaged(self.task_id, "its receipt is unreadable")
        return receipt

    @property
    def message_count(self) -> int:
        """It does not block, and is 0 until the pack has been opened."""
        return len(self._pack.notes.messages or ()) if self._pack else 0

    def reader(self) -> Reader:
        return Reader(self.pack, self._guard)

    def reader_of(self, pack: Pack) -> Reader:
        return Reader(pack, self._guard)

    def prompt(self) -> str:
        """What the worker is told: the prompt, then any attachments and briefing."""
        reader, receipt = self.reader(), self.receipt
        first = BRIEFING_ORDINAL + bool(receipt.lesson_ids)
        documents = map(reader.document, range(first, first + receipt.attachments))
        attached = (Attachment(str(each.entry.path), reader.read(each)) for each in documents)
        return "".join([self.text(0), *map(as_told, attached), self.briefing()])

    @property
    def briefing_id(self) -> str | None:
        return ids.document_id(self.task_id, BRIEFING_ORDINAL) if self.receipt.lesson_ids else None

    def briefing(self) -> str:
        return self.text(BRIEFING_ORDINAL) if self.receipt.lesson_ids else ""

    def text(self, ordinal: int) -> str:
        reader = self.reader()
        return reader.read(reader.document(ordinal)).decode()

    def append_events(self, events: Sequence[Event]) -> int:
        """Commit as many events as fit, with their cursor. Raises if not even one does."""
        with self._writing() as pack:
            sizes = [len(event.line) for event in events]
            count = self._take(pack, sizes)

            def fill(writer: CommitWriter) -> Notes:
                for event in events[:count]:
                    writer.begin(event_entry(event))
                    writer.write(event.line)
                return Notes(cursor=events[count - 1].cursor)

            self._append(pack, fill, sum(sizes[:count]) + ENTRY_BYTES * count)
            return count

    def note(self, notes: Notes) -> None:
        with self._writing() as pack:
            self._append(pack, lambda _: notes, 0)

    def add_report(self, report: bytes) -> None:
        """Store the report, even if that takes the task or the archive past its budget."""
        self.add_documents(
            [NewDocument(Kind.REPORT, len(report), [report])],
            lambda ordinal: Notes(report=report_note(ordinal, report)),
            past_budget=True,  # refusing it would save no disk, since its run would keep it
        )

    def add_transcript(self, size: int, pieces: Iterable[bytes]) -> None:
        transcript = NewDocument(Kind.TRANSCRIPT, size, pieces)
        self.add_documents([transcript], lambda ordinal: Notes(transcript_ordinal=ordinal))

    def add_documents(
        self,
        documents: Sequence[NewDocument],
        notes: Callable[[int], Notes],
        *,
        past_budget: bool = False,
    ) -> None:
        """Commit all of them or none, with the notes for the first one's ordinal."""
        with self._writing() as pack:
            ordinal, sizes = pack.totals.documents, [each.size for each in documents]

            def fill(writer: CommitWriter) -> Notes:
                for kind, _, pieces in documents:
                    write_document(writer, kind, self._guarded(pieces))
                return notes(ordinal)

            cost = sum(sizes) + ENTRY_BYTES * len(sizes)
            if past_budget:
                self._budget.adjust(cost)
            else:
                self._take(pack, sizes, all_or_none=True)
            self._append(pack, fill, cost)

    def add_snapshot(
        self, path: str, source: Fingerprint, pieces: Iterable[bytes], redactor: Redactor
    ) -> int:
        """Store a file and return its ordinal. If `pieces` raises, nothing is stored."""
        with self._writing() as pack:

            def fill(writer: CommitWriter) -> Notes:
                name, content = redactor.text(path), redactor.stream(self._guarded(pieces))
                write_document(writer, Kind.SNAPSHOT, content, name, source)
                count = (pack.notes.file_redactions or 0) + redactor.count
                return Notes(file_redactions=count or None)

            before = pack.totals.content_bytes
            self._take(pack, [source.bytes])
            self._append(pack, fill, source.bytes + ENTRY_BYTES)
            growth = pack.totals.content_bytes - before - source.bytes  # by redaction
            self._budget.adjust(growth)
            self.unrecorded_bytes += growth
            self.record()
            return pack.totals.documents - 1

    def seal(self) -> None:
        with self._writing() as pack:
            if pack.damage:
                raise damaged(self.task_id, pack.damage)
            if pack.sealed:
                return
            self.ahead_of_catalogue = True
            try:
                write_sealed(self._path, self.reader(), pack.notes)
            finally:
                # Even a failure may have come after the rename, so follow the name.
                current = Pack(self._path, self.task_id)
                current.load(0 if current.sealed else pack.end)
                self._pack = current

    def extend(self, draft: Pack, notes: Notes) -> None:
        """Add the new end of an imported session. Its budget is the caller's care."""

        def copy(commit: Commit, writer: CommitWriter) -> Notes:
            copy_commit(reader, commit, writer)
            return Notes()

        with self._writing() as pack:
            reader = self.reader_of(draft)
            for commit in commits_of(reader):
                self._append(pack, partial(copy, commit), 0)
            if pack.notes.updated(notes) != pack.notes:
                self._append(pack, lambda _: notes, 0)
            self.record()

    def prune(self, write_kept: Callable[[Pack, int], None] | None) -> Pack | None:
        """Put a pack of the kept ranges in the place of the whole one, or else nothing."""
        with self._lock:
            self._guard()
            if write_kept is None:
                self._path.unlink(missing_ok=True)
            elif (whole := self.remains).notes.kept is None:
                with replacing(self._path) as fd:
                    write_kept(whole, fd)
            self._budget.adjust(-self.unrecorded_bytes)
            self._pack, self.ahead_of_catalogue, self.unrecorded_bytes = None, False, 0
            return write_kept and self.remains

    def held_still(self) -> contextlib.AbstractContextManager[bool]:
        """While this is held, nothing is written to the task."""
        return self._lock

    def retain(self, span: Span) -> str:
        """Put a range in the feed, and return its record id. The same range is the same record."""
        record_id = f"record-{ids.digest(self.task_id, span)[:32]}"
        with self._writing() as pack:
            retained = pack.notes.retained or {}
            if record_id not in retained:
                if len(retained) >= MAX_EXCERPTS:
                    raise TaskError(
                        Code.CAPACITY, f"A task can have at most {MAX_EXCERPTS:,} retained ranges."
                    )
                self.note(Notes(retained={record_id: span}))
            self.record()
        return record_id

    def retained_span(self, record_id: str) -> Span:
        span = (self.remains.notes.retained or {}).get(record_id)
        if span is None:
            raise damaged(self.task_id, f"{record_id} is missing")
        return span

    def record(self) -> None:
        """Bring the catalogue up to the pack. From then on a shorter pack is damage."""
        with self._lock:
            if (pack := self._pack) and self.ahead_of_catalogue:
                write = partial(self._catalogue.write, follow_pack, pack)
                if self._reserve.backing(write):
                    self.ahead_of_catalogue, self.unrecorded_bytes = False, 0

    def reopen(self) -> tuple[Pack, TaskRow]:
        """A second view of the pack, read afresh from the disk, and its row at that instant."""
        with self._lock:
            _ = self.remains
            self.record()
            row = self._catalogue.read(rows.get, self.task_id)
            known = None if row.status is Status.PRUNED else row
            return load_pack(self._path, self.task_id, known, repair=False), row

    def erase(self) -> None:
        """Remove a revoked task's pack. This waits for a write in progress, which fails first."""
        with self._lock:
            self._budget.adjust(-self.unrecorded_bytes)
            self._pack, self.ahead_of_catalogue, self.unrecorded_bytes = None, False, 0
            self._path.unlink(missing_ok=True)
            sync_folder(self._path.parent)

    def _open(self) -> Pack:
        row = self._catalogue.read(rows.get, self.task_id)
        if row.status is Status.PRUNED:  # its row may count the pack from before
            if not self._path.exists():
                raise pruned(self.task_id)
            return load_pack(self._path, self.task_id, repair=False)
        pack = load_pack(self._path, self.task_id, row)
        if not pack.damage and (pack.sealed, pack.end) != (row.sealed, row.pack_bytes):
            if row.origin is not Origin.IMPORT:
                self.unrecorded_bytes = used_bytes(pack.totals) - row.used_bytes
                self._budget.adjust(self.unrecorded_bytes)
            self._pack, self.ahead_of_catalogue = pack, True
            try:
                self.record()
            except sqlite3.OperationalError:  # a full disk must not stop a read
                log.exception("the catalogue cannot follow the pack of %s yet", self.task_id)
        return pack

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Pack]:
        with self._lock:
            yield self.pack

    def _take(self, pack: Pack, sizes: Sequence[int], *, all_or_none: bool = False) -> int:
        used, report_due = used_bytes(pack.totals), pack.notes.ending is None
        return self._budget.take(sizes, used, report_due=report_due, all_or_none=all_or_none)

    def _guarded(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self._guard()
            yield piece

    def _append(self, pack: Pack, fill: Callable[[CommitWriter], Notes], charged: int) -> None:
        try:
            pack.append(fill)
        except BaseException:
            self._budget.adjust(-charged)
            raise
        self.ahead_of_catalogue = True
        self.unrecorded_bytes += charged
