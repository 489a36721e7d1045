"""A task's timeline on its page: where it starts, its filter, its outline and its errors."""

from urllib.parse import urlencode

from starlette.responses import Response

from persona_tasks.capture.formats.session import asks_something
from persona_tasks.contract.replies import TaskDetail
from persona_tasks.contract.timeline import Timeline
from persona_tasks.owner_ui.request import PageRequest, see, unless_damaged

# The page itself holds few events, so that it costs the same for any task. Scrolling fetches more.
_FIRST_EVENTS, _FURTHER_EVENTS = 100, 1000


async def values_for(request: PageRequest, task: TaskDetail) -> dict[str, object]:
    events, only = task.capture.after_seq, request.query.get("only") or None
    is_live = not (task.ended_at or task.capture.complete)
    is_at_end = "latest" in request.query or (is_live and not (only or "from" in request.query))
    first = events - _FIRST_EVENTS + 1 if is_at_end else request.number("from", 1)
    first, timeline, outline = max(1, min(first, events)), None, None
    if not request.is_refresh:  # an open page fetches its timeline by itself
        timeline = await _read(request, first - 1, only)
        while (
            is_at_end and timeline and first <= timeline.resume_seq and timeline.after_seq < events
        ):
            first = timeline.resume_seq + 1  # long events have filled the page before the end
            timeline = await _read(request, first - 1, only)
        if task.origin.is_recorded:
            outline = await _read(request, 0, "requests")
    requests = outline.items if outline else []
    return {
        "timeline": timeline,
        "outline": outline,
        "request": next((each for each in requests if asks_something(each.text)), None),
        "first": first,
        "only": only,
        "error_seq": request.number("error", first - 1),
        "has_no_error": "no-error" in request.query,
    }


async def more_timeline(request: PageRequest) -> Response:
    wanted = {"afterSeq": request.number("after"), **request.given("only")}
    timeline = await request.task_call("tasks.timeline", limit=_FURTHER_EVENTS, **wanted)
    return await request.render("timeline.html", timeline=timeline)


async def next_error(request: PageRequest) -> Response:
    after = request.number("after")
    found = await request.task_call("tasks.timeline", afterSeq=after, only="errors")
    if error := next((item for item in found.items if item.is_error), None):
        place = {"from": found.items[0].seq, "error": error.last_seq}  # its call comes first
    elif found.complete:
        place = {"from": max(1, after), "error": after, "no-error": 1}
    else:  # the page goes on looking
        place = {"from": found.resume_seq + 1, "only": "errors"}
    return see(f"/tasks/{request.task_id}?{urlencode(place)}#timeline")


async def _read(request: PageRequest, after_seq: int, only: str | None) -> Timeline | None:
    wanted = {"afterSeq": after_seq, "limit": _FIRST_EVENTS, "only": only}
    return await unless_damaged(request.task_call("tasks.timeline", **wanted))
