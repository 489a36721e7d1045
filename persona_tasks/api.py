"""The JSON routes. They reach data only through the action table."""

import asyncio
import dataclasses
import logging
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from persona_tasks.actions.context import Context
from persona_tasks.actions.table import ACTIONS, Access
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.requests import ToolCall
from persona_tasks.contract.wire import (
    MAX_REQUEST_BYTES,
    Json,
    convert,
    decode_body,
    to_json,
    too_large,
)
from persona_tasks.processes import forbidden_to_workers, inside_worker
from persona_tasks.system import peer_pid
from persona_tasks.tools.calls import call_tool
from persona_tasks.tools.fitting import fit
from persona_tasks.tools.navigation import project_navigation

log = logging.getLogger(__name__)

_STATUSES = {
    403: (Code.FORBIDDEN,),
    404: (Code.ACTION_INVALID, Code.NOT_FOUND, Code.DOCUMENT_NOT_FOUND),
    409: (Code.REQUEST_CONFLICT, Code.SOURCE_CHANGED, Code.ARTIFACT_CHANGED),
    410: (Code.SOURCE_REVOKED,),
    429: (Code.QUEUE_CAPACITY,),
    500: (Code.INTERNAL,),
    503: (Code.HOST_UNAVAILABLE,),
    507: (
        Code.STORAGE,
        Code.RECEIPT_CAPACITY,
        Code.ARCHIVE_CAPACITY,
        Code.CAPACITY,
        Code.DOCUMENT_CAPACITY,
    ),
}
_STATUS_OF = {code: status for status, codes in _STATUSES.items() for code in codes}


class SocketProtocol(H11Protocol):
    """Notes, once for each connection, whether its peer is part of a worker."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        pid = peer_pid(transport.get_extra_info("socket"))
        self.app_state = {"from_worker": pid != 0 and inside_worker(pid)}
        super().connection_made(transport)


def build_app(context: Context) -> Starlette:
    async def owner_action(request: Request) -> Response:
        try:
            arguments = await _body(request)
            action = ACTIONS.get(request.path_params["action"])
            if action is None or action.access is Access.TOOL:
                raise _no_such_action()
            return _json(await action.perform(context, action.parse(arguments)))
        except Exception as error:
            return _failure(to_json(_explained(error).failure()))

    async def tool(request: Request) -> Response:
        call: Json = {"name": request.path_params["tool"]}
        try:
            body = convert(await _body(request), ToolCall, "Wrong tool call")
            call["arguments"] = arguments = body.arguments or {}
            own_context = dataclasses.replace(context, caller=body.caller or context.caller)
            result = await call_tool(own_context, call["name"], arguments)
        except Exception as error:
            result = fit(to_json(_explained(error).failure()), context.settings.reply_bytes)
        reply = {"result": result, "navigation": project_navigation(call, result)}
        return _failure(result | reply) if result.get("status") == "error" else _json(reply)

    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return _json(_no_such_action().failure(), error.status_code)

    routes = [
        Route("/api/v1/tools/{tool}", tool, methods=["POST"]),
        Route("/api/v1/{action}", owner_action, methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: no_route})


async def _body(request: Request) -> Json:
    if request.state.from_worker:
        raise forbidden_to_workers()
    if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
        raise too_large()
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_REQUEST_BYTES:
            raise too_large()
    return decode_body(bytes(body))


def _no_such_action() -> TaskError:
    names = ", ".join(name for name, action in ACTIONS.items() if action.access is not Access.TOOL)
    return TaskError(Code.ACTION_INVALID, f"POST to /api/v1/ACTION, with one of: {names}.")


def _explained(error: Exception) -> TaskError:
    if isinstance(error, TaskError):
        return error
    if not isinstance(error, ClientDisconnect):
        log.error("a call failed", exc_info=error)
    return TaskError(
        Code.INTERNAL, "The daemon met a fault of its own. See daemon.log in its home."
    )


def _failure(body: Json) -> Response:
    return _json(body, _STATUS_OF.get(body["code"], 400))


def _json(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")
