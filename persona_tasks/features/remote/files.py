"""`archive_file` for a remote task: its machine is asked at its next sync, and sends the file."""

import hashlib
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import IO

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.pack.layout import CHUNK_BYTES
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.features.remote import claims
from persona_tasks.features.remote.contract import FileAnswer, FileErrand, Place
from persona_tasks.settings import Settings
from persona_tasks.system.redaction import Redactor

_SILENT_SECONDS = 20


def place_of(archive: Archive, receipt: Receipt) -> Place:
    """A follow-up works where the first task of its chain did."""
    while receipt.parent_task_id:
        receipt = archive.task(receipt.parent_task_id).receipt
    return Place(receipt.workspace, receipt.task_id)


@dataclass
class _Request:
    machine_id: str
    errand: FileErrand
    file: IO[bytes]
    waiting: anyio.CancelScope
    is_taken: bool = False
    answer: FileAnswer | TaskError | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)


class FileRequests:
    def __init__(self, settings: Settings, archive: Archive) -> None:
        self._settings = settings
        self._archive = archive
        self._open: dict[str, _Request] = {}

    async def snapshot(self, receipt: Receipt, path: str) -> int:
        """Store the file and return its ordinal. It is checked whole before it enters the pack."""
        claimed = await run_sync(self._archive.catalogue.read, claims.find, receipt.task_id)
        if claimed is None:
            raise TaskError(Code.ARTIFACT_PATH, "No machine has run this task, so it has no files.")
        place = await run_sync(place_of, self._archive, receipt)
        notes = await run_sync(lambda: self._archive.task(receipt.task_id).pack.notes)
        of_task = (receipt.worker, receipt.task_id, notes.is_isolated)
        errand = FileErrand(ids.mint("errand"), place, path, *of_task)
        with tempfile.TemporaryFile(dir=self._archive.home.path) as file:
            with anyio.move_on_after(_SILENT_SECONDS) as waiting:
                request = _Request(claimed.machine_id, errand, file, waiting)
                self._open[errand.errand_id] = request
                try:
                    await request.answered.wait()
                finally:
                    del self._open[errand.errand_id]
            if not isinstance(answer := request.answer, FileAnswer):
                silent = f"{claimed.machine_name} did not send the file. Try again when it is back."
                raise answer or TaskError(Code.HOST_UNAVAILABLE, silent)
            assert answer.fingerprint
            file.seek(0)
            pieces = iter(lambda: file.read(CHUNK_BYTES), b"")
            task = self._archive.task(receipt.task_id)
            redactor = Redactor(await run_sync(self._settings.secrets, self._archive.home))
            redactor.count = answer.redactions  # of its machine's own keys
            source = answer.fingerprint
            return await run_sync(task.add_snapshot, answer.path, source, pieces, redactor)

    def take(self, machine_id: str) -> list[FileErrand]:
        due = [each for each in self._open.values() if each.machine_id == machine_id]
        due = [each for each in due if not each.is_taken]
        for request in due:
            request.is_taken = True
        return [request.errand for request in due]

    async def receive(
        self, machine_id: str, answer: FileAnswer, body: AsyncIterator[bytes]
    ) -> None:
        request = self._open.get(answer.errand_id)
        if request is None or request.machine_id != machine_id or request.answer:
            raise TaskError(Code.FORBIDDEN, "Nobody waits for that file from this machine.")
        request.answer = TaskError(Code.HOST_UNAVAILABLE, "The file broke off. Try again.")
        try:
            await self._copy(request, answer, body)
            request.answer = answer
        except TaskError as error:
            request.answer = error
        finally:
            request.answered.set()

    async def _copy(
        self, request: _Request, answer: FileAnswer, body: AsyncIterator[bytes]
    ) -> None:
        if answer.problem or answer.fingerprint is None:
            raise TaskError(Code.ARTIFACT_PATH, answer.problem or "The machine sent no file.")
        remaining, digest = answer.fingerprint.bytes, hashlib.sha256()
        if remaining > (most := self._archive.budget.limits.max_document_bytes):
            raise TaskError(
                Code.DOCUMENT_CAPACITY, f"The file is over maxDocumentBytes ({most:,})."
            )
        async for piece in body:
            if (remaining := remaining - len(piece)) < 0 or request.file.closed:
                break
            digest.update(piece)
            await run_sync(request.file.write, piece)
            request.waiting.deadline = anyio.current_time() + _SILENT_SECONDS
        if remaining or digest.hexdigest() != answer.sha256:
            raise TaskError(
                Code.ARTIFACT_CHANGED,
                "The file changed while it was copied. Try again when the worker has finished.",
            )
