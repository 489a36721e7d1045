"""Every page's address, and who may see it."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from persona_tasks.access.routing import ANYONE, OWNER, GuardedRoute, explained, status_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.export import pages as exports
from persona_tasks.features.learning.goals import pages as goals
from persona_tasks.features.learning.inbox import pages as inbox
from persona_tasks.features.learning.lessons import forms as revising
from persona_tasks.features.learning.lessons import health_page as health
from persona_tasks.features.learning.lessons import pages as lessons
from persona_tasks.features.learning.signals import pages as signals
from persona_tasks.features.learning.trials import pages as changes
from persona_tasks.features.search import pages as search
from persona_tasks.owner_ui import documents, downloads, forgetting, session, storage, tasks
from persona_tasks.owner_ui.request import PageRequest
from persona_tasks.tasks.context import Context

_Page = Callable[[PageRequest], Awaitable[Response]]

_ASSETS = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
_TASK = "/tasks/{task}"
_DOCUMENT = f"{_TASK}/documents/{{document}}"

_OWNER_PAGES: list[tuple[str, str, _Page]] = [
    ("GET", "/", tasks.task_list),
    ("GET", _TASK, tasks.task_page),
    ("GET", f"{_TASK}/timeline", tasks.more_timeline),
    ("GET", f"{_TASK}/state", tasks.task_state),
    ("POST", f"{_TASK}/cancel", tasks.cancel),
    ("POST", f"{_TASK}/answer", tasks.answer),
    ("POST", f"{_TASK}/collect", tasks.collect),
    ("POST", f"{_TASK}/snapshot", tasks.snapshot),
    ("GET", f"{_TASK}/events", documents.event_list),
    ("GET", f"{_TASK}/events/{{seq}}", documents.event_page),
    ("GET", f"{_TASK}/documents", documents.file_list),
    ("GET", _DOCUMENT, documents.document_page),
    ("GET", f"{_DOCUMENT}/download", downloads.download),
    ("GET", f"{_DOCUMENT}/image", downloads.image),
    ("GET", "/search", search.search_page),
    ("GET", f"{_TASK}/export/{{format}}", exports.download),
    ("GET", "/storage", storage.storage_page),
    ("POST", "/storage", storage.set_limits),
    ("GET", "/memory", forgetting.memory_page),
    ("GET", "/forget", forgetting.preview),
    ("POST", "/forget", forgetting.commit),
    ("GET", "/inbox", inbox.inbox_page),
    ("POST", "/inbox", inbox.act),
    ("GET", "/lessons", lessons.lesson_list),
    ("GET", "/lessons/new", revising.add_form),
    ("POST", "/lessons/new", revising.add),
    ("GET", "/lessons/{lesson}", lessons.lesson_page),
    ("GET", "/lessons/{lesson}/{op}", revising.revise_form),
    ("POST", "/lessons/{lesson}/{op}", revising.revise),
    ("GET", "/goals", goals.goal_list),
    ("GET", "/goals/{goal}", goals.ring_list),
    ("GET", "/rings", goals.ring_list),
    ("GET", "/rings/{ring}", goals.ring_page),
    ("POST", "/rings/{ring}", goals.decide),
    ("GET", "/signals", signals.signal_list),
    ("GET", "/signals/{signal}", signals.signal_page),
    ("POST", "/signals/{signal}", signals.act),
    ("GET", "/changes", changes.change_list),
    ("POST", "/changes", changes.clear_conflict),
    ("GET", "/changes/new", changes.add_form),
    ("POST", "/changes/new", changes.add),
    ("GET", "/changes/{change}", changes.change_page),
    ("POST", "/changes/{change}", changes.act),
    ("GET", "/health", health.health_page),
    ("POST", "/preferences", session.set_preferences),
    ("POST", "/logout", session.log_out),
]


def page_routes(context: Context) -> list[GuardedRoute]:
    def served(page: _Page) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                return await page(PageRequest(context, request))
            except Exception as error:
                return await error_page(context, request, explained(error))

        return endpoint

    return [
        GuardedRoute("GET", "/login", served(session.log_in), ANYONE),
        GuardedRoute("GET", "/static/{name}", served(_asset), ANYONE),
        *(GuardedRoute(method, path, served(page), OWNER) for method, path, page in _OWNER_PAGES),
    ]


async def error_page(context: Context, request: Request, error: TaskError) -> Response:
    status = status_of(error)
    return await PageRequest(context, request).render(
        "error.html", status, error=error, http=status
    )


async def _asset(request: PageRequest) -> Response:
    name = request.http.path_params["name"]
    if name not in _ASSETS:
        raise TaskError(Code.NOT_FOUND, "")
    content = files(__package__).joinpath("static", name).read_bytes()
    return Response(content, media_type=_ASSETS[name])
