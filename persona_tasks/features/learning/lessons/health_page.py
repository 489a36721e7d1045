"""Advice, conflicts, trends and settings."""

from starlette.responses import Response

from persona_tasks.owner_ui.request import PageRequest


async def health_page(request: PageRequest) -> Response:
    return await request.render("learning/health.html", health=await request.call("lessons.health"))
