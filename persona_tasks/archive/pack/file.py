"""A task's append-only file: opening it after any crash, and adding commits to it."""

import contextlib
import os
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path

from xxhash import xxh3_64_intdigest

from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.commit import Commit, CommitWriter, read_commit
from persona_tasks.archive.pack.layout import (
    CHECKSUM,
    COMMIT_MAGIC,
    HEADER,
    HEADER_BYTES,
    VERSION,
    Directory,
    Notes,
    Totals,
    encode_header,
)
from persona_tasks.contract.errors import Code, TaskError, newer_format
from persona_tasks.system.disk import replacing, sync_file, write_at

Fill = Callable[[CommitWriter], Notes]

# Overwriting zeros changes no file metadata, which makes the sync of a small commit cheaper.
_ZEROS_AHEAD = bytes(128 * 1024)
_SEARCH_BYTES = 1024 * 1024


def damaged(task_id: str, what: str) -> TaskError:
    return TaskError(
        Code.SOURCE_CHANGED,
        f"The archive of {task_id} is damaged: {what}. Run `persona-tasks verify`.",
    )


def create_pack(path: Path, task_id: str, fill: Fill) -> None:
    with replacing(path) as fd:
        write_at(fd, encode_header(task_id, 0), 0)
        writer = CommitWriter(fd, task_id, HEADER_BYTES, 1, Totals())
        writer.finish(fill(writer))


def load_pack(
    path: Path, task_id: str, row: TaskRow | None = None, *, repair: bool = True
) -> "Pack":
    """Open a pack. What its row has counted is known to have been synced."""
    pack = Pack(path, task_id)
    if row and row.sealed and not pack.sealed:
        pack.damage = pack.damage or "it is older than the catalogue"
    pack.load(row.pack_bytes if row and row.sealed == pack.sealed else 0, repair=repair)
    return pack


