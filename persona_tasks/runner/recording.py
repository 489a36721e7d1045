"""Reads a recorded session, plain or as Codex and DSH compress it."""

import contextlib
import os
from collections.abc import Generator, Iterator
from functools import partial
from io import BufferedReader
from itertools import islice

import zstandard

from persona_tasks.capture.formats import session
from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.system.redaction import Redactor

_PLAIN_BYTES = 256 * KIB
_COMPRESSED_BYTES = 2 * KIB  # they can unpack to 64 MiB
# The daemon waits for a title, so only this much is searched for one.
_TITLE_BYTES, _TITLE_LINES, _LINE_BYTES = 256 * MIB, 200_000, MIB


def blocks(file: BufferedReader) -> Generator[bytes, None, None]:
    """The recording's text. Raises `ZstdError` where a compressed one is damaged or cut short."""
    if not file.peek().startswith(zstandard.FRAME_HEADER):
        yield from iter(partial(file.read, _PLAIN_BYTES), b"")
        return
    decompressor, frame = zstandard.ZstdDecompressor(), None
    while data := (frame and frame.unused_data) or file.read(_COMPRESSED_BYTES):
        if frame is None or frame.eof:
            frame = decompressor.decompressobj()
        if text := frame.decompress(data):
            yield text
    if frame and not frame.eof:
        raise zstandard.ZstdError("the last frame is cut short")


def title_of(path: str, redactor: Redactor) -> str:
    """The session's own title, or else the file's name. The run reports what cannot be read."""
    title = ""
    if os.path.isfile(path):
        with contextlib.suppress(OSError, zstandard.ZstdError), open(path, "rb") as file:
            title = session.title_of(map(redactor.redact, islice(_short_lines(file), _TITLE_LINES)))
    return title or os.path.basename(path)[:128]


def _short_lines(file: BufferedReader) -> Iterator[bytes]:
    rest, size = b"", 0
    for block in blocks(file):
        *lines, rest = (rest[:_LINE_BYTES] + block).split(b"\n", _TITLE_LINES)
        yield from (line for line in lines if len(line) < _LINE_BYTES)
        if (size := size + len(block)) > _TITLE_BYTES:
            return
    yield rest[:_LINE_BYTES]
