"""Signals beside what was in play, and the owner's word on each."""

from starlette.responses import Response

from persona_tasks.contract.errors import TaskError
from persona_tasks.owner_ui.visit import Visit, see_back

_LISTED = 20
_FINDINGS = ("cause", "behaviour", "versionUsed", "fixSource")


async def signal_list(visit: Visit) -> Response:
    filters = visit.given("state", "kind")
    found = await visit.call("signals.list", limit=_LISTED, cursor=visit.cursor, **filters)
    return await visit.page("learning/signals.html", found=found, filters=filters)


async def signal_page(
    visit: Visit, error: TaskError | None = None, typed: dict[str, str] | None = None
) -> Response:
    found = await visit.call("signals.list", signalId=visit.request.path_params["signal"])
    return await visit.form_page("learning/signal.html", error, found=found, values=typed or {})


async def act(visit: Visit) -> Response:
    form, signal_id = await visit.form(), visit.request.path_params["signal"]
    try:
        if "agrees" in form:
            await visit.call("signals.judge", signalId=signal_id, agrees=form["agrees"])
        elif "close" in form:
            await visit.call("signals.close", signalId=signal_id)
        else:
            findings = {name: form.get(name) for name in _FINDINGS}
            lesson_id = form.get("lessonId") or None
            await visit.call(
                "signals.investigate", signalId=signal_id, lessonId=lesson_id, **findings
            )
    except TaskError as error:
        return await signal_page(visit, error, form)
    return see_back(form, f"/signals/{signal_id}")
