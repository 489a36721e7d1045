"""The playbooks, and one lesson."""

from starlette.responses import Response

from persona_tasks.features.learning.contract.terms import Lifecycle
from persona_tasks.features.learning.lessons.forms import operations_on
from persona_tasks.owner_ui.request import PageRequest


async def lesson_list(request: PageRequest) -> Response:
    filters = {"lifecycle": Lifecycle.CURRENT.value, **request.given("lifecycle", "track", "q")}
    found = await request.call(
        "lessons.list",
        lifecycle=None if filters["lifecycle"] == "all" else filters["lifecycle"],
        track=filters.get("track"),
        query=filters.get("q", ""),
        cursor=request.cursor,
    )
    return await request.render("learning/lessons.html", found=found, filters=filters)


async def lesson_page(request: PageRequest) -> Response:
    lesson = await request.call("lessons.get", lessonId=request.http.path_params["lesson"])
    return await request.render(
        "learning/lesson.html", lesson=lesson, operations=operations_on(lesson)
    )
