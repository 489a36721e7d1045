"""Goals and rings, and the owner's word on a ring."""

from starlette.responses import Response

from persona_tasks.contract.errors import TaskError
from persona_tasks.owner_ui.request import PageRequest, see_back

_GOALS, _LATEST_RINGS, _RINGS = 10, 3, 20


async def goal_list(request: PageRequest) -> Response:
    goals = await request.call("goals.list", limit=_GOALS, cursor=request.cursor)
    rings = [
        await request.call("rings.list", goalId=goal.goal_id, limit=_LATEST_RINGS)
        for goal in goals.items
    ]
    loose = await request.call("rings.list", withoutGoal=True, limit=_LATEST_RINGS)
    return await request.render("learning/goals.html", goals=goals, rings=rings, loose=loose)


async def ring_list(request: PageRequest) -> Response:
    """Those of one goal, or those of none."""
    goal_id = request.http.path_params.get("goal")
    goal = (await request.call("goals.list", goalId=goal_id)).items[0] if goal_id else None
    rings = await request.call(
        "rings.list", goalId=goal_id, withoutGoal=not goal_id, limit=_RINGS, cursor=request.cursor
    )
    return await request.render("learning/rings.html", goal=goal, rings=rings)


async def ring_page(request: PageRequest, error: TaskError | None = None) -> Response:
    rings = await request.call("rings.list", ringId=request.http.path_params["ring"])
    return await request.render_form("learning/ring.html", error, rings=rings)


async def decide(request: PageRequest) -> Response:
    form, ring_id = request.form(), request.http.path_params["ring"]
    try:
        if "allow" in form:
            await request.call("rings.answer", ringId=ring_id, allow=form["allow"])
        elif "met" in form:
            await request.call("rings.close", ringId=ring_id, doneWhenMet=form["met"])
        else:
            await request.call("rings.judge", ringId=ring_id, validity=form.get("validity"))
    except TaskError as error:
        return await ring_page(request, error)
    return see_back(form, f"/rings/{ring_id}")
