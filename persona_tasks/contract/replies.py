"""What every action returns. A field that defaults to UNSET is left out when it does not apply."""

from typing import Any, Literal, Self, TypeVar

from msgspec import UNSET, UnsetType, field, structs

from persona_tasks.contract.activity import Attention, Progress
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.errors import Code
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.records import Fingerprint, ProviderLimit, Reach, Usage
from persona_tasks.contract.terms import (
    Author,
    Channel,
    CheckState,
    Delivery,
    Kind,
    Origin,
    PatchState,
    Provenance,
    Status,
    StopReason,
)
from persona_tasks.contract.wire import Shape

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


class Report(Shape, frozen=True):
    text: str
    complete: bool
    next_offset: int | None  # for `read`


class PatchFacts(Shape, frozen=True):
    document_id: str
    files: int
    added: int  # lines
    removed: int
    state: PatchState


class CheckFacts(Shape, frozen=True):
    state: CheckState
    exit_code: int | None
    document_id: str | None  # the latest output
    attempts: int
    problem: str | UnsetType = UNSET  # why it is broken


class Whereabouts(Shape, frozen=True):
    queue: str
    machine: str | None  # None until one has claimed the task
    problem: str | None  # why it waits, or cannot be followed


class Card(Shape, frozen=True, kw_only=True):
    """A task at a glance, with pointers to its documents."""

    task_id: str  # the task
    session_id: str  # the child session, which the daemon mints
    parent_session_id: str | None  # the caller's conversation
    origin: Origin  # who or what made the task
    provenance: Provenance  # how much the host told of its source
    title: str | None = None  # by default, the start of the prompt
    worker: str  # its name in `config.toml`
    workspace: str | UnsetType = UNSET  # absent for a scratch folder
    # `unknown` means that the work may have been done, `revoked` that it is forgotten, and
    # `pruned` that only its receipt and its cited ranges are left
    status: Status
    stop_reason: StopReason | None  # why it ended
    error_code: Code | None  # why it failed
    # why it failed or why the queue waits, in the daemon's words
    error_message: str | UnsetType = UNSET
    created_at: int  # when it was asked for
    updated_at: int  # when its status last changed
    document_count: int  # events included
    result_document_id: str | None = None  # the report; null unless `completed`
    structured_result_document_id: str | None = None  # the event with the worker's own ending
    # a readable account, with a failed worker's partial text
    transcript_document_id: str | None = None
    # `afterSeq` events are archived; `complete` only when nothing is missing, and `errorCode` says
    # why not
    capture: Capture
    summary: Summary | None = None  # the first 120 characters of the report
    # with `reportChars`: the report's `text`, whether that is `complete`, and else the `nextOffset`
    report: Report | UnsetType = UNSET
    model: str | UnsetType = UNSET  # the one that its agent uses; until then, the one asked for
    # so far, with each unknown figure absent: `inputTokens`, of which `cachedInputTokens` were read
    # from the cache and `cacheWriteTokens` written to it; `outputTokens`; `costUsd`, and its
    # `costSource`, which is `agent` or `price_table`
    usage: Usage | None = None
    max_cost_usd: float | UnsetType = UNSET  # its cap
    cost_warning: str | UnsetType = UNSET  # present if its cost is unknown, so the cap did not hold
    # while it runs: `lastEventAt`, the title of a running `toolCall`, and the `plan`'s `done` and
    # `total`
    progress: Progress | UnsetType = UNSET
    # how many of those from `send` have each delivery: `queued`, `steered`, `answered`,
    # `next_turn`, `undelivered` or `unknown`
    messages: dict[Delivery, int] | UnsetType = UNSET
    # the provider's limit that it failed at, or waits for: a `kind` of `rate` or `usage`, and
    # `resetsAt` if the provider said
    limit: ProviderLimit | UnsetType = UNSET
    held_until: int | UnsetType = UNSET  # present while that or `daily_cost_usd` keeps it queued
    sandboxed: bool = False  # whether its worker is confined
    redactions: int = 0  # secrets taken out of its request, its files and, at its end, its events
    # hooks and agent settings that the worker made; each now has `.moved-aside` after its name
    moved_aside: tuple[str, ...] | UnsetType = UNSET
    isolated: bool | UnsetType = UNSET  # present if it works in a copy
    # once an isolated task has ended: its changes, as `documentId`, `files`, lines `added` and
    # `removed`, and a `state` of `pending`, `applied`, `discarded` or `empty`
    patch: PatchFacts | UnsetType = UNSET
    # ignored files and folders that it changed: its check saw them, but its patch lacks them
    left_out: tuple[str, ...] | UnsetType = UNSET
    # its `state` (`running`, `passed`, `failed`, or `broken` with a `problem`), `exitCode`, the
    # output's `documentId`, and `attempts`; absent if the task ended before any
    check: CheckFacts | UnsetType = UNSET
    # by its `kind`: an `approval` that the owner must give; a `question`, which `send` answers; or
    # `stalled`, with the time `since` which it is silent
    attention: Attention | UnsetType = UNSET
    after_task_id: str | UnsetType = UNSET  # the task that it follows up
    from_task_id: str | UnsetType = UNSET  # the task whose patch it started with
    source_session_id: str | UnsetType = UNSET  # an imported session's id, as its agent has it
    parent_task_id: str | UnsetType = UNSET  # an imported subagent's: the session that started it
    # while a full budget halts its capture: the limits, by name, under which the rest should fit
    needed_limits: dict[str, int] | UnsetType = UNSET
    # present if a forgotten message or record was still in the caller's context
    forgotten_source_in_context: bool | UnsetType = UNSET
    # on another machine: its `queue`, its `machine`, and any `problem` that it waits on
    remote: Whereabouts | UnsetType = UNSET
    ring_id: str | UnsetType = UNSET  # the ring that it opened
    briefing_document_id: str | UnsetType = UNSET  # the lessons that its worker was told
    recall_failed: bool | UnsetType = UNSET  # present if finding those lessons failed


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


