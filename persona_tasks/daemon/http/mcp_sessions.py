"""Session ids for clients of MCP before 2026-07-28, which begin with `initialize`.

A session holds nothing, so only the ended ones are remembered. A client's id therefore stays good
when the daemon restarts, where the SDK's own sessions would all be lost.
"""

import contextlib
from collections import deque

import msgspec
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from persona_tasks.access.routing import Refusal, read_body
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES

_HEADER = "mcp-session-id"
_MAX_ENDED = 1024


class _Envelope(msgspec.Struct):
    method: str = ""


class McpSessions:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._ended: deque[str] = deque(maxlen=_MAX_ENDED)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        session_id = request.headers.get(_HEADER)
        if session_id in self._ended:
            raise Refusal(404, Code.NOT_FOUND, "That MCP session has ended. Initialize a new one.")
        if request.method == "DELETE":
            if not session_id:
                raise TaskError(Code.INVALID, "Name the session to end in Mcp-Session-Id.")
            self._ended.append(session_id)
            await Response(status_code=204)(scope, receive, send)
            return

        body = await read_body(request, MAX_REQUEST_BYTES)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                MutableHeaders(scope=message)[_HEADER] = ids.mint("mcp")
            await send(message)

        await self._app(scope, receive_again, send_with_id if _is_initialize(body) else send)


def _is_initialize(body: bytes) -> bool:
    with contextlib.suppress(ValueError, msgspec.DecodeError, RecursionError):  # the SDK says why
        return msgspec.json.decode(body, type=_Envelope).method == "initialize"
    return False
