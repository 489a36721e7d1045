"""What every action returns. A field that defaults to UNSET is left out when it does not apply."""

from typing import Any, TypeVar

from msgspec import UNSET, UnsetType, field, structs

from persona_tasks.contract.approvals import Attention
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.errors import Code
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.records import Fingerprint, TokenUsage
from persona_tasks.contract.terms import Channel, Kind, Origin, Provenance, Status, StopReason
from persona_tasks.contract.wire import Shape
from persona_tasks.features.remote.contract import Whereabouts

S = TypeVar("S", bound=Shape)


def extend(base: Shape, shape: type[S], **more: Any) -> S:
    """Build a reply that has all of `base`'s fields at its top level."""
    return shape(**structs.asdict(base), **more)


class Capture(Shape, frozen=True):
    after_seq: int
    complete: bool
    prompt_document_id: str | None
    error_code: Code | None


class Summary(Shape, frozen=True):
    text: str
    truncated: bool
    document_id: str


class Card(Shape, frozen=True, kw_only=True):
    """A task at a glance, with pointers to its documents."""

    task_id: str
    session_id: str
    parent_session_id: str | None
    origin: Origin
    provenance: Provenance
    title: str | None = None
    worker: str
    workspace: str | UnsetType = UNSET  # absent for a scratch folder
    status: Status
    stop_reason: StopReason | None
    error_code: Code | None
    error_message: str | UnsetType = UNSET
    created_at: int
    updated_at: int
    document_count: int
    result_document_id: str | None = None
    structured_result_document_id: str | None = None
    transcript_document_id: str | None = None
    capture: Capture
    summary: Summary | None = None
    usage: TokenUsage | None = None
    attention: Attention | UnsetType = UNSET
    after_task_id: str | UnsetType = UNSET
    forgotten_source_in_context: bool | UnsetType = UNSET
    remote: Whereabouts | UnsetType = UNSET
    ring_id: str | UnsetType = UNSET
    briefing_document_id: str | UnsetType = UNSET
    recall_failed: bool | UnsetType = UNSET


class Descriptor(Shape, frozen=True, kw_only=True):
    """One document, without its content."""

    document_id: str
    kind: Kind
    name: str
    encoding: str
    mime: str
    bytes: int
    chars: int | None
    sha256: str
    created_at: int
    channel: Channel | UnsetType = UNSET
    seq: int | UnsetType = UNSET
    source_path: str | UnsetType = UNSET
    source_fingerprint: Fingerprint | UnsetType = UNSET


class ArchiveUsage(Shape, frozen=True):
    bytes: int
    tasks: int


class WorkerInfo(Shape, frozen=True):
    name: str
    description: str
    available: bool
    reason: str | UnsetType = UNSET


class Inspection(Shape, frozen=True):
    limits: Limits
    usage: ArchiveUsage
    stored_bytes: int
    workers: list[WorkerInfo]


class Created(Card, frozen=True, kw_only=True):
    duplicate: bool


class Cancellation(Shape, frozen=True):
    requested_at: int | None
    confirmed: bool


class Cancelled(Card, frozen=True, kw_only=True):
    duplicate: bool
    cancellation: Cancellation


class CardPage(Shape, frozen=True):
    items: list[Card]
    total: int
    complete: bool
    page_cursor: str | None


class OwnerCard(Card, frozen=True, kw_only=True):
    used_bytes: int
    started_at: int | None
    ended_at: int | None
    capture_halted: bool


class Overview(Shape, frozen=True):
    counts: dict[Status, int]
    needing_attention: list[OwnerCard]
    largest: list[OwnerCard]
    largest_document_bytes: int


class OwnerCardPage(Shape, frozen=True):
    items: list[OwnerCard]
    total: int
    complete: bool
    next_cursor: str | None


class TaskStatus(Card, frozen=True, kw_only=True):
    documents: list[Descriptor] | UnsetType = UNSET
    documents_complete: bool | UnsetType = UNSET
    next_document_offset: int | UnsetType | None = UNSET


class RetainedRange(Shape, frozen=True):
    record_id: str
    document_id: str
    start: int = field(name="from")
    end: int = field(name="to")


class FilePage(Shape, frozen=True):
    items: list[Descriptor]
    total: int
    next_offset: int | None


class TaskDetail(OwnerCard, frozen=True, kw_only=True):
    documents: list[Descriptor]
    documents_complete: bool
    next_document_offset: int | None
    retained: list[RetainedRange]
    stored_bytes: int
    workspace: str
    source_refs: tuple[SourceRef, ...]
    source_record_ids: tuple[str, ...]


class TextPage(Descriptor, frozen=True, kw_only=True):
    task_id: str
    text: str | None
    binary: bool
    offset: int
    next_offset: int | None
    complete: bool
    total_chars: int | None


class BytePage(Shape, frozen=True):
    document_id: str
    sha256: str
    data_base64: str
    offset: int
    next_offset: int | None
    total_bytes: int
    complete: bool


class EventPreview(Descriptor, frozen=True, kw_only=True):
    text: str | None


class EventPage(Shape, frozen=True):
    items: list[EventPreview]
    after_seq: int
    complete: bool


class Snapshot(Shape, frozen=True):
    task_id: str
    document: Descriptor
    immutable_snapshot: bool
    source_path: str
    source_fingerprint: Fingerprint


class Waited(Shape, frozen=True):
    items: list[Card]
    pending_task_ids: list[str]
    timed_out: bool


class ConfiguredLimits(Shape, frozen=True):
    limits: Limits


class FailingJob(Shape, frozen=True):
    job: str
    failures: int  # in a row
    cause: str


class DaemonHealth(Shape, frozen=True):
    failing_jobs: list[FailingJob]
    queue_problem: str | None


class DaemonInfo(Shape, frozen=True):
    running: bool
    pid: int | None
    url: str | None
    socket: str
    version: str


class ToolReply(Shape, frozen=True):
    result: dict[str, Any]
    navigation: dict[str, Any]
