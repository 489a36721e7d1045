"""Copies one workspace file into the archive, a piece at a time."""

import os
from collections.abc import Iterator

import aiofiles
import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.task import TaskArchive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Fingerprint
from persona_tasks.system.redaction import Redactor

_PIECE_BYTES = MIB


async def snapshot_file(task: TaskArchive, fd: int, relative_path: str, redactor: Redactor) -> int:
    """Store the file and return its ordinal. A file that changes meanwhile leaves no document."""
    async with aiofiles.open(fd, "rb", buffering=0) as file:
        before = os.fstat(fd)

        def pieces() -> Iterator[bytes]:
            remaining = before.st_size
            while piece := anyio.from_thread.run(file.read, _PIECE_BYTES):
                remaining -= len(piece)
                if remaining < 0:
                    break
                yield piece
            if remaining or _version(os.fstat(fd)) != _version(before):
                raise TaskError(
                    Code.ARTIFACT_CHANGED,
                    "The file changed while it was copied. Try again when the worker has finished.",
                )

        modified_at = before.st_mtime_ns // 1_000_000
        source = Fingerprint(before.st_size, modified_at, before.st_dev, before.st_ino)
        return await run_sync(task.add_snapshot, relative_path, source, pieces(), redactor)


def _version(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns
