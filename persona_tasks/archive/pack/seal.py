"""A finished pack has full chunks, and a footer that spares readers the scan."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from persona_tasks.archive.pack.commit import Commit, CommitWriter
from persona_tasks.archive.pack.layout import (
    CHUNK_BYTES,
    HEADER_BYTES,
    Directory,
    Entry,
    Notes,
    Totals,
    encode_header,
)
from persona_tasks.archive.pack.measure import Measure
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.contract.terms import Kind
from persona_tasks.system.disk import replacing, write_at

# A read decodes one commit's index, so these bound the cost of a read in a task of any size.
_COMMIT_ENTRIES = 1024
_COMMIT_BYTES = 8 * 1024 * 1024
# From this size on, a commit's chunks are nearly all full, and compressing again gains nothing.
_COPIED_BYTES = 4 * CHUNK_BYTES


def write_sealed(path: Path, reader: Reader, notes: Notes) -> None:
    with replacing(path) as fd:
        sealer = Sealer(fd, reader.task_id, notes)
        for commit in commits_of(reader):
            entries = commit.index.entries
            if commit.chunk_starts[-1] >= _COPIED_BYTES and len(entries) <= _COMMIT_ENTRIES:
                sealer.copy(reader, commit)
            else:
                for ordinal, entry in enumerate(entries, commit.first_ordinal):
                    sealer.add(entry, reader.pieces(Document(ordinal, entry, commit)))
        sealer.finish(notes)


def commits_of(reader: Reader) -> Iterator[Commit]:
    """Those that hold documents."""
    ordinal = 0
    while ordinal < reader.totals.documents:
        commit = reader.document(ordinal).commit
        yield commit
        ordinal = commit.index.totals.documents


def copy_commit(reader: Reader, commit: Commit, writer: CommitWriter) -> None:
    writer.entries += commit.index.entries
    for chunk, frame in reader.frames(commit):
        writer.copy(chunk, frame)


class Sealer:
    """Writes a sealed pack into an empty file, and syncs nothing.

    The first commit has `notes`, so that the task outlives a lost footer.
    """

    def __init__(self, fd: int, task_id: str, notes: Notes) -> None:
        self.documents = 0
        self._fd = fd
        self._task_id = task_id
        self._notes = notes
        self._directory = Directory()
        self._writer = CommitWriter(fd, task_id, HEADER_BYTES, 1, Totals())

    def add(self, entry: Entry, pieces: Iterable[bytes]) -> None:
        writer = self._writer
        writer.begin(entry)
        for piece in pieces:
            writer.write(piece)
        self.documents += 1
        if len(writer.entries) >= _COMMIT_ENTRIES or writer.content_bytes >= _COMMIT_BYTES:
            self._end_commit()

    def add_text(self, kind: Kind, text: bytes, at: int) -> int:
        """Returns its ordinal."""
        measure = Measure(kind)
        measure.add(text)
        self.add(measure.entry(at), [text])
        return self.documents - 1

    def copy(self, reader: Reader, commit: Commit) -> None:
        self._end_commit()
        copy_commit(reader, commit, self._writer)
        self.documents += len(commit.index.entries)
        self._end_commit()

    def finish(self, notes: Notes) -> None:
        self._end_commit()
        footer = self._writer.finish(notes, self._directory)
        write_at(self._fd, encode_header(self._task_id, footer.offset), 0)

    def _end_commit(self) -> None:
        if not self._writer.entries:
            return
        commit = self._writer.finish(Notes() if self._directory.offsets else self._notes)
        totals = commit.index.totals
        self._directory.add(commit.offset, totals)
        self._writer = CommitWriter(self._fd, self._task_id, commit.end, commit.number + 1, totals)
