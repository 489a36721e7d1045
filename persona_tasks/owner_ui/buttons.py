"""The buttons on a task's page. A refusal is shown on that page."""

from collections.abc import Awaitable

from starlette.responses import Response

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB
from persona_tasks.owner_ui.request import PageRequest, see
from persona_tasks.owner_ui.task_page import Refused, task_page

_MESSAGE_FORM_BYTES = 256 * KIB  # a character can take 12 bytes in a form


async def back_to_task(request: PageRequest) -> Response:
    return see(f"/tasks/{request.task_id}")


async def _cancel(request: PageRequest) -> Response:
    return await _pressed(request, "top", request.task_call("tasks.cancel"))


async def _answer(request: PageRequest) -> Response:
    form = request.form()
    decision = {"allow": "allow" in form, "restOfTask": form.get("allow") == "rest-of-task"}
    answering = request.call("approvals.answer", approvalId=form.get("approval"), **decision)
    return await _pressed(request, "top", answering)


async def _send(request: PageRequest) -> Response:
    form = request.form(_MESSAGE_FORM_BYTES)
    text = form.get("message", "")
    # With the text, so that a page which the browser has kept can send another.
    request_id = ids.digest(form.get("request") or ids.mint("request"), text)
    sending = request.task_call("tasks.send", prompt=text, requestId=request_id)
    return await _pressed(request, "send", sending, text)


async def _resume(request: PageRequest) -> Response:
    task = await request.task_call("tasks.get", documentLimit=1)
    return await _pressed(request, "top", request.call("workers.resume", worker=task.worker))


async def _collect(request: PageRequest) -> Response:
    async def collect() -> None:
        card = await request.task_call("tasks.collect", raiseLimits="raise" in request.form())
        if card.capture.error_code:
            raise TaskError(card.capture.error_code, "The rest still could not be collected.")

    return await _pressed(request, "top", collect())


async def _apply(request: PageRequest) -> Response:
    return await _pressed(request, "patch", request.task_call("tasks.apply"))


async def _discard(request: PageRequest) -> Response:
    return await _pressed(request, "patch", request.task_call("tasks.discard"))


async def _snapshot(request: PageRequest) -> Response:
    """A space around the path counts only if a file has that name."""
    typed = request.form().get("path", "")
    error = TaskError(Code.ARTIFACT_PATH, "Name a file inside the task's workspace.")
    for path in filter(None, dict.fromkeys((typed, typed.strip()))):
        try:
            made = await request.task_call("tasks.archiveFile", path=path)
        except TaskError as refusal:
            error = refusal
        else:
            return see(f"/tasks/{request.task_id}/documents/{made.document.document_id}")
    return await task_page(request, Refused("snapshot", error, typed))


async def _pressed(
    request: PageRequest, button: str, acting: Awaitable[object], typed: str = ""
) -> Response:
    try:
        await acting
    except TaskError as error:
        return await task_page(request, Refused(button, error, typed))
    return await back_to_task(request)


BY_NAME = {
    "cancel": _cancel,
    "answer": _answer,
    "send": _send,
    "resume": _resume,
    "collect": _collect,
    "apply": _apply,
    "discard": _discard,
    "snapshot": _snapshot,
}
