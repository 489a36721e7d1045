"""Goals and rings, and the owner's word on a ring."""

from starlette.responses import Response

from persona_tasks.contract.errors import TaskError
from persona_tasks.owner_ui.visit import Visit, see_back

_GOALS, _LATEST_RINGS, _RINGS = 10, 3, 20


async def goal_list(visit: Visit) -> Response:
    goals = await visit.call("goals.list", limit=_GOALS, cursor=visit.cursor)
    rings = [
        await visit.call("rings.list", goalId=goal.goal_id, limit=_LATEST_RINGS)
        for goal in goals.items
    ]
    loose = await visit.call("rings.list", withoutGoal=True, limit=_LATEST_RINGS)
    return await visit.page("learning/goals.html", goals=goals, rings=rings, loose=loose)


async def ring_list(visit: Visit) -> Response:
    """Those of one goal, or those of none."""
    goal_id = visit.request.path_params.get("goal")
    goal = (await visit.call("goals.list", goalId=goal_id)).items[0] if goal_id else None
    rings = await visit.call(
        "rings.list", goalId=goal_id, withoutGoal=not goal_id, limit=_RINGS, cursor=visit.cursor
    )
    return await visit.page("learning/rings.html", goal=goal, rings=rings)


async def ring_page(visit: Visit, error: TaskError | None = None) -> Response:
    rings = await visit.call("rings.list", ringId=visit.request.path_params["ring"])
    return await visit.form_page("learning/ring.html", error, rings=rings)


async def decide(visit: Visit) -> Response:
    form, ring_id = await visit.form(), visit.request.path_params["ring"]
    try:
        if "allow" in form:
            await visit.call("rings.answer", ringId=ring_id, allow=form["allow"])
        else:
            await visit.call("rings.judge", ringId=ring_id, validity=form.get("validity"))
    except TaskError as error:
        return await ring_page(visit, error)
    return see_back(form, f"/rings/{ring_id}")
