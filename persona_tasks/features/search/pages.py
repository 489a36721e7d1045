"""The search page."""

from itertools import groupby

from starlette.responses import Response

from persona_tasks.features.search.matching import Matcher
from persona_tasks.features.search.words import parse_query
from persona_tasks.owner_ui.request import FILTERS, PageRequest

_HITS = 20


async def search_page(request: PageRequest) -> Response:
    text, kind, task_id = (request.query.get(name) or None for name in ("q", "kind", "task"))
    found, snippets, filters = None, [], request.given(*FILTERS)
    if text:
        found = await request.call(
            "tasks.search", query=text, kind=kind, taskId=task_id, limit=_HITS, **filters
        )
        matcher = Matcher(parse_query(text).terms)
        snippets = [_pieces(hit.snippet, matcher) for hit in found.hits]
    values = {"query": text or "", "kind": kind, "within": task_id, "filters": filters}
    return await request.render("search/search.html", 200, found=found, snippets=snippets, **values)


def _pieces(snippet: str, matcher: Matcher) -> list[tuple[bool, str]]:
    """The snippet in runs, each with whether it matches the query."""
    marked = {n for match in matcher.find(snippet) for n in range(match.start, match.end)}
    runs = groupby(range(len(snippet)), marked.__contains__)
    return [(is_match, "".join(snippet[n] for n in run)) for is_match, run in runs]
