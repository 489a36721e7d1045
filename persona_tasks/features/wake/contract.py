"""What the `wake` hook and the daemon say to each other, and its setting."""

from typing import Annotated

from msgspec import Meta, Struct

from persona_tasks.contract.wire import Count, HostId, Id, Request, Shape


class WakeSettings(Struct, frozen=True):
    # for how long after a task's creation a Codex conversation's turn is held for it
    hold_seconds: Annotated[float, Meta(ge=0, le=86_400)] = 900


class Listen(Request, frozen=True):
    session_id: HostId
    since: Count  # when the listener began; a later one takes its place
    wait_seconds: Annotated[float, Meta(ge=0, le=50)] = 0
    holds_turn: bool = False


class Listened(Shape, frozen=True):
    has_news: bool
    may_come: bool  # whether this listener should go on


class Take(Request, frozen=True):
    session_id: HostId
    request_id: Id  # a repeat gets the same news


class News(Shape, frozen=True):
    text: str  # empty if there is none; it holds ids and states, and no task text
