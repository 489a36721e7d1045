"""The routes of remote machines. Only a worker token reaches them, and it reaches nothing else."""

import sqlite3
from collections.abc import Awaitable, Callable
from typing import TypeVar

from starlette.requests import Request
from starlette.responses import Response

from persona_tasks.access.routing import (
    GuardedRoute,
    explained,
    failure_response,
    json_response,
    read_body,
)
from persona_tasks.contract.access import Role
from persona_tasks.contract.errors import Code, TaskError, storage_error
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, convert, decode_body
from persona_tasks.features.remote import contract
from persona_tasks.features.remote.cluster import ClusterWatch
from persona_tasks.features.remote.reception import Reception
from persona_tasks.features.remote.settings import temporal_of
from persona_tasks.features.remote.shared import is_exposed, machine_id_of, own_version
from persona_tasks.settings import Settings

T = TypeVar("T")

_Handler = Callable[[str, Request], Awaitable[object]]

_SHORTEST_KEY = 32


def machine_routes(
    settings: Settings, reception: Reception, cluster: ClusterWatch
) -> list[GuardedRoute]:
    async def claim(machine_id: str, request: Request) -> object:
        return await reception.claim(machine_id, await _body(request, contract.Claim))

    async def sync(machine_id: str, request: Request) -> object:
        return await reception.sync(machine_id, await _body(request, contract.Sync))

    async def end(machine_id: str, request: Request) -> object:
        return await reception.end(machine_id, await _body(request, contract.End))

    async def upload(machine_id: str, request: Request) -> object:
        data = await read_body(request, contract.UPLOAD_BYTES)
        return await reception.upload(machine_id, _meta(request, contract.Upload), data)

    async def file(machine_id: str, request: Request) -> object:
        await reception.files.receive(
            machine_id, _meta(request, contract.FileAnswer), request.stream()
        )
        return {}

    async def patched(machine_id: str, request: Request) -> object:
        reception.patches.receive(machine_id, await _body(request, contract.PatchAnswer))
        return {}

    return [
        GuardedRoute(
            "POST",
            f"{contract.ROUTE}/{each.__name__}",
            _endpoint(settings, cluster, each),
            [Role.WORKER],
        )
        for each in (claim, sync, end, upload, file, patched)
    ]


def _endpoint(
    settings: Settings, cluster: ClusterWatch, handler: _Handler
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            return json_response(await handler(_machine_id(settings, cluster, request), request))
        except (OSError, sqlite3.OperationalError) as error:
            return failure_response(storage_error(error))
        except Exception as error:
            return failure_response(explained(error))

    return endpoint


def _machine_id(settings: Settings, cluster: ClusterWatch, request: Request) -> str:
    """The version comes first, since another one may mean anything by the rest."""
    theirs = request.headers.get(contract.VERSION_HEADER, "no version")[:80]
    problem = None
    if not theirs.startswith(f"protocol {contract.PROTOCOL} "):
        problem = f"A machine has {theirs}, and the daemon {own_version()}. Upgrade the older."
    elif (
        _is_in_the_clear(request, settings.public_url)
        and not temporal_of(settings).allow_plain_http
    ):
        problem = (
            "A machine calls over plain HTTP from beyond loopback. Put the daemon behind TLS, "
            "or set allow_plain_http = true under its [temporal]."
        )
    if problem:
        cluster.turned_away = problem
        raise TaskError(Code.INVALID, problem)
    key = request.headers.get(contract.KEY_HEADER, "")
    if len(key) < _SHORTEST_KEY:
        raise TaskError(Code.INVALID, "The machine's key is missing. Use `persona-tasks worker`.")
    return machine_id_of(key)


def _is_in_the_clear(request: Request, public_url: str | None) -> bool:
    """Under the public name, TLS is whatever public_url says. Under another, the peer decides."""
    if public_url and request.headers["host"].lower() == public_url.partition("://")[2].lower():
        return is_exposed(public_url)
    peer = request.client.host if request.client else ""
    return is_exposed(f"http://[{peer}]" if ":" in peer else f"http://{peer}")


async def _body(request: Request, shape: type[T]) -> T:
    return convert(decode_body(await read_body(request, MAX_REQUEST_BYTES)), shape, "Wrong call")


def _meta(request: Request, shape: type[T]) -> T:
    return convert(
        decode_body(request.headers.get(contract.META_HEADER, "").encode()), shape, "Wrong call"
    )
