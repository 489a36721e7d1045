"""Checks a backup, and only then puts it in the home's place. What was forgotten stays so."""

import contextlib
import hashlib
import os
import re
import shutil
import sqlite3
import tarfile
from pathlib import Path
from typing import IO

from persona_tasks.archive.catalogue import database, excerpts, rows
from persona_tasks.archive.catalogue.database import Catalogue, Db
from persona_tasks.archive.catalogue.old import from_old
from persona_tasks.archive.ledger import Forgetting, read_ledger, write_ledger
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Status
from persona_tasks.daemon.lock import finish_restore, writer_lock
from persona_tasks.daemon.plugin import plugin_classes
from persona_tasks.daemon.stand_in import erase_remains
from persona_tasks.features.backup.file_format import (
    BLOCK_BYTES,
    LABEL_NAME,
    TRAILER_MAGIC,
    VERSION,
    content,
    open_labelled,
)
from persona_tasks.features.backup.overwriting import lasting_records
from persona_tasks.features.backup.salvage import all_forgets
from persona_tasks.home import Home
from persona_tasks.runner.control import has_live_runner
from persona_tasks.system.disk import remove_tree, replacing, sync_folder
from persona_tasks.tasks.states import TERMINAL, Move
from persona_tasks.tasks.tracker import change

_TRAILER_BYTES = len(TRAILER_MAGIC) + 32
_LEDGER, _CATALOGUE = "forgotten.ledger", "catalogue.sqlite"
_MEMBER = re.compile(
    rf"backup\.json|config\.toml|catalogue\.sqlite|forgotten\.ledger|packs/{ids.TASK_ID}\.pack"
)


def restore(home: Home, path: Path, *, replace: bool, ledger: Path | None = None) -> dict[str, int]:
    """Returns how many tasks the home then holds, and how many of them are forgotten."""
    with path.open("rb") as file, _checked_tar(file) as tar:
        records = _ledger_records(content(tar, _LEDGER).read(), "The backup's ledger")
        if ledger:
            records += _ledger_records(ledger.read_bytes(), str(ledger))
        with writer_lock(home):
            _refuse_busy_home(home, replace=replace)
            records = all_forgets(home, records)
            forgotten = {node for record in records for node in record.nodes}
            try:
                _unpack(tar, home, forgotten)
            except BaseException:
                remove_tree(home.unpacking)
                raise
            write_ledger(home.ledger, records)
            home.unpacking.rename(home.restored)  # from here on, a crash finishes the restore
            sync_folder(home.path)
            finish_restore(home)
            with contextlib.closing(Archive(home)) as archive:
                erase_remains(archive)
                total = archive.catalogue.read(rows.sums).tasks
                revoked = archive.catalogue.read(rows.sums, Status.REVOKED).tasks
    return {"tasks": total, "revokedTasks": revoked}


def _refusal(problem: str) -> TaskError:
    return TaskError(Code.INVALID, f"{problem} Nothing was changed.")


def _checked_tar(file: IO[bytes]) -> tarfile.TarFile:
    if (opened := open_labelled(file)) is None:
        raise _refusal("That is not a persona-tasks backup, or its start is damaged.")
    tar, label = opened
    if label.version > VERSION or label.catalogue_version > database.VERSION:
        raise _refusal("The backup is from a newer release. Upgrade persona-tasks.")
    if not _is_whole(file):
        raise _refusal("The backup is truncated or altered. Use another copy.")
    try:
        members = tar.getmembers()
    except tarfile.TarError:
        raise _refusal("The backup is not a valid tar file.") from None
    if not all(member.isreg() and _MEMBER.fullmatch(member.name) for member in members):
        raise _refusal("The backup holds a path or link that is no part of an archive.")
    if not {_LEDGER, _CATALOGUE} <= {member.name for member in members}:
        raise _refusal("The backup lacks its catalogue or its ledger.")
    return tar


def _is_whole(file: IO[bytes]) -> bool:
    remaining, sha256 = file.seek(0, os.SEEK_END) - _TRAILER_BYTES, hashlib.sha256()
    file.seek(0)
    while remaining > 0 and (block := file.read(min(remaining, BLOCK_BYTES))):
        sha256.update(block)
        remaining -= len(block)
    return file.read() == TRAILER_MAGIC + sha256.digest()


def _ledger_records(data: bytes, name: str) -> list[Forgetting]:
    found = read_ledger(data)
    if found.is_damaged:
        raise _refusal(f"{name} is damaged, or is not a ledger.")
    return found.records


def _refuse_busy_home(home: Home, *, replace: bool) -> None:
    if has_live_runner(home):
        raise _refusal("Workers are still running. Run `persona-tasks stop` first.")
    held = "tasks" if home.pack_ids() else next(iter(from_old(home, lasting_records) or ()), None)
    if held and not replace:
        raise _refusal(f"{home.path} holds {held}. Add --replace to put the backup in their place.")


def _unpack(tar: tarfile.TarFile, home: Home, forgotten: set[str]) -> None:
    draft, offered = Home(home.unpacking), from_old(home, excerpts.every) or {}
    draft.create()
    for member in tar:
        if member.name not in (LABEL_NAME, _LEDGER) and Path(member.name).stem not in forgotten:
            with replacing(draft.path / member.name) as fd, open(fd, "wb", closefd=False) as copy:
                shutil.copyfileobj(content(tar, member), copy, BLOCK_BYTES)
    try:
        with contextlib.closing(Catalogue(draft.catalogue)) as unpacked:
            unpacked.write(_never_start_again)
            for plugin in plugin_classes().values():
                unpacked.write(plugin.on_restore, home)
            # A host may hold an excerpt that the backup lacks, and no later forget could name it.
            kept = unpacked.read(excerpts.every)
            unpacked.write(excerpts.revoke, [each for each in offered if each not in kept])
    except sqlite3.DatabaseError as error:
        raise _refusal(f"The backup's catalogue cannot be used ({error}).") from None
    sync_folder(draft.path)


def _never_start_again(db: Db) -> None:
    """What was queued when the backup was made may have run since."""
    for row in rows.unsettled(db):
        if row.status not in TERMINAL:
            change(db, row.task_id, Move.LOSE)
    db.execute("UPDATE tasks SET run_bytes = 0 WHERE run_bytes > 0")
    excerpts.renumber(db)
