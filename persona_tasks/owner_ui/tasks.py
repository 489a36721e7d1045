"""The list of tasks, a task's page, and the buttons on it."""

import contextlib
import shlex

from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Kind
from persona_tasks.owner_ui.paging import read_page
from persona_tasks.owner_ui.visit import Visit, see, unless_damaged
from persona_tasks.processes import own_command
from persona_tasks.routing import status_of

# The page itself holds few events, so that it costs the same for any task. Scrolling fetches more.
_FIRST_EVENTS, _FURTHER_EVENTS = 100, 1000
_FILES = 50


async def task_list(visit: Visit) -> Response:
    filters = visit.given("status", "worker")
    return await visit.page(
        "tasks.html",
        tasks=await visit.call("tasks.list", cursor=visit.cursor, **filters),
        overview=await visit.call("tasks.overview"),
        cluster=await visit.call("machines.list"),
        filters=filters,
        mcp_command=shlex.join(own_command(visit.context.archive.home.path, "mcp")),
    )


async def task_page(visit: Visit, error: TaskError | None = None, path: str = "") -> Response:
    task = await visit.task_call("tasks.get", documentLimit=1)
    events, is_live = task.capture.after_seq, not (task.ended_at or task.capture.complete)
    latest = max(1, events - _FIRST_EVENTS + 1)
    first = min(max(1, visit.number("from", latest if is_live else 1)), max(1, events))
    report = timeline = None
    if task.result_document_id and "reported" not in visit.query:  # an open page has it already
        report = await unless_damaged(read_page(visit, task.result_document_id))
    if "x-live" not in visit.request.headers:  # an open page fetches its timeline by itself
        reading = visit.task_call("tasks.timeline", afterSeq=first - 1, limit=_FIRST_EVENTS)
        timeline = await unless_damaged(reading)
    files = await unless_damaged(visit.task_call("tasks.files", limit=_FILES))
    asked = await visit.call("approvals.list")
    briefing = rings = None
    if task.briefing_document_id:
        briefing = await unless_damaged(read_page(visit, task.briefing_document_id))
    if task.ring_id:
        with contextlib.suppress(TaskError):  # a ring can be forgotten while its task stays
            rings = await visit.call("rings.list", ringId=task.ring_id)
    return await visit.page(
        "task.html",
        status_of(error) if error else 200,
        here=f"/tasks/{visit.task_id}",
        task=task,
        approvals=[each for each in asked.items if each.task_id == visit.task_id],
        report=report,
        prompt=await unless_damaged(read_page(visit, task.capture.prompt_document_id)),
        briefing=briefing,
        rings=rings,
        files=files,
        snapshots=[each for each in files.items if each.kind is Kind.SNAPSHOT] if files else [],
        timeline=timeline,
        first=first,
        latest=latest,
        error=error,
        path=path,
    )


async def more_timeline(visit: Visit) -> Response:
    after_seq = visit.number("after")
    timeline = await visit.task_call("tasks.timeline", afterSeq=after_seq, limit=_FURTHER_EVENTS)
    return await visit.page("timeline.html", timeline=timeline)


async def task_state(visit: Visit) -> Response:
    """Lets a page that shows a part of a task notice that the task is forgotten."""
    await unless_damaged(visit.task_call("tasks.events", afterSeq=2**53, limit=1))
    return Response(status_code=204)


async def cancel(visit: Visit) -> Response:
    await visit.task_call("tasks.cancel")
    return see(f"/tasks/{visit.task_id}")


async def answer(visit: Visit) -> Response:
    form = await visit.form()
    await visit.call("approvals.answer", approvalId=form.get("approval"), allow="allow" in form)
    return see(f"/tasks/{visit.task_id}")


async def collect(visit: Visit) -> Response:
    await visit.task_call("tasks.collect")
    return see(f"/tasks/{visit.task_id}")


async def snapshot(visit: Visit) -> Response:
    path = (await visit.form()).get("path", "")
    try:
        if not path:
            raise TaskError(Code.ARTIFACT_PATH, "Name a file inside the task's workspace.")
        made = await visit.task_call("tasks.archiveFile", path=path)
    except TaskError as error:
        return await task_page(visit, error, path)
    return see(f"/tasks/{visit.task_id}/documents/{made.document.document_id}")
