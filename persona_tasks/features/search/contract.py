"""The shapes of a search."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from persona_tasks.contract.wire import Request, Shape, TaskId

SearchedKind = Literal[
    "delegation_instruction", "session_event", "final_report", "artifact_snapshot"
]


class Search(Request, frozen=True):
    query: Annotated[str, Meta(min_length=1, max_length=1000)]
    task_id: TaskId | None = None
    kind: SearchedKind | None = None
    limit: Annotated[int, Meta(ge=1, le=20)] = 5


class Hit(Shape, frozen=True, kw_only=True):
    task_id: str
    title: str
    document_id: str
    kind: str
    name: str
    seq: int | UnsetType = UNSET
    snippet: str
    offset: int  # of the match in the document
    match_chars: int  # 0 if the match has no one place there


class Hits(Shape, frozen=True):
    hits: list[Hit]
    index_complete: bool
