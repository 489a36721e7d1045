"""A document's exact bytes, checked a chunk at a time as they stream."""

import base64
import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.owner_ui.request import PageRequest
from persona_tasks.system.text import CONTROLS

# By content, never by name. SVG is not among them, because it can hold scripts.
_IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


async def download(request: PageRequest) -> Response:
    return await _stream(request, "application/octet-stream")


async def image(request: PageRequest) -> Response:
    media_type = await image_type(request, request.http.path_params["document"])
    if media_type is None:
        raise TaskError(Code.INVALID, "That document is no PNG, JPEG, GIF or WebP image.")
    return await _stream(request, media_type)


async def image_type(request: PageRequest, document_id: str) -> str | None:
    start = await _chunk(request, document_id, 0)
    return next((kind for kind, sign in _IMAGE_STARTS.items() if re.match(sign, start, re.S)), None)


async def _stream(request: PageRequest, media_type: str) -> Response:
    asked, document_id = request.http.headers, request.http.path_params["document"]
    document = await request.task_call("tasks.read", documentId=document_id, maxChars=1)
    size, etag = document.bytes, f'"{document.sha256}"'
    wanted = _range(asked.get("range", ""), size) if asked.get("if-range", etag) == etag else None
    if wanted is not None and not wanted:
        return Response(status_code=416, headers={"content-range": f"bytes */{size}"})
    span = wanted or range(size)
    headers = {
        "accept-ranges": "bytes",
        "content-disposition": _attachment(document.name),
        "content-length": str(len(span)),
        "content-security-policy": "default-src 'none'; sandbox",
        "etag": etag,
    }
    if wanted:
        headers["content-range"] = f"bytes {span.start}-{span.stop - 1}/{size}"

    async def pieces() -> AsyncIterator[bytes]:
        # A forget or a damaged chunk raises here, and the connection ends short of its length.
        offset = span.start
        while offset < span.stop and request.http.method != "HEAD":
            piece = (await _chunk(request, document_id, offset))[: span.stop - offset]
            offset += len(piece)
            yield piece

    return StreamingResponse(pieces(), 206 if wanted else 200, headers, media_type)


async def _chunk(request: PageRequest, document_id: str, offset: int) -> bytes:
    page = await request.task_call("tasks.readChunk", documentId=document_id, offset=offset)
    return base64.b64decode(page.data_base64)


def _range(header: str, size: int) -> range | None:
    """The one range asked for. For several, or a malformed one, HTTP lets us send the whole."""
    found = re.fullmatch(r"bytes=([0-9]{0,18})-([0-9]{0,18})", header, re.IGNORECASE)
    if found is None or not (found[1] or found[2]):
        return None
    if not found[1]:
        return range(max(0, size - int(found[2])), size)
    return range(int(found[1]), min(size, int(found[2] or size) + 1))


def _attachment(name: str) -> str:
    name = re.sub(r"[\t\n/\\]", "_", CONTROLS.sub("_", name))
    plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
