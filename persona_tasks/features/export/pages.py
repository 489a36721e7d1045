"""A whole task as a download, made as it is sent."""

from collections import deque
from collections.abc import AsyncIterator
from functools import partial

import anyio
from anyio.to_thread import run_sync
from starlette.responses import Response, StreamingResponse

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Kind
from persona_tasks.features.export.formats import FORMATS
from persona_tasks.features.export.source import ExportedTask
from persona_tasks.owner_ui.request import PageRequest


async def download(request: PageRequest) -> Response:
    name = request.http.path_params["format"]
    if name not in FORMATS:
        raise TaskError(Code.NOT_FOUND, f"Export as one of: {', '.join(FORMATS)}.")
    # This thread waits for actions, so it must not take one of the threads that they need.
    in_thread = partial(run_sync, limiter=anyio.CapacityLimiter(1))

    def call(action: str, **arguments: object) -> object:
        return anyio.from_thread.run(partial(request.call, action, **arguments))

    source = await in_thread(ExportedTask, call, request.task_id)
    await in_thread(_find_damage, source, name)

    async def blocks() -> AsyncIterator[bytes]:
        # A forget raises here, and the connection ends without its last chunk.
        made = FORMATS[name].blocks(source)
        while request.http.method != "HEAD" and (block := await in_thread(next, made, b"")):
            yield block

    headers = {
        "content-disposition": f'attachment; filename="{request.task_id}{FORMATS[name].suffix}"',
        "content-security-policy": "default-src 'none'; sandbox",
    }
    return StreamingResponse(blocks(), 200, headers, "application/octet-stream")


def _find_damage(source: ExportedTask, name: str) -> None:
    """Read it all once first: a download that has begun can break off, but cannot say why."""
    deque(source.lines(), maxlen=0)
    for file in source.files:
        if name == "zip" or (name != "raw" and file.kind is not Kind.SNAPSHOT):
            deque(source.content(file.document_id), maxlen=0)
