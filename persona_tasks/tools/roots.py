"""Asks a host which folder it works in now, which need not be where it started this server."""

import logging
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio
from mcp import MCPError, types
from mcp.server import ServerRequestContext
from pydantic import ValidationError

log = logging.getLogger(__name__)

_KEY = "roots"
_ANSWER_SECONDS = 5
_FIRST_WITHOUT_REQUESTS = "2026-07-28"  # from this version a server asks by way of its result


async def current_folder(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams, started_in: str | None
) -> str | types.InputRequiredResult | None:
    """The folder, or the question with which the host must repeat its call."""
    capabilities = context.session.client_capabilities
    if capabilities is None or capabilities.roots is None:
        return started_in
    answer: object
    if context.protocol_version < _FIRST_WITHOUT_REQUESTS:
        answer = await _ask(context)
    elif params.request_state is None and params.input_responses is None:
        question: types.InputRequests = {_KEY: types.ListRootsRequest()}
        return types.InputRequiredResult(input_requests=question, request_state=_KEY)
    else:
        answer = (params.input_responses or {}).get(_KEY)
    roots = answer.roots if isinstance(answer, types.ListRootsResult) else []
    places = (urlsplit(str(root.uri)) for root in roots)
    folders = [unquote(each.path) for each in places if each.netloc in ("", "localhost")]
    return started_in if started_in in folders or not folders else folders[0]


async def _ask(context: ServerRequestContext[Any]) -> types.ListRootsResult | None:
    try:
        with anyio.fail_after(_ANSWER_SECONDS):
            return await context.session.send_request(
                types.ListRootsRequest(), types.ListRootsResult
            )
    except (MCPError, TimeoutError, ValidationError):
        log.exception("the host offers roots, but did not list them")
        return None
