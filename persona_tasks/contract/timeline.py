"""The shapes of a task's timeline."""

from typing import Literal

from persona_tasks.contract.requests import GetEvents
from persona_tasks.contract.wire import Shape

Only = Literal["requests", "messages", "edits", "commands", "errors"]


class GetTimeline(GetEvents, frozen=True):
    only: Only | None = None  # with it, one call looks at up to 20,000 events, whatever `limit` is


class TimelineItem(Shape, frozen=True, kw_only=True):
    role: str
    seq: int
    last_seq: int
    event_count: int
    created_at: int
    name: str  # a tool, a file, or an unknown event's type
    headline: str
    text: str
    left_out_chars: int  # between `text` and `tail`
    tail: str
    diff: str
    call_id: str | None
    by_person: bool  # in an imported session
    is_request: bool  # a recorded session's prompt
    is_bookkeeping: bool
    failed: bool
    is_error: bool  # it failed, or tells of a failure


class Timeline(Shape, frozen=True):
    items: list[TimelineItem]
    after_seq: int
    resume_seq: int  # ask again from here: the items after it may still grow
    complete: bool
