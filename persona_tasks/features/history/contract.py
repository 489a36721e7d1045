"""The shapes of an import."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from persona_tasks.contract.requests import WaitSeconds
from persona_tasks.contract.wire import Id, PathText, Request, Shape


class HistorySettings(Struct, frozen=True):
    import_history: bool = False  # import the agents' new sessions every five minutes


class Sources(Request, frozen=True):
    # absolute paths of files or folders; default: the agents' usual places, as the daemon sees them
    paths: Annotated[tuple[PathText, ...], Meta(max_length=20_000)] | None = None


class StartImport(Sources, frozen=True):
    wait_seconds: WaitSeconds = 0


class GetProgress(Request, frozen=True):
    import_id: Id | None = None  # default: the latest that the owner started
    wait_seconds: WaitSeconds = 0


class Problem(Shape, frozen=True):
    path: str
    outcome: Literal["skipped", "failed", "partial"]  # partial: all but its cut end is imported
    cause: str


class Found(Shape, frozen=True):
    agent: str
    new: int  # sessions
    changed: int
    bytes: int  # about what they add


class Need(Shape, frozen=True):
    budget: str
    needed: int  # with what is imported already
    limit: int


class Preview(Shape, frozen=True):
    agents: list[Found]
    unchanged: int
    needs: list[Need]
    problems: list[Problem]


class Progress(Shape, frozen=True, kw_only=True):
    import_id: str
    done: bool
    read_bytes: int
    total_bytes: int
    imported: int
    updated: int
    unchanged: int
    skipped: int
    failed: int
    problems: list[Problem]  # once it is done
    error: str | None  # why it stopped early