class Pack:
    """Any thread may read. Only one at a time may call `append`."""

    def __init__(self, path: Path, task_id: str) -> None:
        self.task_id = task_id
        self.totals = Totals()
        self.notes = Notes()
        self.end = HEADER_BYTES
        self.damage: str | None = None
        self._number = 0
        self._directory = Directory()
        self._recent: Commit | None = None
        try:
            self.fd = os.open(path, os.O_RDWR)
        except FileNotFoundError:
            raise damaged(task_id, "its pack is missing") from None
        # Sealing replaces the file under readers, so the last of them closes it.
        weakref.finalize(self, os.close, self.fd)
        self._file_bytes = os.fstat(self.fd).st_size
        self._footer_offset = self._read_header()
        self.sealed = self._footer_offset > 0

    def load(self, acknowledged_bytes: int, *, repair: bool = True) -> None:
        """Find the commits. A fault past `acknowledged_bytes` may be a torn write, and is cut."""
        if self.sealed:
            footer = read_commit(self.fd, self.task_id, self._footer_offset)
            if footer and footer.index.directory:
                self._directory = footer.index.directory
                self._accept(footer)
            else:
                self.damage = "its footer is unreadable"
        trusted_bytes = max(acknowledged_bytes, self.end)
        commit = self._next_commit(self.end)
        while commit:
            following = self._next_commit(commit.end)
            if commit.offset != self.end or commit.number != self._number + 1:
                self.damage = f"the index at byte {self.end} is unreadable"
            # A commit that has a successor was synced. Only the last can have lost its data.
            if following or commit.end <= trusted_bytes or commit.data_is_intact(self.fd):
                self._accept(commit)
            commit = following
        if self.end < trusted_bytes or self.notes.receipt is None:
            self.damage = self.damage or f"it is unreadable from byte {self.end}"
        if repair and self._file_bytes > trusted_bytes and not self.damage:
            # Also after a mere kill: what we found may be in the page cache only.
            self._cut_tail()

    def append(self, fill: Fill) -> None:
        """Add one durable commit, with the content and notes that `fill` gives, or nothing."""
        if self.damage:
            raise damaged(self.task_id, self.damage)
        try:
            writer = CommitWriter(self.fd, self.task_id, self.end, self._number + 1, self.totals)
            commit = writer.finish(fill(writer))
            if commit.end > self._file_bytes:
                self._grow(commit)
            sync_file(self.fd)
        except BaseException:
            # After a failed sync the cache can hold bytes that the disk does not. Drop them.
            try:
                self._cut_tail()
            except OSError:
                self.damage = "a failed write could not be undone"
            raise
        self._accept(commit)

    def commit_with_document(self, ordinal: int) -> Commit | None:
        commit = self._commit(bisect_right(self._directory.documents, ordinal))
        return commit if commit and commit.first_ordinal <= ordinal else None

    def ordinal_of_event(self, seq: int) -> int:
        commit = self._commit(bisect_left(self._directory.events, seq))
        if commit:
            position = bisect_left(commit.entry_seqs, seq)
            if commit.entry_seqs[position] == seq and commit.index.entries[position].is_event:
                return commit.first_ordinal + position
        raise damaged(self.task_id, f"the index of event {seq} is unreadable")

    def commit_with_file(self, number: int) -> tuple[Commit, int] | None:
        """For the n-th document that is no event: its commit, and how many such come before."""
        directory = self._directory

        def files_through(position: int) -> int:
            return directory.documents[position] - directory.events[position]

        position = bisect_right(range(len(directory.events)), number, key=files_through)
        commit = self._commit(position)
        return (commit, files_through(position - 1) if position else 0) if commit else None

    def _commit(self, position: int) -> Commit | None:
        if position >= len(self._directory.offsets):
            return None
        offset, commit = self._directory.offsets[position], self._recent
        if commit is None or commit.offset != offset:
            commit = self._recent = read_commit(self.fd, self.task_id, offset)
        return commit

    def _accept(self, commit: Commit) -> None:
        index = commit.index
        if index.entries:
            self._directory.add(commit.offset, index.totals)
        self.totals = index.totals
        self.notes = self.notes.updated(index.notes)
        self._number = commit.number
        self.end = commit.end

    def _read_header(self) -> int:
        header = os.pread(self.fd, HEADER_BYTES, 0).ljust(HEADER_BYTES, b"\0")
        _, version, _, footer_offset = HEADER.unpack_from(header)
        if header == encode_header(self.task_id, footer_offset):
            return int(footer_offset)
        fields, checksum = header[: HEADER.size], header[HEADER.size :]
        if version > VERSION and checksum == CHECKSUM.pack(xxh3_64_intdigest(fields)):
            raise newer_format(f"The pack of {self.task_id}", version, VERSION)
        self.damage = "its header is unreadable"
        return 0

    def _next_commit(self, offset: int) -> Commit | None:
        """The first valid commit at or after `offset`."""
        for candidate in self._candidates(offset):
            if commit := read_commit(self.fd, self.task_id, candidate):
                return commit
        return None

    def _candidates(self, offset: int) -> Iterator[int]:
        yield offset
        for start in range(offset + 1, self._file_bytes, _SEARCH_BYTES):
            block = os.pread(self.fd, _SEARCH_BYTES + len(COMMIT_MAGIC) - 1, start)
            found = block.find(COMMIT_MAGIC)
            while found >= 0:
                yield start + found
                found = block.find(COMMIT_MAGIC, found + 1)

    def _grow(self, commit: Commit) -> None:
        self._file_bytes = commit.end
        is_small = commit.end - commit.offset < len(_ZEROS_AHEAD) // 16
        if is_small and commit.index.notes.cursor is not None:
            with contextlib.suppress(OSError):  # a nearly full disk should still take the commit
                self._file_bytes += os.pwrite(self.fd, _ZEROS_AHEAD, commit.end)

    def _cut_tail(self) -> None:
        os.ftruncate(self.fd, self.end)
        sync_file(self.fd)
        self._file_bytes = self.end
