"""The JSON routes. They reach data only through the action table."""

import asyncio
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
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.fitting import fit
from persona_tasks.contract.requests import ToolCall
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json, convert, decode_body
from persona_tasks.daemon.assembly import Daemon, all_actions
from persona_tasks.runner.identity import forbidden_to_workers, inside_worker
from persona_tasks.system import toolchains
from persona_tasks.system.disk import peer_pid
from persona_tasks.tasks.action import Access, Action, Call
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


def socket_app(daemon: Daemon) -> Starlette:
    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return json_response(no_such_action().failure(), error.status_code)

    def at_home(endpoint: _Endpoint) -> _Endpoint:
        """The socket moves with a renamed home, but this daemon cannot follow it."""

        async def guarded(request: Request) -> Response:
            if not daemon.archive.home.has_moved():
                return await endpoint(request)
            moved = TaskError(Code.HOST_UNAVAILABLE, "The home has moved. Try again.")
            response = failure_response(moved)
            response.headers["retry-after"] = "1"
            return response

        return guarded

    endpoints = {f"/api/v1/{each.name}": _action(daemon, each) for each in _owner_actions()}
    endpoints[_TOOL_PATH] = _tool(daemon)
    routes = [Route(path, at_home(each), methods=["POST"]) for path, each in endpoints.items()]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_route})


def tcp_routes(daemon: Daemon) -> list[GuardedRoute]:
    routes = [GuardedRoute("POST", _TOOL_PATH, _tool(daemon, is_over_tcp=True), PERSONA)]
    for action in _owner_actions():
        path, roles = f"/api/v1/{action.name}", _TCP_ROLES[action.access]
        routes.append(GuardedRoute("POST", path, _action(daemon, action, is_over_tcp=True), roles))
    return routes


def no_such_action() -> TaskError:
    names = ", ".join(action.name for action in _owner_actions())
    return TaskError(Code.ACTION_INVALID, f"POST to /api/v1/ACTION, with one of: {names}.")


def _owner_actions() -> list[Action]:
    return [action for action in all_actions().values() if action.access is not Access.TOOL]


def _action(daemon: Daemon, action: Action, *, is_over_tcp: bool = False) -> _Endpoint:
    async def endpoint(request: Request) -> Response:
        try:
            arguments, call = await _body(request), _call(request, is_over_tcp=is_over_tcp)
            return json_response(await daemon.dispatcher.perform(action.name, arguments, call))
        except Exception as error:
            return failure_response(explained(error))

    return endpoint


def _tool(daemon: Daemon, *, is_over_tcp: bool = False) -> _Endpoint:
    async def endpoint(request: Request) -> Response:
        asked: Json = {"name": request.path_params["tool"]}
        status = 200
        try:
            body = convert(await _body(request), ToolCall, "Wrong tool call")
            asked["arguments"] = arguments = body.arguments or {}
            call = _call(request, body.caller, is_over_tcp=is_over_tcp)
            result = await daemon.tools.perform(asked["name"], arguments, call)
        except Exception as error:
            failure = explained(error)
            result = fit(failure.failure(), daemon.settings.reply_bytes)
            status = status_of(failure)
        reply = {"result": result, "navigation": project_navigation(asked, result)}
        return json_response(reply if status == 200 else result | reply, status)

    return endpoint


def _call(request: Request, caller: Caller | None = None, *, is_over_tcp: bool) -> Call:
    header = None if is_over_tcp else request.headers.get(toolchains.HEADER)
    return Call(caller or Caller(), toolchains.from_header(header), is_over_tcp)


async def _body(request: Request) -> Json:
    if getattr(request.state, "from_worker", False):
        raise forbidden_to_workers()
    return decode_body(await read_body(request, MAX_REQUEST_BYTES))
