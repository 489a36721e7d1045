"""Advice, conflicts, trends and settings."""

from starlette.responses import Response

from persona_tasks.owner_ui.visit import Visit


async def health_page(visit: Visit) -> Response:
    return await visit.page("learning/health.html", health=await visit.call("lessons.health"))
