"""Signals beside what was in play, and the owner's word on each."""

from starlette.responses import Response

from persona_tasks.contract.errors import TaskError
from persona_tasks.owner_ui.request import PageRequest, see, see_back

_LISTED = 20
_FINDINGS = ("cause", "behaviour", "versionUsed", "fixSource")


async def signal_list(request: PageRequest) -> Response:
    filters = request.given("state", "kind")
    found = await request.call("signals.list", limit=_LISTED, cursor=request.cursor, **filters)
    return await request.render("learning/signals.html", found=found, filters=filters)


async def signal_page(
    request: PageRequest, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    found = await request.call("signals.list", signalId=request.http.path_params["signal"])
    return await request.render_form("learning/signal.html", error, found=found, values=typed or {})


async def act(request: PageRequest) -> Response:
    form, signal_id = request.form(), request.http.path_params["signal"]
    try:
        if "agrees" in form:
            await request.call("signals.judge", signalId=signal_id, agrees=form["agrees"])
        elif "close" in form or "reopen" in form:
            action = "signals.close" if "close" in form else "signals.reopen"
            await request.call(action, signalId=signal_id)
            return see(f"/signals/{signal_id}")  # a filtered list may hide it, and its undoing
        else:
            findings = {name: form.get(name) for name in _FINDINGS}
            lesson_id = form.get("lessonId") or None
            await request.call(
                "signals.investigate", signalId=signal_id, lessonId=lesson_id, **findings
            )
    except TaskError as error:
        return await signal_page(request, error, form)
    return see_back(form, f"/signals/{signal_id}")
