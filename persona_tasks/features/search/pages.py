"""The search page, and a hit in an event as a readable message."""

from collections.abc import Mapping
from functools import partial
from itertools import groupby
from typing import Any

from starlette.responses import Response

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.search.contract import MOST_OFFSET, HitsByTask, TaskHits
from persona_tasks.features.search.matching import Matcher
from persona_tasks.features.search.words import parse_query
from persona_tasks.owner_ui.filters import chosen_filters
from persona_tasks.owner_ui.request import PageRequest

_TASKS, _HITS = 10, 20  # on a page: of all tasks, and within one
_AROUND_CHARS = 4000


async def search_page(request: PageRequest) -> Response:
    asked = request.given("q", "kind", "task")
    filters, choices = await chosen_filters(request)
    offset, found, error = request.number("offset"), None, None
    wanted = {"query": asked.get("q"), "kind": asked.get("kind"), "offset": offset, **filters}
    try:
        if "q" in asked and "task" in asked:
            found = await _within(request, asked["task"], wanted)
        elif "q" in asked:
            found = await request.call("tasks.searchByTask", limit=_TASKS, **wanted)
    except TaskError as refusal:
        if refusal.code is not Code.INVALID:
            raise
        error = refusal
    step = _HITS if "task" in asked else _TASKS
    is_within_full = found and "task" in asked and any(each.has_more for each in found.items)
    return await request.render_form(
        "search/search.html",
        error,
        asked=asked,
        filters=filters,
        choices=choices,
        found=found,
        offset=offset,
        step=step,
        has_more=is_within_full or (found and found.total > offset + step),
        pieces=found and partial(_pieces, Matcher(parse_query(asked["q"]).terms)),
    )


async def for_document_page(request: PageRequest, values: Mapping[str, Any]) -> dict[str, object]:
    query, seq = request.query.get("q", "")[:1000], values["page"].document.seq
    if not (query.strip() and seq):
        return {"message": None}
    message = await request.task_call("tasks.readMessage", seq=seq)
    matcher, text = Matcher(parse_query(query).terms), message.text
    near = max(0, message.start - len(query))  # the match may begin in the event before
    at = near + min((match.start for match in matcher.find(text[near:])), default=0)
    start, end = max(0, at - _AROUND_CHARS), at + _AROUND_CHARS
    shown = f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"
    return {"message": _pieces(matcher, shown)}


async def _within(request: PageRequest, task_id: str, wanted: dict[str, Any]) -> HitsByTask:
    search = partial(request.call, "tasks.search", taskId=task_id)
    page, later = await search(limit=_HITS, **wanted), wanted["offset"] + _HITS
    has_more = len(page.hits) == _HITS and later <= MOST_OFFSET
    has_more = has_more and bool((await search(limit=1, **wanted | {"offset": later})).hits)
    items = [TaskHits(page.hits, has_more)] if page.hits else []
    return HitsByTask(items, len(items), page.index_complete)


def _pieces(matcher: Matcher, text: str) -> list[tuple[bool, str]]:
    """The text in runs, each with whether it matches the query."""
    marked = {n for match in matcher.find(text) for n in range(match.start, match.end)}
    runs = groupby(range(len(text)), marked.__contains__)
    return [(is_match, "".join(text[n] for n in run)) for is_match, run in runs]
