"""The arguments of every action."""

from typing import Annotated

from msgspec import Meta

from persona_tasks.contract.arguments import about
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.config import Dollars, Seconds
from persona_tasks.contract.records import ModelName
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.contract.wire import (
    Count,
    DocumentRef,
    Id,
    Json,
    PathText,
    Request,
    Sha256,
    TaskId,
)

WaitSeconds = Annotated[
    float,
    Meta(ge=0, le=50),
    about("For an ending, up to 50. Default: 30 for wait, else 0.", option=False),
]
ReportChars = Annotated[
    int,
    Meta(ge=0, le=8000),
    about("Add this much of each report to its card.", option=False, is_obvious=True),
]
Title = Annotated[
    str, Meta(max_length=128), about("A short name for the owner's list.", is_obvious=True)
]
Cursor = Annotated[str, Meta(max_length=256)]
WorkerName = Annotated[str, Meta(max_length=64)]
Moment = Annotated[str, Meta(max_length=40)] | int


class Filter(Request, frozen=True, kw_only=True):
    """Narrows a list or a search."""

    project: Annotated[
        PathText | None, about("Any folder of it.", metavar="DIR", is_obvious=True)
    ] = None
    worker: Annotated[WorkerName | None, about(metavar="NAME")] = None
    status: Annotated[Status | None, about("Only these.", is_obvious=True)] = None
    origin: Annotated[
        Origin | None,
        about("import: the agents' own sessions, which a list otherwise leaves out."),
    ] = None
    since: Annotated[
        Moment | None, about("A day or an age, as 2026-01-31 or 30d.", metavar="WHEN")
    ] = None
    until: Annotated[
        Moment | None, about("The same; a day counts whole.", metavar="WHEN", is_obvious=True)
    ] = None


class Nothing(Request, frozen=True):
    pass


class OneTask(Request, frozen=True):
    task_id: Annotated[TaskId, about("From a card.", is_obvious=True)]


class Collect(OneTask, frozen=True):
    raise_limits: bool = False  # first set the card's `neededLimits`


class NewTask(Request, frozen=True):
    """The arguments of `create`, and with them the options of `persona-tasks run`."""

    prompt: Annotated[
        str,
        Meta(min_length=1, max_length=16_000),
        about("The whole task, with all that the worker must know.", option=False, is_obvious=True),
    ]
    title: Title | None = None
    workspace: Annotated[
        PathText | None,
        about(
            "A folder. Default: your own.",
            metavar="DIR",
            option_help="Default: this folder; for a remote worker, none.",
        ),
    ] = None
    worker: Annotated[
        WorkerName | None,
        about(
            "A name from inspect.",
            metavar="NAME",
            option_help="Default: default_worker.",
        ),
    ] = None
    timeout_seconds: Annotated[
        Seconds | None,
        about(
            "Stop the worker after this long.",
            option="--timeout",
            metavar="SECONDS",
            is_obvious=True,
        ),
    ] = None
    wait_seconds: WaitSeconds = 0
    report_chars: ReportChars = 0
    attachments: Annotated[
        tuple[PathText, ...],
        Meta(max_length=16),
        about(
            "Texts to add to the prompt: file paths, or TASKID/DOCUMENTID.",
            option="--attach",
            metavar="FILE|TASK/DOCUMENT",
            option_help="Add a text file, or a task's document, to the prompt.",
        ),
    ] = ()
    after_task_id: Annotated[
        TaskId | None,
        about(
            "Continue this task's conversation.",
            option="--after",
            metavar="TASK",
        ),
    ] = None
    critical: Annotated[bool, about("Start only once the owner approves.")] = False
    read_only: Annotated[
        Annotated[tuple[PathText, ...], Meta(max_length=64)] | None,
        about('Workspace paths that it cannot change; "." for all.', metavar="PATH"),
    ] = None
    isolate: Annotated[bool | None, about("Work in a copy, and end with a patch.")] = None
    from_task_id: Annotated[
        TaskId | None,
        about("Start afresh with this task's patch.", option="--from", metavar="TASK"),
    ] = None
    check: Annotated[
        Annotated[str, Meta(min_length=1, max_length=4000, pattern=r"^[^\x00]*$")] | None,
        about("A shell command that judges the result.", metavar="COMMAND"),
    ] = None
    repairs: Annotated[
        int, Meta(ge=0, le=3), about("Turns to mend a failed check.", metavar="N")
    ] = 0
    model: Annotated[
        ModelName | None,
        about("One of its worker's `models` in inspect.", metavar="NAME", is_obvious=True),
    ] = None
    max_cost_usd: Annotated[
        Dollars | None,
        about(
            "Stop the worker at this cost, if that is below its own cap.",
            option="--max-cost",
            metavar="USD",
            schema={"type": "number"},
            is_obvious=True,
        ),
    ] = None


