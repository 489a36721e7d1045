"""Where a task runs: on this machine, or on one that a feature reaches."""

from typing import TYPE_CHECKING, Protocol

from msgspec import UnsetType

from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending, Reach, Receipt
from persona_tasks.contract.replies import Whereabouts
from persona_tasks.contract.terms import Status
from persona_tasks.runner.control import RunState
from persona_tasks.runner.patches.applying import Application
from persona_tasks.settings import Settings

if TYPE_CHECKING:
    from persona_tasks.tasks.supervisor import Supervisor


class Site(Protocol):
    """A place that runs tasks. Its methods block unless they are async."""

    def problem(self, worker: str) -> str | None:
        """Why this worker cannot run now."""

    def is_agent(self, worker: str) -> bool: ...

    def reach(self, worker: str) -> Reach | None:
        """None if it runs no program, or its machine has not said."""

    def models(self, worker: str) -> tuple[str, ...]:
        """Those that its settings name."""

    def check(self, receipt: Receipt) -> None:
        """Refuse a new task that could not run."""

    async def run(self, supervisor: "Supervisor", notes: Notes, *, is_fresh: bool) -> Ending:
        """Start the task if it is fresh, have the supervisor follow it, and say how it ended."""

    def workspace(self, receipt: Receipt) -> str: ...

    def whereabouts(self, receipt: Receipt, status: Status) -> Whereabouts | UnsetType:
        """What a card says of the task's machine."""

    async def snapshot(self, receipt: Receipt, path: str) -> int:
        """Archive a file of the task's workspace, and return its ordinal."""

    async def apply(self, application: Application) -> None:
        """Merge a patch into its workspace, and note that it is applied."""

    async def remove_copy(self, task_id: str) -> None: ...

    async def close(self) -> None:
        """Start no more tasks."""


class FollowedRun(Protocol):
    """A site as a supervisor uses it, while one task runs there."""

    async def probe(self, task_id: str) -> RunState: ...

    def time_limit(self, task_id: str) -> float:
        """The seconds after which its runner counts as stuck."""

    def pause_seconds(self, quiet_seconds: float) -> float:
        """How long to wait before looking again."""

    def stop(self, task_id: str) -> None: ...

    def kill_leftovers(self, task_id: str) -> None: ...


class Sites:
    def __init__(self, settings: Settings, local: Site) -> None:
        self.local = local
        self.remote: Site | None = None  # a feature sets it
        self._settings = settings

    def of_task(self, receipt: Receipt | None) -> Site:
        return self._serving(receipt.queue if receipt else None)

    def of_worker(self, name: str) -> Site:
        return self._serving(self._settings.queue_of(name))

    def _serving(self, queue: str | None) -> Site:
        if site := self.remote if queue else self.local:
            return site
        raise TaskError(Code.HOST_UNAVAILABLE, "This daemon runs no work on other machines.")
