"""Retained excerpts, and forgetting: preview, confirm, receipt."""

from collections.abc import Mapping

from starlette.responses import Response

from persona_tasks.contract import ids
from persona_tasks.contract.wire import Json
from persona_tasks.owner_ui.visit import Visit

_FIELDS = ("task", "record", "session", "message")
_MAX_ID_CHARS = 256
_LISTED = 20


async def memory_page(visit: Visit) -> Response:
    query = visit.query
    return await visit.page(
        "memory.html",
        excerpts=await visit.call(
            "excerpts.list", newestFirst=True, limit=_LISTED, cursor=query.get("excerpts")
        ),
        receipts=await visit.call("forget.receipts", limit=_LISTED, cursor=query.get("receipts")),
    )


async def preview(visit: Visit) -> Response:
    return await _preview(visit, _typed(visit.query), is_sent=bool(visit.query))


async def commit(visit: Visit) -> Response:
    form = await visit.form()
    typed = _typed(form)
    if _wrong_field(typed) or not form.get("understood"):
        return await _preview(visit, typed, problem="unconfirmed")
    found = await visit.call("forget.preview", **_targets(typed))
    if form.get("previewed") != ids.digest(found.revoked_task_ids):
        return await _preview(visit, typed, problem="changed")
    receipt = await visit.call("forget.commit", **_targets(typed))
    return await visit.page("receipt.html", here="/memory", receipt=receipt)


async def _preview(
    visit: Visit, typed: dict[str, str], *, is_sent: bool = True, problem: str = ""
) -> Response:
    wrong = _wrong_field(typed) if is_sent else None
    found = None
    if is_sent and not wrong:
        found = await visit.call("forget.preview", **_targets(typed))
    return await visit.page(
        "forget.html",
        400 if wrong or problem else 200,
        typed=typed,
        wrong=wrong,
        problem=problem,
        found=found,
        previewed=found and ids.digest(found.revoked_task_ids),
    )


def _typed(given: Mapping[str, str]) -> dict[str, str]:
    return {name: given.get(name, "").strip() for name in (*_FIELDS, "whole")}


def _wrong_field(typed: dict[str, str]) -> str | None:
    if too_long := [name for name in _FIELDS if len(typed[name]) > _MAX_ID_CHARS]:
        return too_long[0]
    if typed["session"]:
        return "message" if bool(typed["message"]) == bool(typed["whole"]) else None
    if typed["message"] or typed["whole"]:
        return "session"
    return None if typed["task"] or typed["record"] else "task"


def _targets(typed: dict[str, str]) -> Json:
    ref = {
        "sourceSessionId": typed["session"],
        "sourceEventId": typed["message"] or None,
        "wholeConversation": bool(typed["whole"]),
    }
    return {
        "taskIds": [typed["task"]] if typed["task"] else [],
        "recordIds": [typed["record"]] if typed["record"] else [],
        "sourceRefs": [ref] if typed["session"] else [],
    }
