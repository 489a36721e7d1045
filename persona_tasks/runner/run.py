"""What a driver is given, and what it must provide."""

from dataclasses import dataclass, field
from typing import Protocol

from anyio import Event
from anyio.abc import TaskGroup

from persona_tasks.capture.formats.account import Account
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Status, StopReason
from persona_tasks.runner.folder import RunFolder, Spec
from persona_tasks.runner.spool import SpoolWriter
from persona_tasks.runner.worker import Worker

COMPLETED = Ending(Status.COMPLETED, StopReason.END_TURN)
CANCELLED = Ending(Status.CANCELLED, StopReason.CANCELLED)


@dataclass(frozen=True)
class Run:
    spec: Spec[Worker]
    folder: RunFolder
    spool: SpoolWriter
    tasks: TaskGroup
    account: Account = field(default_factory=Account)
    start_failed: Event = field(default_factory=Event)  # the sandbox never came to run the worker


class Driver(Protocol):
    async def work(self) -> None:
        """Run the worker until it has ended its turn, or is gone."""

    async def interrupt(self) -> None:
        """Ask a worker that is still at work to stop."""

    async def close(self) -> None:
        """Let the worker leave in good order. The runner bounds this, then kills what is left."""

    def ending(self) -> Ending:
        """How the run ended. Called last, when all output has been read."""


def failed(message: str, reason: StopReason = StopReason.ERROR, code: Code | None = None) -> Ending:
    return Ending(Status.FAILED, reason, code, message)
