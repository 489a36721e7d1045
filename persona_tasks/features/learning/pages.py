"""Learning's pages by their addresses, and its part in the core's pages."""

import contextlib
from collections.abc import Mapping
from typing import Any

from persona_tasks.contract.errors import TaskError
from persona_tasks.features.learning.goals import pages as goal_pages
from persona_tasks.features.learning.inbox import pages as inbox_pages
from persona_tasks.features.learning.lessons import forms, health_page
from persona_tasks.features.learning.lessons import pages as lesson_pages
from persona_tasks.features.learning.signals import pages as signal_pages
from persona_tasks.features.learning.trials import pages as change_pages
from persona_tasks.owner_ui.paging import read_page
from persona_tasks.owner_ui.request import PageRequest, PageRoute, unless_damaged

_TITLED_LESSONS, _TASKS_SIGNALS = 20, 10

ROUTES: list[PageRoute] = [
    ("GET", "/inbox", inbox_pages.inbox_page),
    ("POST", "/inbox", inbox_pages.act),
    ("GET", "/lessons", lesson_pages.lesson_list),
    ("GET", "/lessons/new", forms.add_form),
    ("POST", "/lessons/new", forms.add),
    ("GET", "/lessons/{lesson}", lesson_pages.lesson_page),
    ("GET", "/lessons/{lesson}/{op}", forms.revise_form),
    ("POST", "/lessons/{lesson}/{op}", forms.revise),
    ("GET", "/goals", goal_pages.goal_list),
    ("GET", "/goals/{goal}", goal_pages.ring_list),
    ("GET", "/rings", goal_pages.ring_list),
    ("GET", "/rings/{ring}", goal_pages.ring_page),
    ("POST", "/rings/{ring}", goal_pages.decide),
    ("GET", "/signals", signal_pages.signal_list),
    ("GET", "/signals/{signal}", signal_pages.signal_page),
    ("POST", "/signals/{signal}", signal_pages.act),
    ("GET", "/changes", change_pages.change_list),
    ("POST", "/changes", change_pages.clear_conflict),
    ("GET", "/changes/new", change_pages.add_form),
    ("POST", "/changes/new", change_pages.add),
    ("GET", "/changes/{change}", change_pages.change_page),
    ("POST", "/changes/{change}", change_pages.act),
    ("GET", "/health", health_page.health_page),
]


async def for_task_page(request: PageRequest, values: Mapping[str, Any]) -> dict[str, object]:
    task, briefing, rings = values["task"], None, None
    if task.briefing_document_id:
        briefing = await unless_damaged(read_page(request, task.briefing_document_id))
    if task.ring_id:
        with contextlib.suppress(TaskError):  # a ring can be forgotten while its task stays
            rings = await request.call("rings.list", ringId=task.ring_id)
    signals = await request.task_call("signals.list", limit=_TASKS_SIGNALS)
    return {"briefing": briefing, "rings": rings, "signals": signals.items}


async def for_first_page(request: PageRequest, values: Mapping[str, Any]) -> dict[str, object]:
    return {"inbox_count": (await request.call("lessons.waiting")).count}


async def for_forget_page(request: PageRequest, values: Mapping[str, Any]) -> dict[str, object]:
    titles = {}
    for lesson_id in values["found"].erased_lesson_ids[:_TITLED_LESSONS] if values["found"] else ():
        with contextlib.suppress(TaskError):  # it was forgotten earlier
            titles[lesson_id] = (await request.call("lessons.get", lessonId=lesson_id)).title
    return {"titles": titles}
