"""Pages for one document or event, and the lists of them."""

import json
from dataclasses import replace

from starlette.responses import Response

from persona_tasks.capture.formats.steps import parse_object
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.owner_ui.downloads import image_type
from persona_tasks.owner_ui.paging import PAGE_CHARS, Page, page_at, read_page, read_range
from persona_tasks.owner_ui.request import PageRequest

_LISTED = 100
_INDENTED_CHARS = 200_000


async def document_page(request: PageRequest) -> Response:
    document_id = request.http.path_params["document"]
    try:
        return await _show(request, document_id)
    except TaskError as error:
        if error.code is not Code.PRUNED or "from" not in request.query:
            raise
        start = request.number("from")
        end = min(request.number("to"), start + PAGE_CHARS)
        kept = await read_range(request, document_id, start, end)
        return await request.render("error.html", error=error, http=410, kept=kept)


async def event_page(request: PageRequest) -> Response:
    seq = request.number("seq")
    found = await request.task_call("tasks.events", afterSeq=max(0, seq - 1), limit=1)
    if not (seq and found.items):
        raise TaskError(Code.DOCUMENT_NOT_FOUND, f"The task has no event {seq}.")
    return await _show(request, found.items[0].document_id)


async def event_list(request: PageRequest) -> Response:
    first = max(1, request.number("from", 1))
    return await request.render(
        "events.html",
        task=await request.task_call("tasks.get", documentLimit=1),
        events=await request.task_call("tasks.events", afterSeq=first - 1, limit=_LISTED),
        first=first,
        step=_LISTED,
    )


async def file_list(request: PageRequest) -> Response:
    return await request.render(
        "files.html",
        task=await request.task_call("tasks.get", documentLimit=1),
        files=await request.task_call(
            "tasks.files", offset=request.number("offset"), limit=_LISTED
        ),
    )


async def _show(request: PageRequest, document_id: str) -> Response:
    """`from` and `to` open the page with that range, and mark it."""
    marked = None
    if "from" in request.query:
        start = request.number("from")
        page = await page_at(request, document_id, start)
        end = min(max(start, request.number("to")), start + PAGE_CHARS, page.document.chars or 0)
        page = replace(page, text=page.text + await read_range(request, document_id, page.end, end))
        marked = [max(0, edge - page.start) for edge in (start, end)]
    else:
        page = await read_page(request, document_id, request.number("page", 1))
    is_source = marked is not None or "source" in request.query
    return await request.render(
        "document.html",
        task=await request.task_call("tasks.get", documentLimit=1),
        page=page,
        marked=marked,
        is_source=is_source,
        indented=_indented(page),
        is_image=page.document.binary and await image_type(request, document_id) is not None,
    )


def _indented(page: Page) -> str | None:
    event = parse_object(page.text.encode()) if page.document.seq and page.count == 1 else None
    text = event and json.dumps(event, ensure_ascii=False, indent=2)
    return text if text and len(text) <= _INDENTED_CHARS else None
