"""The core's pages by their addresses, and who may see them."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from persona_tasks.access.routing import ANYONE, OWNER, GuardedRoute, explained, status_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.owner_ui import (
    buttons,
    documents,
    downloads,
    forgetting,
    overview,
    pruning,
    session,
    storage,
    task_page,
    timeline,
)
from persona_tasks.owner_ui.request import PageRequest, PageRoute, Pages

_ASSETS = {
    "style.css": "text/css",
    "live.js": "text/javascript",
    "notices.js": "text/javascript",
    "login.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}
_TASK = "/tasks/{task}"
_DOCUMENT = f"{_TASK}/documents/{{document}}"

_OWNER_PAGES: list[PageRoute] = [
    ("GET", "/", overview.first_page),
    ("GET", "/asking", overview.asking),
    ("GET", _TASK, task_page.task_page),
    ("GET", f"{_TASK}/state", task_page.task_state),
    ("GET", f"{_TASK}/timeline", timeline.more_timeline),
    ("GET", f"{_TASK}/next-error", timeline.next_error),
    *(("POST", f"{_TASK}/{name}", press) for name, press in buttons.BY_NAME.items()),
    *(("GET", f"{_TASK}/{name}", buttons.back_to_task) for name in buttons.BY_NAME),
    ("GET", f"{_TASK}/events", documents.event_list),
    ("GET", f"{_TASK}/events/{{seq}}", documents.event_page),
    ("GET", f"{_TASK}/documents", documents.file_list),
    ("GET", _DOCUMENT, documents.document_page),
    ("GET", f"{_DOCUMENT}/download", downloads.download),
    ("GET", f"{_DOCUMENT}/image", downloads.image),
    ("GET", "/storage", storage.storage_page),
    ("POST", "/storage", storage.set_limits),
    ("GET", "/prune", pruning.preview),
    ("POST", "/prune", pruning.commit),
    ("GET", "/memory", forgetting.memory_page),
    ("GET", "/forget", forgetting.preview),
    ("POST", "/forget", forgetting.commit),
    ("GET", "/receipts/{forget}", forgetting.receipt_page),
    ("POST", "/preferences", session.set_preferences),
    ("POST", "/logout", session.log_out),
]


def page_routes(pages: Pages, of_features: Sequence[PageRoute]) -> list[GuardedRoute]:
    def served(
        page: Callable[[PageRequest], Awaitable[Response]],
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                asked = PageRequest(pages, request)
                return await (asked.answer_form(page) if request.method == "POST" else page(asked))
            except Exception as error:
                return await error_page(pages, request, explained(error))

        return endpoint

    return [
        GuardedRoute("GET", "/login", served(session.log_in), ANYONE),
        GuardedRoute("GET", "/static/{name}", served(_asset), ANYONE),
        *(
            GuardedRoute(method, path, served(page), OWNER)
            for method, path, page in (*_OWNER_PAGES, *of_features)
        ),
    ]


async def error_page(pages: Pages, request: Request, error: TaskError) -> Response:
    status = status_of(error)
    return await PageRequest(pages, request).render("error.html", status, error=error, http=status)


async def _asset(request: PageRequest) -> Response:
    name = request.http.path_params["name"]
    if name not in _ASSETS:
        raise TaskError(Code.NOT_FOUND, "")
    content = files(__package__).joinpath("static", name).read_bytes()
    return Response(content, media_type=_ASSETS[name])
