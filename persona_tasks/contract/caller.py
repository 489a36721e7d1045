"""Who called, and why. This comes from the persona's host, never from a model's arguments."""

from typing import Annotated

from msgspec import Meta

from persona_tasks.contract import ids
from persona_tasks.contract.wire import HostId, PathText, Request, Shape


class SourceRef(Shape, frozen=True):
    """One message in one of the host's conversations."""

    source_session_id: HostId
    source_event_id: HostId


class Caller(Request, frozen=True, omit_defaults=True):
    """An unknown name is refused: a misspelt `sourceRefs` would hide a task from forget."""

    session_id: HostId | None = None
    call_id: HostId | None = None
    workspace: PathText | None = None
    source_refs: Annotated[tuple[SourceRef, ...], Meta(max_length=10_000)] | None = None
    source_record_ids: Annotated[tuple[HostId, ...], Meta(max_length=10_000)] | None = None
    turn_id: HostId | None = None  # for hosts that name the turn but not its messages
    retry_key: HostId | None = None  # minted by the proxy where the host has no call id
    call_scope: HostId | None = None  # within which its call id counts, if it names no session

    @property
    def request_key(self) -> str | None:
        """The same for each repeat of one call."""
        if self.call_id:
            return ids.digest("call", self.session_id, self.call_id)
        return ids.digest("retry", self.retry_key) if self.retry_key else None

    @property
    def refs(self) -> tuple[SourceRef, ...]:
        """The messages that led to the call, oldest first."""
        has_turn = self.session_id and self.turn_id
        turn = [SourceRef(str(self.session_id), str(self.turn_id))] if has_turn else []
        return (*(self.source_refs or ()), *turn)
