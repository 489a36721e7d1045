"""The list of tasks, a task's page, and the buttons on it."""

import shlex

from starlette.responses import Response

from persona_tasks.access.routing import status_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Kind
from persona_tasks.owner_ui import results
from persona_tasks.owner_ui.paging import read_page
from persona_tasks.owner_ui.request import PageRequest, see, unless_damaged
from persona_tasks.system.processes import own_command

# The page itself holds few events, so that it costs the same for any task. Scrolling fetches more.
_FIRST_EVENTS, _FURTHER_EVENTS = 100, 1000
_FILES = 50


async def task_list(request: PageRequest) -> Response:
    filters = request.given("status", "worker")
    return await request.render(
        "tasks.html",
        tasks=await request.call("tasks.list", cursor=request.cursor, **filters),
        overview=await request.call("tasks.overview"),
        filters=filters,
        mcp_command=shlex.join(own_command(request.pages.archive.home.path, "mcp")),
    )


async def task_page(
    request: PageRequest,
    error: TaskError | None = None,
    path: str = "",
    refusal: TaskError | None = None,
) -> Response:
    """`error` is that of a snapshot of `path`, and `refusal` that of `apply` or `discard`."""
    task = await request.task_call("tasks.get", documentLimit=1)
    events, is_live = task.capture.after_seq, not (task.ended_at or task.capture.complete)
    latest = max(1, events - _FIRST_EVENTS + 1)
    first = min(max(1, request.number("from", latest if is_live else 1)), max(1, events))
    report = timeline = changed = check_output = None
    if task.result_document_id and "reported" not in request.query:  # an open page has it already
        report = await unless_damaged(read_page(request, task.result_document_id))
    if task.patch and "patched" not in request.query:
        changed = await unless_damaged(results.changed_files(request, task.patch.document_id))
    if task.check and task.check.document_id:
        check_output = await unless_damaged(results.end_of_output(request, task.check.document_id))
    failure = error or refusal
    if "x-live" not in request.http.headers:  # an open page fetches its timeline by itself
        reading = request.task_call("tasks.timeline", afterSeq=first - 1, limit=_FIRST_EVENTS)
        timeline = await unless_damaged(reading)
    files = await unless_damaged(request.task_call("tasks.files", limit=_FILES))
    asked = await request.call("approvals.list")
    return await request.render(
        "task.html",
        status_of(failure) if failure else 200,
        here=f"/tasks/{request.task_id}",
        task=task,
        approvals=[each for each in asked.items if each.task_id == request.task_id],
        report=report,
        prompt=await unless_damaged(read_page(request, task.capture.prompt_document_id)),
        files=files,
        snapshots=[each for each in files.items if each.kind is Kind.SNAPSHOT] if files else [],
        timeline=timeline,
        first=first,
        latest=latest,
        changed=changed,
        check_output=check_output,
        refusal=refusal,
        error=error,
        path=path,
    )


async def more_timeline(request: PageRequest) -> Response:
    after_seq = request.number("after")
    timeline = await request.task_call("tasks.timeline", afterSeq=after_seq, limit=_FURTHER_EVENTS)
    return await request.render("timeline.html", timeline=timeline)


async def task_state(request: PageRequest) -> Response:
    """Lets a page that shows a part of a task notice that the task is forgotten."""
    await unless_damaged(request.task_call("tasks.events", afterSeq=2**53, limit=1))
    return Response(status_code=204)


async def cancel(request: PageRequest) -> Response:
    await request.task_call("tasks.cancel")
    return see(f"/tasks/{request.task_id}")


async def answer(request: PageRequest) -> Response:
    form = await request.form()
    await request.call("approvals.answer", approvalId=form.get("approval"), allow="allow" in form)
    return see(f"/tasks/{request.task_id}")


async def collect(request: PageRequest) -> Response:
    await request.task_call("tasks.collect")
    return see(f"/tasks/{request.task_id}")


async def apply(request: PageRequest) -> Response:
    return await _decide(request, "tasks.apply")


async def discard(request: PageRequest) -> Response:
    return await _decide(request, "tasks.discard")


async def _decide(request: PageRequest, action: str) -> Response:
    try:
        await request.task_call(action)
    except TaskError as error:
        return await task_page(request, refusal=error)
    return see(f"/tasks/{request.task_id}")


async def snapshot(request: PageRequest) -> Response:
    path = (await request.form()).get("path", "")
    try:
        if not path:
            raise TaskError(Code.ARTIFACT_PATH, "Name a file inside the task's workspace.")
        made = await request.task_call("tasks.archiveFile", path=path)
    except TaskError as error:
        return await task_page(request, error, path)
    return see(f"/tasks/{request.task_id}/documents/{made.document.document_id}")
