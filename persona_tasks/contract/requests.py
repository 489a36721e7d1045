"""The arguments of every action."""

from typing import Annotated

from msgspec import Meta

from persona_tasks.contract.caller import Caller
from persona_tasks.contract.terms import Status
from persona_tasks.contract.wire import (
    Count,
    DocumentId,
    Id,
    Json,
    PathText,
    Request,
    Said,
    Sha256,
    TaskId,
)
from persona_tasks.features.learning.contract.terms import Track

WaitSeconds = Annotated[float, Meta(ge=0, le=50)]
Title = Annotated[str, Meta(max_length=128)]
Cursor = Annotated[str, Meta(max_length=256)]


class Nothing(Request, frozen=True):
    pass


class OneTask(Request, frozen=True):
    task_id: TaskId


class NewTask(Request, frozen=True):
    prompt: Annotated[str, Meta(min_length=1, max_length=16_000)]
    title: Title | None = None
    workspace: PathText | None = None
    worker: Annotated[str, Meta(max_length=64)] | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=31_536_000)] | None = None
    wait_seconds: WaitSeconds = 0
    after_task_id: TaskId | None = None


class Create(NewTask, frozen=True):
    done_when: Said | None = None  # opens a ring
    goal_id: Id | None = None
    track: Track = Track.GENERAL
    critical: bool = False
    brief: bool | None = None  # None: if the worker is an agent, or it opens a ring


class Replay(Request, frozen=True):
    path: PathText
    title: Title | None = None
    wait_seconds: WaitSeconds = 0


class ListPage(Request, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=20)] = 5
    page_cursor: Cursor | None = None
    status: Status | None = None


class OwnerListPage(Request, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: Cursor | None = None
    status: Status | None = None
    worker: Annotated[str, Meta(max_length=64)] | None = None


class GetOverview(Request, frozen=True):
    largest: Annotated[int, Meta(ge=0, le=200)] = 0


class GetFiles(OneTask, frozen=True):
    offset: Count = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class GetStatus(OneTask, frozen=True):
    refresh: bool = True
    wait_seconds: WaitSeconds = 0
    document_offset: Count | None = None
    document_limit: Annotated[int, Meta(ge=1, le=20)] | None = None


class GetTask(OneTask, frozen=True):
    document_offset: Count = 0
    document_limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class GetEvents(OneTask, frozen=True):
    after_seq: Count = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Read(OneTask, frozen=True):
    document_id: DocumentId
    offset: Count = 0
    max_chars: Annotated[int, Meta(ge=1, le=8000)] = 4000
    expected_sha256: Sha256 | None = None


class ReadChunk(OneTask, frozen=True):
    document_id: DocumentId
    offset: Count = 0
    sha256: Sha256 | None = None
    max_bytes: Annotated[int, Meta(ge=1, le=1_048_576)] = 65_536


class ArchiveFile(OneTask, frozen=True):
    path: PathText


class Wait(Request, frozen=True):
    task_ids: Annotated[list[TaskId], Meta(min_length=1, max_length=32)]
    wait_seconds: WaitSeconds = 30


class OwnerWait(Wait, frozen=True):
    seen_approval_id: Cursor | None = None  # this one ends no wait


class ConfigureLimits(Request, frozen=True, omit_defaults=True):
    max_tasks: int | None = None
    max_archive_bytes: int | None = None
    max_task_bytes: int | None = None
    max_document_bytes: int | None = None


class StopDaemon(Request, frozen=True):
    keep_workers: bool = False


class ToolCall(Request, frozen=True):
    arguments: Json | None = None
    caller: Caller | None = None
