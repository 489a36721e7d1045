"""The shapes of a search."""

from typing import Annotated, Literal, Self

from msgspec import UNSET, Meta, UnsetType, structs

from persona_tasks.contract.arguments import about
from persona_tasks.contract.requests import Filter, OneTask
from persona_tasks.contract.terms import Origin
from persona_tasks.contract.wire import Count, Shape, TaskId

SearchedKind = Literal[
    "delegation_instruction",
    "session_event",
    "final_report",
    "artifact_snapshot",
    "attachment",
    "message",
    "patch",
    "check_output",
]
Speaker = Literal["person", "owner", "persona", "agent", "tool", "system"]

MOST_OFFSET = 1000


class Search(Filter, frozen=True):
    query: Annotated[
        str,
        Meta(min_length=1, max_length=1000),
        about('Words or a question, in any language. A "quoted phrase" must match.'),
    ]
    task_id: TaskId | None = None
    kind: Annotated[SearchedKind | None, about("Search only these.", is_obvious=True)] = None
    limit: Annotated[int, Meta(ge=1, le=20)] = 5


class OwnerSearch(Search, frozen=True):
    offset: Annotated[int, Meta(ge=0, le=MOST_OFFSET)] = 0  # hits to skip


class SearchByTask(Search, frozen=True):
    offset: Count = 0  # tasks to skip, as `limit` counts tasks


class ReadMessage(OneTask, frozen=True):
    seq: Annotated[int, Meta(ge=1, le=2**53)]


class Hit(Shape, frozen=True, kw_only=True):
    task_id: str
    title: str
    worker: str
    origin: Origin
    document_id: str
    kind: str
    name: str
    seq: int | UnsetType = UNSET
    said_at: int
    speaker: Speaker
    snippet: str
    offset: int  # of the match in the document
    match_chars: int  # 0 if the match has no one place there


class Hits(Shape, frozen=True):
    hits: list[Hit]
    index_complete: bool
    hits_complete: bool | UnsetType = UNSET  # false if some did not fit in the reply

    def part_count(self) -> int:
        return len(self.hits)

    def first_parts(self, count: int) -> Self:
        return structs.replace(self, hits=self.hits[:count], hits_complete=False)


class TaskHits(Shape, frozen=True):
    hits: list[Hit]  # its best three
    has_more: bool


class HitsByTask(Shape, frozen=True):
    items: list[TaskHits]
    total: int  # tasks
    index_complete: bool


class Message(Shape, frozen=True):
    text: str
    start: int  # of what the event itself adds to it