class BudgetWarning(Shape, frozen=True):
    """A budget of which 80% or more is used."""

    budget: str
    used: int
    limit: int
    command: str  # the one that helps
    task_id: str | None = None  # the running task that nears `maxTaskBytes`

    @property
    def percent(self) -> int:
        return 100 * self.used // self.limit

    def in_words(self) -> str:
        whose = f" by {self.task_id}" if self.task_id else ""
        return f"{self.percent}% of {self.budget} is used{whose}. Run: {self.command}"


class WorkerInfo(Shape, frozen=True):
    name: str
    description: str
    available: bool
    sandboxed: bool
    reach: str | UnsetType = UNSET  # absent if it runs no program, or its machine has not said
    reason: str | UnsetType = UNSET
    models: list[str] | UnsetType = UNSET  # its `models`, or else those that its agent last offered
    models_complete: bool | UnsetType = UNSET  # false if it offered more
    max_cost_usd: float | UnsetType = UNSET
    limit: ProviderLimit | UnsetType = UNSET  # one for which its tasks wait


class Inspection(Shape, frozen=True):
    limits: Limits
    usage: ArchiveUsage
    import_usage: ArchiveUsage
    stored_bytes: int
    workers: list[WorkerInfo]
    warnings: list[BudgetWarning] | UnsetType = UNSET
    workers_complete: bool | UnsetType = UNSET  # false if some did not fit in the reply

    def part_count(self) -> int:
        return len(self.workers)

    def first_parts(self, count: int) -> Self:
        return structs.replace(self, workers=self.workers[:count], workers_complete=False)


class Created(Card, frozen=True, kw_only=True):
    duplicate: bool


class Decided(Card, frozen=True, kw_only=True):
    duplicate: bool


class Sent(Shape, frozen=True):
    task_id: str
    document_id: str  # the message
    delivery: Literal["steered", "queued"]
    answered: bool  # it was taken as the answer to the worker's question
    duplicate: bool


class SentMessage(Shape, frozen=True):
    document_id: str
    author: Author
    sent_at: int
    delivery: Delivery
    parent_session_id: str | None
    source_refs: tuple[SourceRef, ...]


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

    def part_count(self) -> int:
        return len(self.items)

    def first_parts(self, count: int) -> Self:
        items = self.items[:count]
        return structs.replace(self, items=items, complete=False, page_cursor=items[-1].task_id)


class OwnerCard(Card, frozen=True, kw_only=True):
    used_bytes: int
    started_at: int | None
    ended_at: int | None
    capture_halted: bool
    project: str | None  # its workspace's repository, or else that folder


class Section(Shape, frozen=True):
    items: list[OwnerCard]  # the newest
    total: int


class Choices(Shape, frozen=True):
    projects: list[str]
    workers: list[str]


class Overview(Shape, frozen=True):
    counts: dict[Status, int]  # without imported sessions
    import_count: int
    needing_attention: list[OwnerCard]  # those that ask or are stalled, then those in trouble
    patches_to_review: Section
    failed_checks: Section  # of the last week, or with a pending patch
    running: Section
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

    def part_count(self) -> int:
        return len(self.documents or ())

    def first_parts(self, count: int) -> Self:
        listed = self.documents or []
        end = self.next_document_offset or self.document_count
        return structs.replace(
            self,
            documents=listed[:count],
            documents_complete=False,
            next_document_offset=end - len(listed) + count,
        )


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
    reach: Reach | None
    read_only: tuple[str, ...]
    check_command: str | None
    takes_messages: bool
    sent: list[SentMessage]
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

    def part_count(self) -> int:
        return len(self.text or "")

    def first_parts(self, count: int) -> Self:
        text = (self.text or "")[:count]
        return structs.replace(self, text=text, next_offset=self.offset + count, complete=False)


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

    def part_count(self) -> int:
        return len(self.items)

    def first_parts(self, count: int) -> Self:
        pending = [card.task_id for card in self.items[count:]] + self.pending_task_ids
        return structs.replace(self, items=self.items[:count], pending_task_ids=pending)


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


class CallRules(Shape, frozen=True):
    """What a client must know before its first call. Each list holds names of actions."""

    repeatable: list[str] = []  # it may be sent again after a lost connection
    long: list[str] = []  # its work grows with the archive or with a file
    taking_toolchains: list[str] = []  # it starts tasks, which get the caller's PATH
    config_has_changed: bool = False  # since the daemon read it


class Finding(Shape, frozen=True):
    problem: str
    task_id: str | None = None
    document_id: str | None = None
