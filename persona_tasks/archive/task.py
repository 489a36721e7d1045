"""One task's part of the archive: its pack, kept in step with budget and catalogue."""

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from persona_tasks.archive import rows
from persona_tasks.archive.budget import ENTRY_BYTES, Budget, used_bytes
from persona_tasks.archive.catalogue import Catalogue
from persona_tasks.archive.commit import CommitWriter
from persona_tasks.archive.layout import Notes, ReportNote
from persona_tasks.archive.measure import Measure, event_entry
from persona_tasks.archive.pack import Pack, damaged
from persona_tasks.archive.reader import Reader
from persona_tasks.archive.seal import write_sealed
from persona_tasks.contract import ids
from persona_tasks.contract.records import Event, Fingerprint, Receipt
from persona_tasks.contract.terms import Kind

SUMMARY_CHARS = 120


def counters(pack: Pack) -> dict[str, int]:
    """The catalogue columns that follow the pack."""
    return {
        "sealed": pack.sealed,
        "pack_bytes": pack.end,
        "used_bytes": used_bytes(pack.totals),
        "largest_bytes": pack.totals.largest_bytes,
        "document_count": pack.totals.documents,
        "event_count": pack.totals.events,
    }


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


class TaskArchive:
    """Writes to one task take turns; reads, and other tasks, never wait for them."""

    def __init__(self, task_id: str, path: Path, catalogue: Catalogue, budget: Budget) -> None:
        self.task_id = task_id
        self.ahead_of_catalogue = False
        self._path = path
        self._catalogue = catalogue
        self._budget = budget
        self._lock = threading.RLock()
        self._pack: Pack | None = None

    @property
    def pack(self) -> Pack:
        if self._pack is None:
            with self._lock:
                self._pack = self._pack or self._open()
        return self._pack

    @property
    def receipt(self) -> Receipt:
        receipt = self.pack.notes.receipt
        if receipt is None:
            raise damaged(self.task_id, "its receipt is unreadable")
        return receipt

    def reader(self) -> Reader:
        return Reader(self.pack)

    def prompt(self) -> str:
        reader = self.reader()
        return reader.read(reader.document(0)).decode()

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
        opening = report[: 64 * SUMMARY_CHARS].decode(errors="ignore").strip()
        truncated = len(opening) > SUMMARY_CHARS or len(report) > 64 * SUMMARY_CHARS
        with self._writing() as pack:
            note = ReportNote(pack.totals.documents, opening[:SUMMARY_CHARS], truncated)
            self._add(pack, Kind.REPORT, len(report), [report], Notes(report=note))

    def add_transcript(self, size: int, pieces: Iterable[bytes]) -> None:
        with self._writing() as pack:
            notes = Notes(transcript_ordinal=pack.totals.documents)
            self._add(pack, Kind.TRANSCRIPT, size, pieces, notes)

    def add_snapshot(self, path: str, source: Fingerprint, pieces: Iterable[bytes]) -> int:
        """Store a file and return its ordinal. If `pieces` raises, nothing is stored."""
        with self._writing() as pack:
            self._add(pack, Kind.SNAPSHOT, source.bytes, pieces, Notes(), path, source)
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

    def record(self) -> None:
        """Bring the catalogue's counters up to the pack. From then on a shorter pack is damage."""
        with self._lock:
            if self._pack and self.ahead_of_catalogue:
                self._catalogue.write(rows.update, self.task_id, **counters(self._pack))
                self.ahead_of_catalogue = False

    def _open(self) -> Pack:
        row = self._catalogue.read(rows.get, self.task_id)
        pack = Pack(self._path, self.task_id)
        if row.sealed and not pack.sealed:
            pack.damage = pack.damage or "its pack is older than the catalogue"
        pack.load(row.pack_bytes if row.sealed == pack.sealed else 0)
        if not pack.damage and (pack.sealed, pack.end) != (row.sealed, row.pack_bytes):
            self._budget.adjust(used_bytes(pack.totals) - row.used_bytes)
            self._pack, self.ahead_of_catalogue = pack, True
            with contextlib.suppress(sqlite3.OperationalError):  # a full disk must not stop a read
                self.record()
        return pack

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Pack]:
        with self._lock:
            yield self.pack

    def _take(self, pack: Pack, sizes: Sequence[int], *, is_report: bool = False) -> int:
        report_due = pack.notes.ending is None
        used = used_bytes(pack.totals)
        return self._budget.take(sizes, used, is_report=is_report, report_due=report_due)

    def _add(
        self,
        pack: Pack,
        kind: Kind,
        size: int,
        pieces: Iterable[bytes],
        notes: Notes,
        path: str | None = None,
        source: Fingerprint | None = None,
    ) -> None:
        def fill(writer: CommitWriter) -> Notes:
            write_document(writer, kind, pieces, path, source)
            return notes

        self._take(pack, [size], is_report=kind is Kind.REPORT)
        self._append(pack, fill, size + ENTRY_BYTES)

    def _append(self, pack: Pack, fill: Callable[[CommitWriter], Notes], charged: int) -> None:
        try:
            pack.append(fill)
        except BaseException:
            self._budget.adjust(-charged)
            raise
        self.ahead_of_catalogue = True
