"""The shapes of retain and forget."""

import re
from typing import Annotated, Literal, Self

from msgspec import UNSET, Meta, UnsetType, field, structs

from persona_tasks.contract import ids
from persona_tasks.contract.arguments import about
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


_RECEIPT_LISTS = (
    "revoked_task_ids",
    "revoked_record_ids",
    "exposed_task_ids",
    "erased_lesson_ids",
    "cleanup",
)


class TargetRef(Request, frozen=True, omit_defaults=True):
    source_session_id: HostId
    source_event_id: HostId | None = None
    whole_conversation: bool = False


class Targets(Request, frozen=True):
    task_ids: Ids = ()
    source_refs: Annotated[tuple[TargetRef, ...], Meta(max_length=10_000)] = ()
    record_ids: Ids = ()
    lesson_ids: Ids = ()
    include_exposed: bool = False  # also take the tasks that repeat what is erased


class OneTarget(Request, frozen=True):
    task_id: Annotated[HostId | None, about("A task.", is_obvious=True)] = None
    record_id: Annotated[
        HostId | None, about("A retained excerpt. Its whole task goes with it.")
    ] = None
    source_session_id: Annotated[
        HostId | None, about("A conversation. Add sourceEventId or wholeConversation.")
    ] = None
    source_event_id: Annotated[
        HostId | None, about("One message of that conversation, or a task-material: source.")
    ] = None
    whole_conversation: Annotated[bool, about("All of that conversation.", is_obvious=True)] = False


class OneForget(Request, frozen=True):
    forget_id: HostId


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
    lines: list[int] = []  # their numbers, at the time of the forget
    texts: list[str] = []  # only in a preview


class Reach(Shape, frozen=True, kw_only=True):
    revoked_task_ids: list[str]  # the tasks that go
    revoked_task_count: int  # how many they are
    revoked_record_ids: list[str]  # the excerpts that go
    # targets that led to nothing, perhaps mistyped; `forget.receipts` does not keep them
    unmatched_targets: list[str | TargetRef]
    # delegations whose host told too little to say whether a forgotten source led to them; review
    # those yourself
    untraceable_task_count: int
    exposed_task_ids: list[str] = []  # tasks that remain, and repeat what is erased
    erased_lesson_ids: list[str] = []  # the lessons that go
    erased_counts: dict[str, int] = {}  # learning's records that go, by kind
    published_paths: list[str] = []  # in a preview, the files that would be reverted
    edit_conflicts: list[EditConflict] = []  # files that keep forgotten text, with its `lines`
    out_of_reach: list[str]  # the kinds of copy that remain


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
    forget_id: str | None  # null if nothing new was forgotten
    forgotten_at: int | None  # when
    # every file is gone; until then the material is already unreadable
    local_cleanup_complete: bool
    cleanup: list[Unfinished]  # what is unfinished; the daemon retries every 10 s, and at its start
    host_copies_deleted: bool = False  # always false: a host acts on the feed's `revoked` items
    pending_owner: bool = False  # nothing was forgotten, and the request waits in the owner's inbox
    lists_complete: bool | UnsetType = UNSET  # false if some ids did not fit in a tool's reply

    def part_count(self) -> int:
        return max(len(getattr(self, name)) for name in _RECEIPT_LISTS)

    def first_parts(self, count: int) -> Self:
        kept = {name: getattr(self, name)[:count] for name in _RECEIPT_LISTS}
        return structs.replace(self, **kept, lists_complete=False)


class ReceiptPage(Shape, frozen=True):
    items: list[ForgetReceipt]
    next_cursor: str | None
