"""What a driver is given, and what it must provide."""

import contextlib
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import psutil
from anyio import Event
from anyio.abc import TaskGroup

from persona_tasks.capture.formats.account import Account
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Status, StopReason
from persona_tasks.runner.folder import RunFolder, Spec
from persona_tasks.runner.spool import SpoolWriter
from persona_tasks.runner.worker import Worker
from persona_tasks.system.processes import descendants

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
    spared: set[int] = field(default_factory=set)  # the process of a check that is under way

    def workers_processes(self) -> list[psutil.Process]:
        found = descendants()
        for pid in list(self.spared):
            with contextlib.suppress(psutil.NoSuchProcess):
                own = {check := psutil.Process(pid), *check.children(recursive=True)}
                found = [each for each in found if each not in own]
        return found


class Driver(Protocol):
    async def work(self) -> None:
        """Run the worker until it has ended its turn, or is gone."""

    async def interrupt(self) -> None:
        """Ask a worker that is still at work to stop."""

    async def close(self) -> None:
        """Let the worker leave in good order. The runner bounds this, then kills what is left."""

    def ending(self) -> Ending:
        """How the run ended. Called last, when all output has been read."""


@runtime_checkable
class Conversation(Protocol):
    """The driver of an agent, which can take a further turn."""

    def has_completed(self) -> bool:
        """Whether its latest turn ended normally."""

    async def next_turn(self, text: str) -> None:
        """As `Driver.work`."""


def failed(message: str, reason: StopReason = StopReason.ERROR, code: Code | None = None) -> Ending:
    return Ending(Status.FAILED, reason, code, message)
