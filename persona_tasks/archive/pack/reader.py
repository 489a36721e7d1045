"""Reading a pack's documents, by byte or by code point, from checked chunks only."""

import hashlib
import mimetypes
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import PurePath

from msgspec import UNSET, Struct

from persona_tasks.archive.pack.commit import Commit, checked_content
from persona_tasks.archive.pack.file import Pack, damaged
from persona_tasks.archive.pack.layout import CHUNK_BYTES, Chunk, Entry
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import Descriptor
from persona_tasks.contract.terms import Kind

_NAMES = {
    Kind.PROMPT: "prompt.txt",
    Kind.BRIEFING: "briefing.txt",
    Kind.MESSAGE: "message.txt",
    Kind.REPORT: "report.md",
    Kind.TRANSCRIPT: "transcript.md",
    Kind.EARLIER_REPORT: "earlier-report.md",
    Kind.CHECK: "check.txt",
    Kind.PATCH: "changes.patch",
    Kind.PATCH_BASES: "bases.tar",
}
_MIME_TYPES = mimetypes.MimeTypes()  # Python's own table, the same on every machine
_MIME_TYPES.add_type("text/markdown", ".md")


class Document(Struct, frozen=True, gc=False):
    ordinal: int
    entry: Entry
    commit: Commit

    @property
    def seq(self) -> int:
        return self.commit.entry_seqs[self.ordinal - self.commit.first_ordinal]


class Reader:
    """One caller's view of a pack. `guard` runs before each chunk, and raises to stop the read."""

    def __init__(self, pack: Pack, guard: Callable[[], None] = lambda: None) -> None:
        self.task_id = pack.task_id
        self.totals = pack.totals
        self._pack = pack
        self._guard = guard
        self._chunk: tuple[Commit | None, int, bytes] = (None, 0, b"")

    def id_of(self, document: Document) -> str:
        return ids.document_id(self.task_id, document.ordinal)

    def find(self, document_id: str) -> Document:
        ordinal = ids.ordinal_of(self.task_id, document_id)
        if ordinal is None or (ordinal >= self.totals.documents and not self._pack.damage):
            raise TaskError(
                Code.DOCUMENT_NOT_FOUND,
                f"{self.task_id} has no document {document_id}. "
                "Use an id from its card or its document list.",
            )
        return self.document(ordinal)

    def document(self, ordinal: int) -> Document:
        commit = self._pack.commit_with_document(ordinal)
        if commit is None:
            document_id = ids.document_id(self.task_id, ordinal)
            raise damaged(self.task_id, f"the index of {document_id} is unreadable")
        return Document(ordinal, commit.index.entries[ordinal - commit.first_ordinal], commit)

    def documents(self, ordinal: int = 0) -> Iterator[Document]:
        while ordinal < self.totals.documents:
            commit = self.document(ordinal).commit
            for entry in commit.index.entries[ordinal - commit.first_ordinal :]:
                yield Document(ordinal, entry, commit)
                ordinal += 1

    def events(self, after_seq: int = 0) -> Iterator[Document]:
        if after_seq < self.totals.events:
            documents = self.documents(self._pack.ordinal_of_event(after_seq + 1))
            yield from (document for document in documents if document.entry.is_event)

    def files(self, number: int = 0) -> Iterator[Document]:
        """The documents that are not events, without walking through those that are."""
        while number < self.totals.documents - self.totals.events:
            if (found := self._pack.commit_with_file(number)) is None:
                raise damaged(self.task_id, "an index is unreadable")
            commit, before = found
            entries = enumerate(commit.index.entries, commit.first_ordinal)
            files = [Document(n, entry, commit) for n, entry in entries if not entry.is_event]
            yield from files[number - before :]
            number = max(number + 1, before + len(files))

    def pieces(self, document: Document, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The document's bytes in [start, end), at most a chunk at a time."""
        commit, size = document.commit, document.entry.size
        base = commit.entry_starts[document.ordinal - commit.first_ordinal]
        position, stop = base + start, base + (size if end is None else min(end, size))
        while position < stop:
            number = bisect_right(commit.chunk_starts, position) - 1
            chunk_start = commit.chunk_starts[number]
            piece = self._content(document, number)[position - chunk_start : stop - chunk_start]
            yield piece
            position += len(piece)

    def read(self, document: Document, start: int = 0, end: int | None = None) -> bytes:
        commit, number, content = self._chunk
        if commit is document.commit and not start:  # most events lie in the chunk of the last
            begin = commit.entry_starts[document.ordinal - commit.first_ordinal]
            begin -= commit.chunk_starts[number]
            stop = begin + (document.entry.size if end is None else min(end, document.entry.size))
            if begin >= 0 and stop <= len(content):
                self._guard()
                return content[begin:stop]
        return b"".join(self.pieces(document, start, end))

    def frames(self, commit: Commit) -> Iterator[tuple[Chunk, bytes]]:
        """A commit's chunks as they are stored, each one checked."""
        for number, chunk in enumerate(commit.index.chunks):
            self._guard()
            frame = commit.read_frame(self._pack.fd, number)
            if checked_content(chunk, frame) is None:
                raise damaged(self.task_id, f"a chunk of commit {commit.number} fails its SHA-256")
            yield chunk, frame

    def text(self, document: Document, char_offset: int, max_chars: int) -> str:
        marks = document.entry.marks
        first = bisect_right(marks, char_offset)
        last = bisect_right(marks, char_offset + max_chars)
        data = self.read(document, first * CHUNK_BYTES, (last + 1) * CHUNK_BYTES)
        skip = char_offset - (marks[first - 1] if first else 0)
        # The document is valid UTF-8, so only the characters cut at either edge are ignored.
        return data.decode(errors="ignore")[skip : skip + max_chars]

    def describe(self, document: Document) -> Descriptor:
        entry = document.entry
        if entry.is_event:
            name = f"event-{document.seq}"
        else:
            name = PurePath(entry.path).name if entry.path else _NAMES[entry.kind]
        is_text = entry.chars is not None
        mime = _MIME_TYPES.types_map[True].get(PurePath(name).suffix.lower())
        return Descriptor(
            document_id=self.id_of(document),
            kind=entry.kind,
            name=name,
            encoding="utf8" if is_text else "binary",
            mime=mime or ("text/plain" if is_text else "application/octet-stream"),
            bytes=entry.size,
            chars=entry.chars,
            sha256=(entry.sha256 or hashlib.sha256(self.read(document)).digest()).hex(),
            created_at=entry.created_at,
            channel=entry.channel or UNSET,
            seq=document.seq if entry.is_event else UNSET,
            source_path=entry.path or UNSET,
            source_fingerprint=entry.fingerprint or UNSET,
        )

    def _content(self, document: Document, number: int) -> bytes:
        self._guard()
        if self._chunk[:2] != (document.commit, number):
            content = document.commit.read_chunk(self._pack.fd, number)
            if content is None:
                raise damaged(self.task_id, f"a chunk of {self.id_of(document)} fails its SHA-256")
            self._chunk = (document.commit, number, content)
        return self._chunk[2]
