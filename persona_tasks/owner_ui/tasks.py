"""The list of tasks, a task's page, and the buttons on it."""

import shlex
from typing import NamedTuple

from starlette.responses import Response

from persona_tasks.access.routing import json_response, status_of
from persona_tasks.contract import ids
from persona_tasks.contract.activity import Question, Stall, id_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB
from persona_tasks.contract.terms import Kind
from persona_tasks.owner_ui import results
from persona_tasks.owner_ui.paging import read_page
from persona_tasks.owner_ui.request import FILTERS, PageRequest, see, unless_damaged
from persona_tasks.system.processes import own_command

# The page itself holds few events, so that it costs the same for any task. Scrolling fetches more.
_FIRST_EVENTS, _FURTHER_EVENTS = 100, 1000
_FILES = 50
_MESSAGE_FORM_BYTES = 256 * KIB  # a character can take 12 bytes in a form


class Unsent(NamedTuple):
    text: str
    error: TaskError


async def task_list(request: PageRequest) -> Response:
    filters = request.given(*FILTERS)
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
    unsent: Unsent | None = None,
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
    failure = error or refusal or (unsent.error if unsent else None)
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
        sent=[
            (each, await unless_damaged(read_page(request, each.document_id))) for each in task.sent
        ],
        unsent=unsent,
        request_id=ids.mint("request"),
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
    decision = {"allow": "allow" in form, "restOfTask": form.get("allow") == "rest-of-task"}
    await request.call("approvals.answer", approvalId=form.get("approval"), **decision)
    return see(f"/tasks/{request.task_id}")


async def send(request: PageRequest) -> Response:
    form = await request.form(_MESSAGE_FORM_BYTES)
    text = form.get("message", "")
    # With the text, so that a page which the browser has kept can send another.
    request_id = ids.digest(form.get("request") or ids.mint("request"), text)
    try:
        await request.task_call("tasks.send", prompt=text, requestId=request_id)
    except TaskError as error:
        return await task_page(request, unsent=Unsent(text, error))
    return see(f"/tasks/{request.task_id}")


async def resume(request: PageRequest) -> Response:
    task = await request.task_call("tasks.get", documentLimit=1)
    await request.call("workers.resume", worker=task.worker)
    return see(f"/tasks/{request.task_id}")


async def asking(request: PageRequest) -> Response:
    """What the browser's notices are about."""
    found = []
    for card in (await request.call("tasks.overview")).needing_attention:
        if card.attention and not isinstance(card.attention, Stall):
            kind = "question" if isinstance(card.attention, Question) else "approval"
            found.append({"id": id_of(card.attention), "kind": kind, "taskId": card.task_id})
    return json_response(found)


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
