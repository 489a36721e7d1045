"""Retained excerpts, and forgetting: preview, confirm, receipt."""

import contextlib
from collections.abc import Mapping
from urllib.parse import urlencode

from starlette.responses import Response

from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.forgetting import Reach, Targets
from persona_tasks.contract.wire import Json
from persona_tasks.owner_ui.request import PageRequest, see

_LISTS = ("task", "lesson")  # these take several ids, with spaces between them
_FIELDS = (*_LISTS, "record", "session", "message")
_MAX_ID_CHARS = 256
_LISTED, _TITLED = 20, 100


async def memory_page(request: PageRequest) -> Response:
    query = request.query
    receipts = await request.call("forget.receipts", limit=_LISTED, cursor=query.get("receipts"))
    return await request.render(
        "memory.html",
        excerpts=await request.call(
            "excerpts.list", newestFirst=True, limit=_LISTED, cursor=query.get("excerpts")
        ),
        receipts=receipts,
        exposed=await _exposed(request, *receipts.items),
    )


async def preview(request: PageRequest) -> Response:
    return await _preview(request, _typed(request.query), is_sent=bool(request.query))


async def commit(request: PageRequest) -> Response:
    form = request.form()
    typed = _typed(form)
    if _wrong_field(typed) or not form.get("understood"):
        return await _preview(request, typed, problem="unconfirmed")
    found = await request.call("forget.preview", **_targets(typed))
    if form.get("previewed") != _digest(found):
        return await _preview(request, typed, problem="changed")
    receipt = await request.call("forget.commit", **_targets(typed))
    return see(f"/receipts/{receipt.forget_id}" if receipt.forget_id else "/memory#receipts")


async def receipt_page(request: PageRequest) -> Response:
    receipt = await request.call("forget.receipt", forgetId=request.http.path_params["forget"])
    return await request.render(
        "receipt.html", receipt=receipt, exposed=await _exposed(request, receipt)
    )


def preview_address(targets: Targets) -> str:
    """For a request of the persona's, which names one target."""
    named = {"task": " ".join(targets.task_ids), "record": " ".join(targets.record_ids)}
    for ref in targets.source_refs:
        named["session"], named["message"] = ref.source_session_id, ref.source_event_id or ""
        named["whole"] = "on" if ref.whole_conversation else ""
    return f"/forget?{urlencode({name: text for name, text in named.items() if text})}"


async def _preview(
    request: PageRequest, typed: dict[str, str], *, is_sent: bool = True, problem: str = ""
) -> Response:
    wrong = _wrong_field(typed) if is_sent else None
    found = None
    if is_sent and not wrong:
        found = await request.call("forget.preview", **_targets(typed))
    return await request.render(
        "forget.html",
        400 if wrong or problem else 200,
        typed=typed,
        wrong=wrong,
        problem=problem,
        found=found,
        exposed=await _exposed(request, found) if found else {},
        previewed=found and _digest(found),
    )


async def _exposed(request: PageRequest, *reaches: Reach) -> dict[str, str]:
    """The titles of the first exposed tasks, by their ids."""
    task_ids = dict.fromkeys(each for reach in reaches for each in reach.exposed_task_ids)
    titles = {}
    for task_id in list(task_ids)[:_TITLED]:
        with contextlib.suppress(TaskError):  # it is pruned or damaged
            titles[task_id] = (
                await request.call("tasks.get", taskId=task_id, documentLimit=1)
            ).title
    return titles


def _digest(found: Reach) -> str:
    return ids.digest(found.revoked_task_ids, found.erased_lesson_ids, found.published_paths)


def _typed(given: Mapping[str, str]) -> dict[str, str]:
    return {name: given.get(name, "").strip() for name in (*_FIELDS, "whole", "exposed")}


def _wrong_field(typed: dict[str, str]) -> str | None:
    for name in _FIELDS:
        named = typed[name].split() if name in _LISTS else [typed[name]]
        if any(len(each) > _MAX_ID_CHARS for each in named):
            return name
    if typed["session"]:
        return "message" if bool(typed["message"]) == bool(typed["whole"]) else None
    if typed["message"] or typed["whole"]:
        return "session"
    return None if typed["task"] or typed["lesson"] or typed["record"] else "task"


def _targets(typed: dict[str, str]) -> Json:
    ref = {
        "sourceSessionId": typed["session"],
        "sourceEventId": typed["message"] or None,
        "wholeConversation": bool(typed["whole"]),
    }
    return {
        "taskIds": typed["task"].split(),
        "lessonIds": typed["lesson"].split(),
        "recordIds": [typed["record"]] if typed["record"] else [],
        "sourceRefs": [ref] if typed["session"] else [],
        "includeExposed": bool(typed["exposed"]),
    }
