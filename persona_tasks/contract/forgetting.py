"""The shapes of retain and forget."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from persona_tasks.contract import ids
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.replies import Card
from persona_tasks.contract.requests import Cursor
from persona_tasks.contract.wire import HostId, Request, Shape

MATERIAL_PREFIX = "task-material:"
MATERIAL = re.compile(
    rf"{MATERIAL_PREFIX}({ids.DOCUMENT_ID}):({ids.SHA256}):([0-9]{{1,18}}):([0-9]{{1,18}})"
)

# Any text, not only well-formed ids: a mistyped one is reported in the receipt.
Ids = Annotated[tuple[HostId, ...], Meta(max_length=10_000)]


class TargetRef(Request, frozen=True, omit_defaults=True):
    source_session_id: HostId
    source_event_id: HostId | None = None
    whole_conversation: bool = False


class Targets(Request, frozen=True):
    task_ids: Ids = ()
    source_refs: Annotated[tuple[TargetRef, ...], Meta(max_length=10_000)] = ()
    record_ids: Ids = ()
    lesson_ids: Ids = ()
    include_exposed: bool = False


class OneTarget(Request, frozen=True):
    task_id: HostId | None = None
    record_id: HostId | None = None
    source_session_id: HostId | None = None
    source_event_id: HostId | None = None
    whole_conversation: bool = False


class FeedPage(Request, frozen=True):
    cursor: Cursor | None = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 50


class ExcerptPage(FeedPage, frozen=True):
    newest_first: bool = False  # for people; it leaves out the revocations


class Selected(Shape, frozen=True):
    task_id: str
    document_id: str
    start: int = field(name="from")
    end: int = field(name="to")
    sha256: str

    @property
    def source_event_id(self) -> str:
        return f"{MATERIAL_PREFIX}{self.document_id}:{self.sha256}:{self.start}:{self.end}"


class Retained(Shape, frozen=True):
    record_id: str
    source_session_id: str
    source_event_id: str
    selected: Selected
    captured_for_review: bool = True
    long_term_memory_written: bool = False


class RetainedExcerpt(Shape, frozen=True, tag_field="type", tag="retained"):
    record_id: str
    source_session_id: str
    source_event_id: str
    selected: Selected
    text: str
    source_refs: tuple[SourceRef, ...]
    author: Literal["ai"] = "ai"


class RevokedExcerpt(Shape, frozen=True, tag_field="type", tag="revoked"):
    record_id: str


class Feed(Shape, frozen=True):
    items: list[RetainedExcerpt | RevokedExcerpt]
    next_cursor: str
    complete: bool
    unreadable_record_ids: list[str]


class EditConflict(Shape, frozen=True):
    """Forgotten text that is still in a file, for the owner to remove by hand."""

    candidate_id: str
    path: str


class Reach(Shape, frozen=True, kw_only=True):
    revoked_task_ids: list[str]
    revoked_task_count: int
    revoked_record_ids: list[str]
    unmatched_targets: list[str | TargetRef]
    untraceable_task_count: int
    exposed_task_ids: list[str] = []  # briefed with an erased lesson, whose words they still hold
    erased_lesson_ids: list[str] = []
    erased_counts: dict[str, int] = {}  # of learning's records, by kind
    published_paths: list[str] = []  # in a preview: files that would be reverted
    edit_conflicts: list[EditConflict] = []
    out_of_reach: list[str]


class Preview(Reach, frozen=True, kw_only=True):
    tasks: list[Card]  # the first 200
    used_bytes: int


class Unfinished(Shape, frozen=True):
    task_id: str | None  # None: it is the catalogue that still holds erased words
    code: Literal[
        "PENDING",
        "RUNNER_ALIVE",
        "FILES_REMAIN",
        "CATALOGUE_BEHIND",
        "COMPACTION_DUE",
        "MACHINE_PENDING",
    ]


class ForgetReceipt(Reach, frozen=True, kw_only=True):
    forget_id: str | None  # None: nothing new was forgotten
    forgotten_at: int | None
    local_cleanup_complete: bool
    cleanup: list[Unfinished]
    host_copies_deleted: bool = False
    pending_owner: bool = False  # nothing was forgotten: the request waits in the owner's inbox


class ReceiptPage(Shape, frozen=True):
    items: list[ForgetReceipt]
    next_cursor: str | None
