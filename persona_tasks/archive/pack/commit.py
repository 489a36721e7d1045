"""One commit: a head, content in compressed chunks, and the index that describes it."""

import hashlib
import os
from functools import cached_property
from itertools import accumulate

import msgspec
import zstandard
from xxhash import xxh3_64

from persona_tasks.archive.pack.layout import (
    CHUNK_BYTES,
    COMMIT_MAGIC,
    HEAD,
    HEAD_BYTES,
    Chunk,
    Directory,
    Entry,
    Index,
    Notes,
    Totals,
    codecs,
    commit_checksum,
    frame_of,
)
from persona_tasks.contract.terms import Kind
from persona_tasks.system.disk import write_at

_IO_BYTES = 1024 * 1024
_encode_index = msgspec.msgpack.Encoder().encode
_decode_index = msgspec.msgpack.Decoder(Index).decode


class Commit:
    def __init__(self, offset: int, end: int, number: int, checksum: int, index: Index) -> None:
        self.offset = offset
        self.end = end
        self.number = number
        self.index = index
        self.first_ordinal = index.totals.documents - len(index.entries)
        self._data_checksum = checksum

    @cached_property
    def entry_starts(self) -> list[int]:
        """Where each document starts in the content."""
        return [0, *accumulate(entry.size for entry in self.index.entries)]

    @cached_property
    def entry_seqs(self) -> list[int]:
        """For each document, the number of events in the pack up to and including it."""
        flags = [entry.is_event for entry in self.index.entries]
        return list(accumulate(flags, initial=self.index.totals.events - sum(flags)))[1:]

    @cached_property
    def chunk_starts(self) -> list[int]:
        """Where each chunk starts in the content."""
        return [0, *accumulate(chunk.size for chunk in self.index.chunks)]

    @cached_property
    def _chunk_offsets(self) -> list[int]:
        stored = (chunk.stored_bytes for chunk in self.index.chunks)
        return list(accumulate(stored, initial=self.offset + HEAD_BYTES))

    def read_chunk(self, fd: int, position: int) -> bytes | None:
        """A chunk's content, or None if it does not match its SHA-256."""
        return checked_content(self.index.chunks[position], self.read_frame(fd, position))

    def read_frame(self, fd: int, position: int) -> bytes:
        """A chunk as it is stored, unchecked."""
        return os.pread(fd, self.index.chunks[position].stored_bytes, self._chunk_offsets[position])

    def data_is_intact(self, fd: int) -> bool:
        checksum = xxh3_64()
        start, end = self._chunk_offsets[0], self._chunk_offsets[-1]
        for offset in range(start, end, _IO_BYTES):
            checksum.update(os.pread(fd, min(_IO_BYTES, end - offset), offset))
        return checksum.intdigest() == self._data_checksum


def checked_content(chunk: Chunk, frame: bytes) -> bytes | None:
    try:
        if zstandard.frame_content_size(frame) != chunk.size:
            return None  # a damaged size could ask for any amount of memory
        content = codecs.decompress(frame)
    except zstandard.ZstdError:
        return None
    return content if hashlib.sha256(content).digest() == chunk.sha256 else None


def read_commit(fd: int, task_id: str, offset: int) -> Commit | None:
    """The commit at `offset`, or None if no valid head and index are there."""
    head = os.pread(fd, HEAD_BYTES, offset)
    if len(head) < HEAD_BYTES:
        return None
    magic, number, data_bytes, index_bytes, data_checksum = HEAD.unpack_from(head)
    end = offset + HEAD_BYTES + data_bytes + index_bytes
    if magic != COMMIT_MAGIC or end > os.fstat(fd).st_size:
        return None
    frame = os.pread(fd, index_bytes, end - index_bytes)
    if commit_checksum(task_id, offset, head[: HEAD.size], frame) != head[HEAD.size :]:
        return None
    return Commit(offset, end, number, data_checksum, _decode_index(codecs.decompress(frame)))


class CommitWriter:
    """Streams one commit into a file. Nothing is valid until `finish`, and nothing is synced."""

    def __init__(self, fd: int, task_id: str, offset: int, number: int, before: Totals) -> None:
        self.entries: list[Entry] = []
        self.content_bytes = 0
        self._fd = fd
        self._task_id = task_id
        self._offset = offset
        self._number = number
        self._before = before
        self._chunks: list[Chunk] = []
        self._open_chunk = bytearray()
        self._unwritten = bytearray()
        self._written_bytes = 0
        self._checksum = xxh3_64()

    def write(self, content: bytes) -> None:
        """Add content. The caller adds the entries that divide it into documents."""
        self.content_bytes += len(content)
        start = 0
        while len(content) - start >= (room := CHUNK_BYTES - len(self._open_chunk)):
            self._open_chunk += content[start : start + room]
            self._close_chunk()
            start += room
        self._open_chunk += content[start:]

    def copy(self, chunk: Chunk, frame: bytes) -> None:
        """Add content that is compressed already."""
        self._close_chunk()
        self.content_bytes += chunk.size
        self._add_chunk(chunk, frame)

    def begin(self, entry: Entry) -> None:
        """Add an entry whose content is written next."""
        if entry.size > CHUNK_BYTES:
            self._close_chunk()  # so that the entry's marks fall on chunk edges
        self.entries.append(entry)

    def finish(self, notes: Notes, directory: Directory | None = None) -> Commit:
        self._close_chunk()
        index = Index(self._totals(), notes, self._chunks, self.entries, directory)
        frame = frame_of(_encode_index(index))
        data_bytes = self._written_bytes + len(self._unwritten)
        checksum = self._checksum.intdigest()
        head = HEAD.pack(COMMIT_MAGIC, self._number, data_bytes, len(frame), checksum)
        head += commit_checksum(self._task_id, self._offset, head, frame)
        if self._written_bytes:
            self._unwritten += frame
            self._flush()
            write_at(self._fd, head, self._offset)
        else:
            write_at(self._fd, head + self._unwritten + frame, self._offset)
        end = self._offset + HEAD_BYTES + data_bytes + len(frame)
        return Commit(self._offset, end, self._number, checksum, index)

    def _totals(self) -> Totals:
        before, entries = self._before, self.entries
        return Totals(
            before.documents + len(entries),
            before.events + [entry.kind for entry in entries].count(Kind.EVENT),
            before.content_bytes + self.content_bytes,
            max([before.largest_bytes, *[entry.size for entry in entries]]),
        )

    def _close_chunk(self) -> None:
        if not self._open_chunk:
            return
        content, self._open_chunk = self._open_chunk, bytearray()
        frame = frame_of(content)
        self._add_chunk(Chunk(len(frame), len(content), hashlib.sha256(content).digest()), frame)

    def _add_chunk(self, chunk: Chunk, frame: bytes) -> None:
        self._chunks.append(chunk)
        self._checksum.update(frame)
        self._unwritten += frame
        if len(self._unwritten) >= _IO_BYTES:
            self._flush()

    def _flush(self) -> None:
        write_at(self._fd, bytes(self._unwritten), self._offset + HEAD_BYTES + self._written_bytes)
        self._written_bytes += len(self._unwritten)
        self._unwritten.clear()
