"""The playbooks, and one lesson."""

from starlette.responses import Response

from persona_tasks.contract.learning.terms import Lifecycle
from persona_tasks.owner_ui.learning.revising import operations_on
from persona_tasks.owner_ui.visit import Visit


async def lesson_list(visit: Visit) -> Response:
    filters = {"lifecycle": Lifecycle.CURRENT.value, **visit.given("lifecycle", "track", "q")}
    found = await visit.call(
        "lessons.list",
        lifecycle=None if filters["lifecycle"] == "all" else filters["lifecycle"],
        track=filters.get("track"),
        query=filters.get("q", ""),
        cursor=visit.cursor,
    )
    return await visit.page("learning/lessons.html", found=found, filters=filters)


async def lesson_page(visit: Visit) -> Response:
    lesson = await visit.call("lessons.get", lessonId=visit.request.path_params["lesson"])
    return await visit.page("learning/lesson.html", lesson=lesson, operations=operations_on(lesson))
