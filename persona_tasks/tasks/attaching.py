"""Adds files, and other tasks' documents, to a new task. Its functions block."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from persona_tasks.archive.store import Archive
from persona_tasks.capture.masking import masked_text
from persona_tasks.contract import ids
from persona_tasks.contract.attachments import Attachment
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import KIB
from persona_tasks.contract.records import Reach, Receipt
from persona_tasks.contract.wire import DocumentRef, convert
from persona_tasks.runner.files import open_in_workspace
from persona_tasks.runner.sandbox.bounds import hides
from persona_tasks.settings import Settings
from persona_tasks.system.paths import real
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.text import as_utf8
from persona_tasks.system.tokens import mask
from persona_tasks.tasks.action import Call
from persona_tasks.tasks.choice import callers_folder, is_allowed
from persona_tasks.tasks.intake import Draft
from persona_tasks.tasks.naming import document_id_of
from persona_tasks.tasks.selecting import refuse_foreign_imports

MOST_BYTES = 512 * KIB  # of all together, which the worker gets with its prompt

_NOT_TEXT = "It is not UTF-8 text."
_CONFINED = Reach(sandboxed=True, network=False)


def attach(
    draft: Draft, given: Sequence[str], call: Call, settings: Settings, archive: Archive
) -> Draft:
    """They go to a model, so tokens are masked. A document's task is a source of the new one."""
    if not given:
        return draft
    receipt, redactor = draft.receipt, Redactor(settings.secrets(archive.home))
    found, sources, room = [], set(receipt.derived_from), MOST_BYTES
    for number, name in enumerate(given, 1):
        try:
            task_id, _, document = name.partition("/")
            if ids.is_task_id(task_id):
                refuse_foreign_imports([task_id], call, settings, archive)
                content = _document(archive, task_id, document or "report", room + 1)
                sources.add(task_id)
            else:
                content = _file(name, receipt, call, settings, archive, room + 1)
            room -= len(content)
            _refuse_unfit(content, room)
        except TaskError as error:
            raise TaskError(error.code, f"Attachment {number}: {error.message}") from None
        found.append(Attachment(as_utf8(name), mask(redactor.redact(content).decode()).encode()))
    receipt = structs.replace(
        receipt,
        attachments=len(found),
        derived_from=tuple(sorted(sources)),
        redactions=receipt.redactions + redactor.count,
    )
    return dataclasses.replace(draft, receipt=receipt, attachments=tuple(found))


def _document(archive: Archive, task_id: str, name: str, most_bytes: int) -> bytes:
    reader = archive.task(task_id).reader()
    document_id = document_id_of(archive, task_id, convert(name, DocumentRef, "Wrong document"))
    if (document := reader.find(document_id)).entry.chars is None:
        raise TaskError(Code.MATERIAL_BINARY, _NOT_TEXT)
    return masked_text(reader, document, 0, most_bytes).encode()  # a key may span several events


def _file(
    name: str, receipt: Receipt, call: Call, settings: Settings, archive: Archive, most_bytes: int
) -> bytes:
    home = archive.home
    own = callers_folder(call.folder, home)
    if not (own or os.path.isabs(os.path.expanduser(name))):
        raise TaskError(Code.ARTIFACT_PATH, "Give the file's absolute path.")
    path = real((own or Path("/")) / os.path.expanduser(name))
    if call.is_persona:
        worker = settings.local_workers.get(receipt.worker)
        reaches = filter(None, (_CONFINED, worker.reach if worker else None))
        if not is_allowed(path, own, settings, home):
            raise TaskError(
                Code.ARTIFACT_PATH, "It is outside your workspace and outside allowed_workspaces."
            )
        if any(hides(reach, path, within=own) for reach in reaches):
            raise TaskError(
                Code.ARTIFACT_PATH, "It holds credentials, or is hidden from the worker."
            )
    fd, _ = open_in_workspace(Path("/"), str(path), home, advice="Name a text file.")
    with open(fd, "rb") as file:
        return file.read(most_bytes)


def _refuse_unfit(content: bytes, room: int) -> None:
    if room < 0:
        raise TaskError(
            Code.INVALID,
            f"Attachments may hold {MOST_BYTES // KIB} KiB in all. "
            "Put a larger file in the workspace, and name it in the prompt.",
        )
    if b"\0" in content or content.decode(errors="ignore").encode() != content:
        raise TaskError(Code.MATERIAL_BINARY, _NOT_TEXT)
