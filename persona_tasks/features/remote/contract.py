"""What the daemon and a remote machine say to each other, and what the owner sees of it."""

from typing import Annotated, Literal

from msgspec import Meta

from persona_tasks.contract.activity import Activity, Message
from persona_tasks.contract.approvals import Answered, Approval
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending, Fingerprint, ModelName, Reach
from persona_tasks.contract.terms import Origin
from persona_tasks.contract.wire import Count, Id, Request, Sha256, Shape, TaskId
from persona_tasks.runner.patches.applying import Application

PROTOCOL = 3
ROUTE = "/api/machine"
KEY_HEADER, VERSION_HEADER, META_HEADER = "machine-key", "machine-version", "machine-meta"
UPLOAD_BYTES = 2 * 1024 * 1024

Name = Annotated[str, Meta(pattern=r"^[\w.-]{1,64}$", max_length=64)]
Part = Literal["spool", "report", "checks", "patch", "bases"]  # files of a run's folder


class Place(Shape, frozen=True):
    """A folder on the machine: one that it allows, or else the scratch folder of a task."""

    workspace: str | None
    scratch_task_id: TaskId


class Claim(Request, frozen=True):
    task_id: TaskId
    claim_id: Id  # the same when a claim is repeated because its reply was lost
    name: Name
    reaches: dict[str, Reach] = {}  # by the names of its workers


class Assignment(Shape, frozen=True):
    task_id: TaskId
    worker: str
    prompt: str
    place: Place
    parent_task_id: TaskId | None
    timeout_seconds: float
    spool_bytes: int
    read_only: tuple[str, ...]
    origin: Origin
    isolate: bool | None  # None: as the worker's settings say
    from_task_id: TaskId | None
    starting_patch: Application | None  # that task's
    check: str | None
    repairs: int
    model: str | None
    max_cost_usd: float | None


class Upload(Request, frozen=True):
    """The body holds the bytes. `sha256` covers the other fields too."""

    task_id: TaskId
    part: Part
    offset: Count
    sha256: Sha256


class End(Request, frozen=True):
    task_id: TaskId
    ending: Ending
    sizes: dict[Part, Count]
    can_resume: bool


class Progress(Shape, frozen=True):
    """Where each part goes on. Once `is_delivered`, the machine need not keep either."""

    cursors: dict[Part, int]
    is_delivered: bool = False


class Sync(Request, frozen=True):
    name: Name
    queues: Annotated[list[Name], Meta(max_length=64)]
    runs: dict[TaskId, list[Approval]]  # each with its open requests for permission
    erased: list[TaskId]
    is_agent: dict[str, bool] = {}  # by the names of its workers
    reaches: dict[str, Reach] = {}
    models: dict[str, tuple[ModelName, ...]] = {}
    activities: dict[TaskId, Activity] = {}


class FileErrand(Shape, frozen=True):
    errand_id: str
    place: Place
    path: str
    worker: str  # what is hidden from it is not sent
    task_id: TaskId
    is_isolated: bool  # then the file comes from the task's copy


class PatchErrand(Shape, frozen=True):
    errand_id: str
    task_id: TaskId
    application: Application | None  # None: remove the task's copy


class PatchAnswer(Request, frozen=True):
    errand_id: Id
    code: Code | None = None  # None: it is done
    problem: Annotated[str, Meta(max_length=4000)] = ""


class Errands(Shape, frozen=True):
    stop: list[TaskId] = []
    erase: list[TaskId] = []
    answers: list[Answered] = []
    files: list[FileErrand] = []
    patches: list[PatchErrand] = []
    messages: dict[TaskId, list[Message]] = {}  # those that its runners have not seen


class FileAnswer(Request, frozen=True):
    """The body holds the file, unless there is a `problem`."""

    errand_id: Id
    path: str = ""
    fingerprint: Fingerprint | None = None
    sha256: str = ""
    redactions: Count = 0
    problem: Annotated[str, Meta(max_length=300)] | None = None


class MachineInfo(Shape, frozen=True):
    name: str
    queues: list[str]
    running: int
    heard_at: int
    is_present: bool


class QueueInfo(Shape, frozen=True):
    queue: str
    workers: list[str]  # the entries of config.toml that use it
    machines: list[str]  # those that serve it now
    problem: str | None


class Cluster(Shape, frozen=True):
    queues: list[QueueInfo]
    machines: list[MachineInfo]  # those heard from since the daemon started
