"""What all routes share: who may use one, how a body is read, and a failure's HTTP status."""

import logging
from collections.abc import Callable, Collection
from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from persona_tasks.contract.access import Role
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import too_large

log = logging.getLogger(__name__)

OWNER, PERSONA = (Role.OWNER,), (Role.PERSONA,)
ANYONE = (*Role, None)

_STATUSES = {
    403: (Code.FORBIDDEN, Code.LEARN_OWNER_REQUIRED),
    404: (Code.ACTION_INVALID, Code.NOT_FOUND, Code.DOCUMENT_NOT_FOUND, Code.LEARN_NOT_FOUND),
    409: (
        Code.REQUEST_CONFLICT,
        Code.SOURCE_CHANGED,
        Code.ARTIFACT_CHANGED,
        Code.APPLY_CONFLICT,
        Code.APPLY_REFUSED,
        Code.LEARN_VERSION_CONFLICT,
        Code.LEARN_INVALID_TRANSITION,
    ),
    410: (Code.SOURCE_REVOKED, Code.PRUNED, Code.LEARN_FORGOTTEN),
    429: (Code.QUEUE_CAPACITY,),
    500: (Code.INTERNAL,),
    503: (Code.HOST_UNAVAILABLE,),
    507: (
        Code.STORAGE,
        Code.LEARN_STORAGE_ERROR,
        Code.RECEIPT_CAPACITY,
        Code.ARCHIVE_CAPACITY,
        Code.CAPACITY,
        Code.DOCUMENT_CAPACITY,
    ),
}
_STATUS_OF = {code: status for status, codes in _STATUSES.items() for code in codes}


class Refusal(TaskError):
    """A failure with an HTTP status of its own."""

    def __init__(self, status: int, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.status = status


class GuardedRoute(Route):
    """A route over TCP. None among its roles admits a caller who has not logged in."""

    def __init__(
        self, method: str, path: str, endpoint: Callable[..., Any], roles: Collection[Role | None]
    ) -> None:
        super().__init__(path, endpoint, methods=[method])
        self.roles = roles

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        role = scope["state"]["role"]
        if role is None and None not in self.roles:
            advice = "Log in with `persona-tasks open`, or send a bearer token."
            raise Refusal(401, Code.FORBIDDEN, advice)
        if role not in self.roles:
            raise TaskError(Code.FORBIDDEN, f"The {role} role may not use this route.")
        await super().handle(scope, receive, send)


def status_of(error: TaskError) -> int:
    return error.status if isinstance(error, Refusal) else _STATUS_OF.get(error.code, 400)


def explained(error: Exception) -> TaskError:
    if isinstance(error, TaskError):
        return error
    if not isinstance(error, ClientDisconnect):
        log.error("a call failed", exc_info=error)
    return TaskError(
        Code.INTERNAL, "The daemon met a fault of its own. See daemon.log in its home."
    )


async def read_body(request: Request, max_bytes: int) -> bytes:
    oversized = Refusal(413, Code.INVALID, too_large(max_bytes).message)
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise oversized
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > max_bytes:
            raise oversized
    return bytes(body)


def json_response(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


def failure_response(error: TaskError) -> Response:
    return json_response(error.failure(), status_of(error))