class Send(OneTask, frozen=True):
    prompt: Annotated[str, Meta(min_length=1, max_length=16_000, pattern=r"\S")]


class OwnerSend(Send, frozen=True):
    request_id: Id | None = None  # a repeat with the same one sends nothing


class OneWorker(Request, frozen=True):
    worker: WorkerName


class ListPage(Filter, frozen=True):
    limit: Annotated[
        int, Meta(ge=1, le=20), about("Cards or hits. Default: 5.", is_obvious=True)
    ] = 5
    page_cursor: Annotated[Cursor | None, about("From the previous page.", is_obvious=True)] = None


class OwnerListPage(Filter, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    cursor: Cursor | None = None


class GetChoices(Request, frozen=True):
    project_name: PathText | None = None  # all projects whose folder has this name instead


class GetOverview(Request, frozen=True):
    largest: Annotated[int, Meta(ge=0, le=200)] = 0  # how many of the largest tasks to add


class GetFiles(OneTask, frozen=True):
    offset: Count = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class GetStatus(OneTask, frozen=True):
    refresh: Annotated[bool, about("Check the worker first. Default: true.", is_obvious=True)] = (
        True
    )
    wait_seconds: WaitSeconds = 0
    document_offset: Annotated[Count | None, about("Documents to skip.", is_obvious=True)] = None
    document_limit: (
        Annotated[int, Meta(ge=1, le=20), about("Documents per page.", is_obvious=True)] | None
    ) = None


class GetTask(OneTask, frozen=True):
    document_offset: Count = 0
    document_limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class GetEvents(OneTask, frozen=True):
    after_seq: Count = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class Read(OneTask, frozen=True):
    document_id: Annotated[
        DocumentRef,
        about(
            "An id, or report, patch, check, transcript, prompt or briefing. Default: report.",
            is_obvious=True,
        ),
    ] = "report"
    offset: Annotated[Count, about("Characters to skip. Default: 0.", is_obvious=True)] = 0
    max_chars: Annotated[int, Meta(ge=1, le=8000), about("Default: 4000, at most 8000.")] = 4000
    expected_sha256: Annotated[
        Sha256 | None, about("Fail unless the document has this sha256.", is_obvious=True)
    ] = None


class ReadChunk(OneTask, frozen=True):
    document_id: DocumentRef
    offset: Count = 0  # in bytes
    sha256: Sha256 | None = None
    max_bytes: Annotated[int, Meta(ge=1, le=1_048_576)] = 65_536


class ArchiveFile(OneTask, frozen=True):
    path: Annotated[PathText, about("A file inside the task's workspace.", is_obvious=True)]


class Wait(Request, frozen=True):
    task_ids: Annotated[
        list[TaskId], Meta(min_length=1, max_length=32), about("From cards.", is_obvious=True)
    ]
    wait_seconds: WaitSeconds = 30
    all: Annotated[
        bool, about("Wait until all have ended, or one needs attention.", is_obvious=True)
    ] = False
    report_chars: ReportChars = 0


class OwnerWait(Wait, frozen=True):
    seen_approval_id: Cursor | None = None  # an approval that should not end the wait
    seen_question_id: Cursor | None = None  # the same for a question


class ConfigureLimits(Request, frozen=True, omit_defaults=True):
    max_tasks: int | None = None
    max_archive_bytes: int | None = None
    max_task_bytes: int | None = None
    max_document_bytes: int | None = None
    max_import_tasks: int | None = None
    max_import_bytes: int | None = None


class StopDaemon(Request, frozen=True):
    keep_workers: bool = False  # leave the workers running


class ToolCall(Request, frozen=True):
    arguments: Json | None = None
    caller: Caller | None = None
