"""The shapes of events read in bulk."""

from persona_tasks.contract.terms import Channel
from persona_tasks.contract.wire import Shape


class EventBytes(Shape, frozen=True, kw_only=True):
    seq: int
    document_id: str
    channel: Channel
    created_at: int
    bytes: int
    data_base64: str | None  # None: too large for a page, so read it by chunk


class EventBytesPage(Shape, frozen=True):
    items: list[EventBytes]
    after_seq: int
    complete: bool
