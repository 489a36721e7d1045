"""The bytes of a pack. docs/reference/storage.md describes the same for other readers."""

import struct
import threading

import msgspec
import zstandard
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.records import Ending, Fingerprint, Reach, Receipt, Usage
from persona_tasks.contract.replies import Descriptor
from persona_tasks.contract.terms import Author, Channel, CheckState, Kind, PatchState
from persona_tasks.contract.wire import Shape

VERSION = 1
CHUNK_BYTES = 64 * 1024
PACK_MAGIC = b"PTASKPAK"
COMMIT_MAGIC = b"PTCM"

HEADER = struct.Struct("<8sI16sQ")  # magic, version, task, footer offset (0 until sealed)
HEAD = struct.Struct("<4sIQIQ")  # magic, number, data bytes, index bytes, data checksum
CHECKSUM = struct.Struct("<Q")
HEADER_BYTES = HEADER.size + CHECKSUM.size
HEAD_BYTES = HEAD.size + CHECKSUM.size

# RFC 8878: magic, "single segment", content size, and the 3-byte header of a last, raw block.
_RAW_FRAME = struct.Struct("<IBBHx")
_MAX_RAW_BYTES = 255


class Chunk(Struct, frozen=True, array_like=True, gc=False):
    stored_bytes: int
    size: int
    sha256: bytes


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """One document. Its bytes follow the previous entry's in the commit's content."""

    kind: Kind
    channel: Channel | None  # only events have one
    created_at: int
    size: int
    chars: int | None  # None: binary
    sha256: bytes | None = None  # None: a small event, hashed from its checked chunk
    marks: list[int] = []  # code points begun before each further 64 KiB of the document
    path: str | None = None
    fingerprint: Fingerprint | None = None
    source_size: int | None = None  # of an imported line that is not stored as it was

    @property
    def is_event(self) -> bool:
        return self.kind is Kind.EVENT


class Totals(Struct, frozen=True, array_like=True):
    documents: int = 0
    events: int = 0
    content_bytes: int = 0
    largest_bytes: int = 0


class ReportNote(Shape, frozen=True):
    ordinal: int
    summary: str
    truncated: bool


class PatchNote(Shape, frozen=True, omit_defaults=True):
    ordinal: int  # its bases are the next document
    files: int
    added: int
    removed: int
    state: PatchState
    redactions: int = 0
    left_out: tuple[str, ...] = ()
    applied_at: int | None = None
    applied_with: str | None = None  # the later task whose patch held this one


class CheckNote(Shape, frozen=True, omit_defaults=True):
    """The check's latest attempt."""

    cursor: int  # in the run's log of checks
    attempts: int
    state: CheckState
    exit_code: int | None = None
    problem: str | None = None
    ordinal: int | None = None  # of the latest output
    redactions: int = 0


class MessageNote(Shape, frozen=True, kw_only=True, omit_defaults=True):
    """Of its sources it names only those that the receipt and the earlier messages do not."""

    ordinal: int
    author: Author
    sent_at: int
    request_key: str | None = None
    question_id: str | None = None
    parent_session_id: str | None = None
    source_refs: tuple[SourceRef, ...] = ()
    source_record_ids: tuple[str, ...] = ()
    redactions: int = 0


class Span(Struct, frozen=True, array_like=True, gc=False):
    """Code points [start, end) of one document."""

    ordinal: int
    start: int
    end: int


class Claimed(Shape, frozen=True):
    """The remote machine that was given the task."""

    task_id: str
    claim_id: str
    machine_id: str
    machine_name: str


class Share(Shape, frozen=True):
    """What one model used on one day."""

    at: int  # its last call
    model: str | None
    usage: Usage


class ImportNote(Shape, frozen=True, omit_defaults=True):
    session_id: str  # the agent's own
    parent_task_id: str | None = None
    spent: tuple[Share, ...] = ()


class KeptRange(Shape, frozen=True):
    """Code points [start, end) of a document that was pruned."""

    document: Descriptor
    start: int
    end: int
    ordinal: int  # where the text is now
    masked_ordinal: int  # and the text as a model may see it


class Notes(Shape, frozen=True, omit_defaults=True):
    """Facts about the task. A commit's notes replace those of the same name before it."""

    receipt: Receipt | None = None
    started_at: int | None = None
    reach: Reach | None = None  # as its worker started
    claimed: Claimed | None = None
    cursor: int | None = None
    ending: Ending | None = None
    ended_at: int | None = None
    ending_ordinal: int | None = None
    report: ReportNote | None = None
    transcript_ordinal: int | None = None
    patch: PatchNote | None = None
    check: CheckNote | None = None
    file_redactions: int | None = None  # in all its snapshots
    retained: dict[str, Span] | None = None  # by record id; these add up instead
    messages: dict[int, MessageNote] | None = None  # by number; so do these
    imported: ImportNote | None = None
    kept: list[KeptRange] | None = None  # only in what is left of a pruned task

    @property
    def is_isolated(self) -> bool:
        """Where a machine's own default decided that, only the patch shows it."""
        return bool(self.patch or (self.receipt and self.receipt.isolate))

    def updated(self, newer: "Notes") -> "Notes":
        if self.retained and newer.retained:
            newer = msgspec.structs.replace(newer, retained=self.retained | newer.retained)
        if self.messages and newer.messages:
            newer = msgspec.structs.replace(newer, messages=self.messages | newer.messages)
        given = msgspec.structs.asdict(newer).items()
        return msgspec.structs.replace(self, **{k: v for k, v in given if v is not None})


class Directory(Shape, frozen=True):
    """Where each commit starts, and the running totals after it."""

    offsets: list[int] = []
    documents: list[int] = []
    events: list[int] = []

    def add(self, offset: int, totals: Totals) -> None:
        self.offsets.append(offset)
        self.documents.append(totals.documents)
        self.events.append(totals.events)


class Index(Shape, frozen=True, omit_defaults=True):
    totals: Totals  # of the whole pack, this commit included
    notes: Notes
    chunks: list[Chunk] = []
    entries: list[Entry] = []
    directory: Directory | None = None  # only in the footer


class _Codecs(threading.local):
    """zstd contexts are slow to make and cannot be shared between threads."""

    def __init__(self) -> None:
        # On transcripts, level 3 saves 3% more bytes and takes a quarter longer.
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


codecs = _Codecs()


def frame_of(content: bytes | bytearray) -> bytes:
    """One zstd frame. A tiny one is not compressed, because calling zstd lets go of the GIL."""
    size = len(content)
    if size > _MAX_RAW_BYTES:
        return codecs.compress(content)
    return _RAW_FRAME.pack(zstandard.MAGIC_NUMBER, 0x20, size, size << 3 | 1) + content


def task_bytes(task_id: str) -> bytes:
    return bytes.fromhex(task_id.removeprefix("task-"))


def encode_header(task_id: str, footer_offset: int) -> bytes:
    fields = HEADER.pack(PACK_MAGIC, VERSION, task_bytes(task_id), footer_offset)
    return fields + CHECKSUM.pack(xxh3_64_intdigest(fields))


def commit_checksum(task_id: str, offset: int, head: bytes, index: bytes) -> bytes:
    """Tied to task and place, so that a pack inside a snapshot never passes for a commit."""
    return CHECKSUM.pack(xxh3_64_intdigest(task_bytes(task_id) + head + index, seed=offset))
