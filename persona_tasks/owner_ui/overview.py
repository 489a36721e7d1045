"""The first page: what needs the owner, what runs, and then all tasks."""

from starlette.responses import Response

from persona_tasks.access.routing import json_response
from persona_tasks.contract.activity import Question, Stall, id_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.owner_ui.filters import chosen_filters
from persona_tasks.owner_ui.request import PageRequest, see


async def first_page(request: PageRequest) -> Response:
    if request.query.get("q", "").strip():
        return see(f"/search?{request.http.url.query}")
    (filters, choices), tasks, error = await chosen_filters(request), None, None
    try:
        tasks = await request.call("tasks.list", cursor=request.cursor, **filters)
    except TaskError as refusal:
        if refusal.code is not Code.INVALID:
            raise
        error = refusal
    overview = await request.call("tasks.overview")
    return await request.render_form(
        "tasks.html", error, tasks=tasks, overview=overview, filters=filters, choices=choices
    )


async def asking(request: PageRequest) -> Response:
    """What the browser's notices are about."""
    found = []
    for card in (await request.call("tasks.overview")).needing_attention:
        if card.attention and not isinstance(card.attention, Stall):
            kind = "question" if isinstance(card.attention, Question) else "approval"
            found.append({"id": id_of(card.attention), "kind": kind, "taskId": card.task_id})
    return json_response(found)
