"""The one table of routes over TCP."""

from collections.abc import Mapping

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response

from persona_tasks.access.routing import (
    OWNER,
    PERSONA,
    GuardedRoute,
    Refusal,
    explained,
    failure_response,
    json_response,
)
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.daemon.assembly import Daemon
from persona_tasks.daemon.http import api
from persona_tasks.daemon.http.gate import Gate
from persona_tasks.daemon.http.mcp_endpoint import McpEndpoint
from persona_tasks.daemon.http.mcp_sessions import McpSessions
from persona_tasks.daemon.http.openapi import describe_api
from persona_tasks.owner_ui.request import Pages
from persona_tasks.owner_ui.routes import error_page, page_routes


def tcp_app(daemon: Daemon) -> Starlette:
    page_values = [each for plugin in daemon.plugins for each in plugin.page_values.items()]
    pages = Pages(daemon.settings, daemon.archive, daemon.keyring, daemon.dispatcher, page_values)

    def openapi(_: Request) -> Response:
        return json_response(describe_api())

    async def failed(request: Request, error: Exception) -> Response:
        is_page = not request.url.path.startswith(("/api/", "/mcp"))
        headers: Mapping[str, str] = {}
        if isinstance(error, HTTPException):
            missing = TaskError(Code.NOT_FOUND, "")
            if not is_page:
                advice = "POST to /mcp, or to a route that /api/v1/openapi.json lists."
                missing = TaskError(Code.ACTION_INVALID, advice)
            headers = error.headers or {}
            error = Refusal(error.status_code, missing.code, missing.message)
        failure = explained(error)
        if is_page:
            response = await error_page(pages, request, failure)
        else:
            response = failure_response(failure)
        response.headers.update(headers)
        if response.status_code == 401:
            response.headers["www-authenticate"] = "Bearer"
        return response

    mcp = McpSessions(McpEndpoint(daemon))
    routes = [
        *api.tcp_routes(daemon),
        GuardedRoute("GET", "/api/v1/openapi.json", openapi, (*OWNER, *PERSONA)),
        *(route for plugin in daemon.plugins for route in plugin.routes()),
        *(GuardedRoute(method, "/mcp", mcp, PERSONA) for method in ("POST", "DELETE")),
        *page_routes(pages, [page for plugin in daemon.plugins for page in plugin.pages]),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Gate, daemon)],
        exception_handlers={TaskError: failed, HTTPException: failed},
    )
