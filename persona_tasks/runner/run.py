"""What a driver is given, and what it must provide."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import psutil
from anyio import Event
from anyio.abc import TaskGroup

from persona_tasks.capture.formats.account import Account
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending, ProviderLimit
from persona_tasks.contract.terms import Delivery, Status, StopReason
from persona_tasks.runner.folder import RunFolder, Spec
from persona_tasks.runner.inbox import Inbox
from persona_tasks.runner.monitor import Monitor
from persona_tasks.runner.spool import SpoolWriter
from persona_tasks.runner.worker import Worker
from persona_tasks.system.processes import descendants
from persona_tasks.system.text import money

COMPLETED = Ending(Status.COMPLETED, StopReason.END_TURN)
CANCELLED = Ending(Status.CANCELLED, StopReason.CANCELLED)
CUT_SHORT = Ending(
    Status.FAILED, StopReason.MAX_TOKENS, None, "The worker reached its token limit."
)


@dataclass(frozen=True)
class Run:
    spec: Spec[Worker]
    folder: RunFolder
    spool: SpoolWriter
    tasks: TaskGroup
    account: Account
    inbox: Inbox
    monitor: Monitor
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

    def can_go_on(self) -> bool:
        """Whether its latest turn ended normally, or at a denial that a message will explain."""

    async def next_turn(self, texts: Sequence[str]) -> None:
        """As `Driver.work`."""

    async def steer(self, text: str) -> Delivery:
        """Put a message into the running turn. QUEUED means that the agent has not taken it."""


KEY_REFUSED = Ending(
    Status.FAILED,
    StopReason.ERROR,
    Code.HOST_UNAVAILABLE,
    "The worker's sign-in was refused. Check its key.",
)


def failed(message: str, reason: StopReason = StopReason.ERROR, code: Code | None = None) -> Ending:
    return Ending(Status.FAILED, reason, code, message)


def over_cap(run: Run) -> Ending:
    message = (
        f"The worker was stopped at its cap of {money(run.spec.max_cost_usd or 0)}. "
        "Its work so far is kept."
    )
    return failed(message, StopReason.MAX_COST)


def at_limit(limit: ProviderLimit) -> Ending:
    message = f"The worker's provider refused it at a {limit.kind} limit. Its work so far is kept."
    return Ending(Status.FAILED, StopReason.ERROR, Code.PROVIDER_LIMIT, message, limit=limit)
