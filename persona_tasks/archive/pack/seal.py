"""Rewrite a finished pack with full chunks, and a footer that spares readers the scan."""

from collections.abc import Iterator
from pathlib import Path

from persona_tasks.archive.pack.commit import Commit, CommitWriter
from persona_tasks.archive.pack.layout import (
    CHUNK_BYTES,
    HEADER_BYTES,
    Directory,
    Notes,
    Totals,
    encode_header,
)
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.system.disk import replacing, write_at

# A read decodes one commit's index, so these bound the cost of a read in a task of any size.
_COMMIT_ENTRIES = 1024
_COMMIT_BYTES = 8 * 1024 * 1024
# From this size on, a commit's chunks are nearly all full, and compressing again gains nothing.
_COPIED_BYTES = 4 * CHUNK_BYTES


def write_sealed(path: Path, reader: Reader, notes: Notes) -> None:
    with replacing(path) as fd:
        sealer = _Sealer(fd, reader, notes)
        for commit in _commits(reader):
            entries = commit.index.entries
            if commit.chunk_starts[-1] >= _COPIED_BYTES and len(entries) <= _COMMIT_ENTRIES:
                sealer.copy(commit)
            else:
                for ordinal, entry in enumerate(entries, commit.first_ordinal):
                    sealer.add(Document(ordinal, entry, commit))
        sealer.finish()


def _commits(reader: Reader) -> Iterator[Commit]:
    ordinal = 0
    while ordinal < reader.totals.documents:
        commit = reader.document(ordinal).commit
        yield commit
        ordinal = commit.index.totals.documents


class _Sealer:
    def __init__(self, fd: int, reader: Reader, notes: Notes) -> None:
        self._fd = fd
        self._reader = reader
        self._notes = notes
        self._directory = Directory()
        self._writer = CommitWriter(fd, reader.task_id, HEADER_BYTES, 1, Totals())

    def add(self, document: Document) -> None:
        writer = self._writer
        writer.begin(document.entry)
        for piece in self._reader.pieces(document):
            writer.write(piece)
        if len(writer.entries) >= _COMMIT_ENTRIES or writer.content_bytes >= _COMMIT_BYTES:
            self._end_commit()

    def copy(self, commit: Commit) -> None:
        self._end_commit()
        self._writer.entries += commit.index.entries
        for chunk, frame in self._reader.frames(commit):
            self._writer.copy(chunk, frame)
        self._end_commit()

    def finish(self) -> None:
        self._end_commit()
        footer = self._writer.finish(self._notes, self._directory)
        write_at(self._fd, encode_header(self._reader.task_id, footer.offset), 0)

    def _end_commit(self) -> None:
        if not self._writer.entries:
            return
        # The first commit repeats the notes, so that they outlive a lost footer.
        commit = self._writer.finish(Notes() if self._directory.offsets else self._notes)
        totals, task_id = commit.index.totals, self._reader.task_id
        self._directory.add(commit.offset, totals)
        self._writer = CommitWriter(self._fd, task_id, commit.end, commit.number + 1, totals)
