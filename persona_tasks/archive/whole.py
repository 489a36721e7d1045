"""A task that runs no worker and only holds files. It is stored whole or not at all.

A pack without a row is normally adopted at the next start. So the catalogue first marks this one
as unfinished, and the transaction that lists it removes the mark. A start deletes what is marked.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from persona_tasks.archive.catalogue.database import Catalogue, Db, set_property
from persona_tasks.archive.pack.commit import CommitWriter
from persona_tasks.archive.pack.file import Pack, create_pack, load_pack
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.pack.reader import Reader
from persona_tasks.archive.pack.seal import write_sealed
from persona_tasks.archive.task import write_document
from persona_tasks.contract import ids
from persona_tasks.contract.records import Ending, Fingerprint, Receipt
from persona_tasks.contract.terms import Kind, Status, StopReason
from persona_tasks.home import Home
from persona_tasks.system.disk import sync_folder

FIRST_FILE_ORDINAL = 1  # after the prompt

_MARK = "unfinished "


class HeldFile(NamedTuple):
    path: str
    fingerprint: Fingerprint
    content: bytes


def write_pack(path: Path, receipt: Receipt, prompt: bytes, files: Sequence[HeldFile]) -> Pack:
    def fill(writer: CommitWriter) -> Notes:
        write_document(writer, Kind.PROMPT, [prompt])
        return Notes(receipt=receipt)

    def add(file: HeldFile) -> None:
        def fill_file(writer: CommitWriter) -> Notes:
            write_document(writer, Kind.SNAPSHOT, [file.content], file.path, file.fingerprint)
            return Notes()

        pack.append(fill_file)

    create_pack(path, receipt.task_id, fill)
    pack = load_pack(path, receipt.task_id)
    for file in files:
        add(file)
    ended = Notes(ending=Ending(Status.COMPLETED, StopReason.END_TURN), ended_at=ids.now())
    write_sealed(path, Reader(pack, lambda: None), pack.notes.updated(ended))
    return load_pack(path, receipt.task_id)


def mark(db: Db, task_id: str) -> None:
    set_property(db, _MARK + task_id, task_id)


def unmark(db: Db, task_id: str) -> None:
    db.execute("DELETE FROM properties WHERE name = ?", (_MARK + task_id,))


def remove_unfinished(home: Home, catalogue: Catalogue) -> None:
    """Only while no such task is being stored."""
    query = f"SELECT value FROM properties WHERE name GLOB '{_MARK}*'"
    for (task_id,) in catalogue.read(lambda db: db.execute(query).fetchall()):
        home.pack(task_id).unlink(missing_ok=True)
        sync_folder(home.packs)
        catalogue.write(unmark, task_id)
