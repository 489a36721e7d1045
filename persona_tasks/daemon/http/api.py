"""The JSON routes. They reach data only through the action table."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from persona_tasks.access.routing import (
    OWNER,
    PERSONA,
    GuardedRoute,
    explained,
    failure_response,
    json_response,
    read_body,
    status_of,
)
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.requests import ToolCall
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json, convert, decode_body, to_json
from persona_tasks.runner import toolchains
from persona_tasks.system.disk import peer_pid
from persona_tasks.system.processes import forbidden_to_workers, inside_worker
from persona_tasks.tasks.action import Access, Action
from persona_tasks.tasks.context import Context
from persona_tasks.tasks.table import ACTIONS
from persona_tasks.tools.calls import call_tool
from persona_tasks.tools.fitting import fit
from persona_tasks.tools.navigation import project_navigation

_Endpoint = Callable[[Request], Awaitable[Response]]

_TOOL_PATH = "/api/v1/tools/{tool}"
_TCP_ROLES = {Access.OWNER: OWNER, Access.FEED: (*OWNER, *PERSONA), Access.SOCKET: ()}


class SocketProtocol(H11Protocol):
    """Notes, once for each connection, whether its peer is part of a worker."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        pid = peer_pid(transport.get_extra_info("socket"))
        self.app_state = {"from_worker": pid != 0 and inside_worker(pid)}
        super().connection_made(transport)


def socket_app(context: Context) -> Starlette:
    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return json_response(no_such_action().failure(), error.status_code)

    def at_home(endpoint: _Endpoint) -> _Endpoint:
        """The socket moves with a renamed home, but this daemon cannot follow it."""

        async def guarded(request: Request) -> Response:
            if not context.archive.home.has_moved():
                return await endpoint(request)
            moved = TaskError(Code.HOST_UNAVAILABLE, "The home has moved. Try again.")
            response = failure_response(moved)
            response.headers["retry-after"] = "1"
            return response

        return guarded

    endpoints = {f"/api/v1/{each.name}": _action(context, each) for each in _owner_actions()}
    endpoints[_TOOL_PATH] = _tool(context)
    routes = [Route(path, at_home(each), methods=["POST"]) for path, each in endpoints.items()]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_route})


def tcp_routes(context: Context) -> list[GuardedRoute]:
    routes = [GuardedRoute("POST", _TOOL_PATH, _tool(context), PERSONA)]
    for action in _owner_actions():
        path, roles = f"/api/v1/{action.name}", _TCP_ROLES[action.access]
        routes.append(GuardedRoute("POST", path, _action(context, action), roles))
    return routes


def no_such_action() -> TaskError:
    names = ", ".join(action.name for action in _owner_actions())
    return TaskError(Code.ACTION_INVALID, f"POST to /api/v1/ACTION, with one of: {names}.")


def _owner_actions() -> list[Action]:
    return [action for action in ACTIONS.values() if action.access is not Access.TOOL]


def _action(context: Context, action: Action) -> _Endpoint:
    async def endpoint(request: Request) -> Response:
        try:
            arguments = action.parse(await _body(request))
            return json_response(await action.perform(_of_caller(context, request), arguments))
        except Exception as error:
            return failure_response(explained(error))

    return endpoint


def _tool(context: Context) -> _Endpoint:
    async def endpoint(request: Request) -> Response:
        call: Json = {"name": request.path_params["tool"]}
        status = 200
        try:
            body = convert(await _body(request), ToolCall, "Wrong tool call")
            call["arguments"] = arguments = body.arguments or {}
            own_context = dataclasses.replace(
                _of_caller(context, request), caller=body.caller or context.caller
            )
            result = await call_tool(own_context, call["name"], arguments)
        except Exception as error:
            failure = explained(error)
            result = fit(to_json(failure.failure()), context.settings.reply_bytes)
            status = status_of(failure)
        reply = {"result": result, "navigation": project_navigation(call, result)}
        return json_response(reply if status == 200 else result | reply, status)

    return endpoint


def _of_caller(context: Context, request: Request) -> Context:
    if context.is_remote:
        return context
    environment = toolchains.from_header(request.headers.get(toolchains.HEADER))
    return dataclasses.replace(context, environment=environment)


async def _body(request: Request) -> Json:
    if getattr(request.state, "from_worker", False):
        raise forbidden_to_workers()
    return decode_body(await read_body(request, MAX_REQUEST_BYTES))
