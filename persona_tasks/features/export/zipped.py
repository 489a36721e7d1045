"""A zip as a stream, with no file behind it."""

import io
import stat
import time
import zipfile
from collections.abc import Iterator

from persona_tasks.features.export.bundle import members
from persona_tasks.features.export.source import ExportedTask


class _Pipe(io.RawIOBase):
    """It cannot seek, so zipfile never goes back to bytes that have been taken."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        self._written.append(data)
        return len(data)

    def take(self) -> bytes:
        taken, self._written = self._written, []
        return b"".join(taken)


def render(source: ExportedTask) -> Iterator[bytes]:
    """After a failure the zip's directory is never taken, so a part cannot pass for the whole."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for member in members(source):
            info = zipfile.ZipInfo(f"{source.task.task_id}/{member.path}", time.localtime()[:6])
            info.external_attr = (stat.S_IFREG | 0o600) << 16
            # Most binary files are compressed already, and trying again is slow.
            if member.document is None or member.document.chars is not None:
                info.compress_type = zipfile.ZIP_DEFLATED
            # Only what is made for the export has no known size, and can pass 2 GiB.
            with archive.open(info, "w", force_zip64=member.document is None) as file:
                for piece in member.pieces:
                    file.write(piece)
                    yield pipe.take()
    yield pipe.take()
