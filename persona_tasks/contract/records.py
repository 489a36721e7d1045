"""Facts that pass from intake and runner to the archive, and are stored as they stand."""

from typing import Annotated

from msgspec import Meta, Struct

from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.errors import Code
from persona_tasks.contract.terms import (
    Channel,
    CostSource,
    Delivery,
    LimitKind,
    Origin,
    Provenance,
    Status,
    StopReason,
)
from persona_tasks.contract.wire import Shape

MODEL_NAME = r"[A-Za-z0-9][\w./:@+\[\]-]{0,127}"
ModelName = Annotated[str, Meta(pattern=f"^{MODEL_NAME}$", max_length=128)]


class Receipt(Shape, frozen=True, kw_only=True, omit_defaults=True):
    """What was asked, by whom and why. Written once, before any worker starts."""

    task_id: str
    session_id: str
    request_key: str
    request_digest: str
    options_digest: str | None = None  # of the other arguments; the first release stored none
    created_at: int
    origin: Origin
    provenance: Provenance
    title: str
    worker: str
    workspace: str | None = None  # None: the task's scratch folder
    timeout_seconds: float | None = None
    environment: dict[str, str] = {}  # a local caller's PATH and active toolchains
    shares_history: bool = False  # its worker may keep state where forget cannot reach
    recording: str | None = None  # the file that a replay plays
    parent_session_id: str | None = None
    parent_task_id: str | None = None
    source_refs: tuple[SourceRef, ...] = ()
    source_record_ids: tuple[str, ...] = ()
    forgotten_source_in_context: bool = False
    derived_from: tuple[str, ...] = ()  # further nodes of the provenance graph
    critical: bool = False  # it starts only with the owner's consent
    ring_id: str | None = None
    lesson_ids: tuple[str, ...] = ()  # those in its briefing
    recall_failed: bool = False
    attachments: int = 0  # how many; they follow the prompt and any briefing
    queue: str | None = None  # Temporal's, if it runs on another machine
    run_id: str | None = None  # the run of a trial that it is part of
    isolate: bool | None = None  # None: it is not, unless its worker's machine has that default
    from_task_id: str | None = None  # the task whose patch its copy starts with
    check: str | None = None
    repairs: int = 0
    check_timeout_seconds: float | None = None  # in place of its worker's
    hidden: tuple[str, ...] = ()  # from its worker, beside what that one's settings hide
    read_only: tuple[str, ...] = ()  # paths in the workspace
    redactions: int = 0  # in the request
    model: str | None = None  # None: its worker's default
    max_cost_usd: float | None = None  # the call's

    @property
    def earlier_task_id(self) -> str | None:
        """The task whose work it goes on from."""
        return self.parent_task_id or self.from_task_id


class Reach(Shape, frozen=True, omit_defaults=True):
    """What a worker's settings let it reach, beside its workspace and the user's tools."""

    sandboxed: bool
    network: bool
    writable: tuple[str, ...] = ()
    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    changes_nothing: bool = False  # not even its workspace

    def in_words(self) -> str:
        if not self.sandboxed:
            return "It is not in the sandbox, so it can reach all that its user can."
        places = " and ".join(("its workspace", *self.writable))
        parts = [
            "changes none of your files" if self.changes_nothing else f"writes only to {places}",
            f"cannot see {' or '.join(('credentials', *self.hidden))}",
            *([f"may read {' and '.join(self.readable)}"] if self.readable else []),
            f"has {'the' if self.network else 'no'} network",
        ]
        return f"In its sandbox it {', '.join(parts[:-1])}, and {parts[-1]}."


class Event(Struct, gc=False):
    """One spooled line."""

    channel: Channel
    at: int
    line: bytes
    cursor: int  # where the spool continues after this event


class TokenUsage(Struct, frozen=True):
    input_tokens: int  # with those that were read from the cache, or written to it
    output_tokens: int
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0  # those of them that are kept for an hour, which costs more


class Usage(Shape, frozen=True, omit_defaults=True):
    """A task's tokens, counted as in `TokenUsage`, and their cost. None is unknown."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None
    cost_source: CostSource | None = None


class ProviderLimit(Shape, frozen=True, omit_defaults=True):
    kind: LimitKind
    resets_at: int | None = None  # None: the provider did not say


class Ending(Shape, frozen=True, omit_defaults=True):
    """How a run ended. `message` is in our words, never the worker's."""

    status: Status
    stop_reason: StopReason | None = None
    error_code: Code | None = None
    message: str | None = None
    usage: Usage | None = None
    ending_seq: int | None = None  # the event that holds the worker's own ending
    event_count: int = 0  # how many events the runner spooled
    has_report: bool = False
    gap: Code | None = None  # why some output never reached the spool
    started_at: int | None = None  # these two are a replayed session's own times
    ended_at: int | None = None
    redactions: int = 0  # in its events
    moved_aside: tuple[str, ...] = ()
    model: ModelName | None = None
    usage_by_model: dict[str, Usage] = {}  # if it used any other
    max_cost_usd: float | None = None
    limit: ProviderLimit | None = None  # the one that it failed at
    deliveries: dict[int, Delivery] = {}  # of the messages that its runner saw, by their numbers


class Fingerprint(Shape, frozen=True):
    """A snapshot's source file, as it was when copied."""

    bytes: int
    modified_at: int
    device: int
    inode: int
