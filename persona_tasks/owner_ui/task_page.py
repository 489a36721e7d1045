"""A task's page."""

from typing import NamedTuple

from starlette.responses import Response

from persona_tasks.access.routing import status_of
from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.terms import Kind
from persona_tasks.owner_ui import results, timeline
from persona_tasks.owner_ui.paging import read_page
from persona_tasks.owner_ui.request import PageRequest, unless_damaged

_FILES = 50


class Refused(NamedTuple):
    button: str
    error: TaskError
    typed: str = ""


async def task_page(request: PageRequest, refused: Refused | None = None) -> Response:
    task = await request.task_call("tasks.get", documentLimit=1)
    report = changed = check_output = None
    if task.result_document_id and "reported" not in request.query:  # an open page has it already
        report = await unless_damaged(read_page(request, task.result_document_id))
    if task.patch and "patched" not in request.query:
        changed = await unless_damaged(results.changed_files(request, task.patch.document_id))
    if task.check and task.check.document_id:
        check_output = await unless_damaged(results.end_of_output(request, task.check.document_id))
    files = await unless_damaged(request.task_call("tasks.files", limit=_FILES))
    asked = await request.call("approvals.list")
    return await request.render(
        "task.html",
        status_of(refused.error) if refused else 200,
        here=f"/tasks/{request.task_id}",
        task=task,
        approvals=[each for each in asked.items if each.task_id == request.task_id],
        sent=[
            (each, await unless_damaged(read_page(request, each.document_id))) for each in task.sent
        ],
        request_id=ids.mint("request"),
        report=report,
        prompt=await unless_damaged(read_page(request, task.capture.prompt_document_id)),
        files=files,
        snapshots=[each for each in files.items if each.kind is Kind.SNAPSHOT] if files else [],
        changed=changed,
        check_output=check_output,
        refused={refused.button: refused} if refused else {},
        **await timeline.values_for(request, task),
    )


async def task_state(request: PageRequest) -> Response:
    """Lets a page that shows a part of a task notice that the task is forgotten."""
    await unless_damaged(request.task_call("tasks.events", afterSeq=2**53, limit=1))
    return Response(status_code=204)
