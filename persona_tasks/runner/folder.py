"""A run's folder and start message: all that the daemon and a runner share."""

from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from persona_tasks.runner.copies.folder import CopyFolder, Source
from persona_tasks.runner.sandbox.plan import Plan
from persona_tasks.runner.worker import Worker
from persona_tasks.system.redaction import Secrets

SPEC_VERSION = 4


W = TypeVar("W", bound=Worker, covariant=True)


class CheckSpec(Struct, frozen=True, kw_only=True):
    command: str
    repairs: int
    timeout_seconds: float  # for each attempt
    needs_approval: bool
    source: Source
    read_only: tuple[str, ...]
    home: str  # the daemon's
    environment: dict[str, str]
    caches: list[str]  # the names of the package caches, which it gets as the worker left them
    sandbox: Plan | None  # all but the workspace; None: unconfined


class Spec(Struct, Generic[W], frozen=True, kw_only=True):
    """What to run. It comes on stdin, so that no prompt or key appears in a process's arguments."""

    version: int = SPEC_VERSION
    worker: W
    prompt: str  # if empty, only the handshake is tried
    workspace: str
    environment: dict[str, str]
    timeout_seconds: float
    spool_bytes: int
    sandbox: Plan | None = None  # None: unconfined
    check: CheckSpec | None = None
    secrets: Secrets = {}
    resumed_session_id: str | None = None
    earlier_cost_usd: float = 0  # of that session, as its agent told it
    model: str | None = None
    max_cost_usd: float | None = None
    is_replay: bool = False  # its ending and times are those of the recorded session

    @property
    def most_seconds(self) -> float:
        """Its checks spend none of the worker's own time."""
        checking = (self.check.repairs + 1) * self.check.timeout_seconds if self.check else 0
        return self.timeout_seconds + checking


class Session(Struct, frozen=True):
    session_id: str
    can_resume: bool
    cost_usd: float = 0  # of all its tasks, if its agent tells that


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lock = path / "lock"  # held for as long as the runner lives
        self.claim = path / "claim"  # exists before the worker does, and holds its time limit
        self.stop = path / "stop"  # the daemon's request to cancel
        self.spool = path / "spool"
        self.report = path / "report"
        self.end = path / "end"  # the runner's last record
        self.pids = path / "pids"
        self.log = path / "runner.log"
        self.session = path / "session"  # the agent's own session, if it has one
        self.approvals = path / "approvals"
        self.inbox = path / "inbox"  # the messages from `send`
        self.activity = path / "activity"  # what the runner last told of its worker
        self.watch = path / "watch"  # what its workspace held, until that has been compared
        self.moved = path / "moved"  # the names of what was then moved aside
        self.layers = path / "layers"  # what the worker added to the package caches
        self.accounts = path / "accounts"  # its /etc/passwd
        self.profile = path / "profile"  # its sandbox on macOS
        self.copy = CopyFolder(path / "copy")  # of the project, for an isolated task
        self.patch = path / "patch"
        self.bases = path / "bases"  # what a merge of the patch needs
        self.checks = path / "checks"  # the log of its check's attempts
        # One level down, so that a worker's careless `rm -r $TMPDIR/../*` spares the files above.
        self.worker = path / "worker"
        self.home = self.worker / "home"
        self.temp = self.worker / "tmp"
        self.cache = self.worker / "cache"

    @property
    def check(self) -> "RunFolder":
        """A check has a home, a copy and a sandbox of its own."""
        return RunFolder(self.path / "check")

    @property
    def not_for_follow_ups(self) -> tuple[Path, ...]:
        archived = (self.spool, self.report, self.patch, self.bases, self.checks)
        of_sandbox = (self.layers, self.accounts, self.profile)
        exchanged = (self.approvals, self.inbox, self.activity)
        return (*archived, self.cache, self.temp, *exchanged, self.check.path, *of_sandbox)


def content(path: Path) -> bytes:
    """A run's small file, if it is one: a FIFO that a worker left there would block for ever."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""
