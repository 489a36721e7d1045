"""The usage page."""

from datetime import date, timedelta

from starlette.responses import Response

from persona_tasks.features.usage.contract import Spending
from persona_tasks.owner_ui.request import PageRequest

_PERIODS = (7, 30, 90, 365)


async def usage_page(request: PageRequest) -> Response:
    days = request.number("days", 30)
    report = await request.call("usage.report", days=days)
    first, by_day = date.fromisoformat(report.first_day), {day.name: day for day in report.by_day}
    names = ((first + timedelta(number)).isoformat() for number in range(days))
    # Where no price is known, tokens still show how the work was spread.
    has_cost = report.total.cost_usd is not None
    bars = [(name, _height(by_day.get(name), has_cost=has_cost)) for name in names]
    values = {"days": days, "periods": _PERIODS, "bars": bars, "has_cost": has_cost}
    return await request.render("usage/usage.html", 200, report=report, **values)


def _height(day: Spending | None, *, has_cost: bool) -> float:
    if day is None:
        return 0
    return day.cost_usd or 0 if has_cost else (day.input_tokens or 0) + (day.output_tokens or 0)
