"""The shapes of verify and backup."""

from persona_tasks.contract.replies import Finding
from persona_tasks.contract.requests import Cursor
from persona_tasks.contract.wire import PathText, Request, Shape


class VerifyPage(Request, frozen=True):
    cursor: Cursor | None = None


class MakeBackup(Request, frozen=True):
    path: PathText
    force: bool = False


class Verified(Shape, frozen=True):
    findings: list[Finding]
    tasks: int
    documents: int
    total_tasks: int
    next_cursor: str | None


class Backup(Shape, frozen=True):
    path: str
    bytes: int
    tasks: int
    findings: list[Finding]
    halted: list[Finding]  # tasks with output that is not in the archive yet
