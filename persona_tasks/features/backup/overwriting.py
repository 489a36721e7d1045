"""Decides whether a new backup may take the place of a file.

It may if the file is a backup of this home, which its contents show: the home has, or has
forgotten, all that the file holds. A path or an id would not do. A home can move, and one that
was restored from an older backup would replace the only copy of what came later.
"""

import contextlib
import os
import shutil
import sqlite3
import tarfile
from pathlib import Path

from persona_tasks.archive.catalogue.database import Catalogue, Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.daemon.plugin import plugin_classes
from persona_tasks.features.backup.file_format import BLOCK_BYTES, content, open_labelled
from persona_tasks.home import Home


def home_digest(home: Home) -> str:
    return ids.digest(os.fsencode(home.path))


def refuse_to_lose(archive: Archive, target: Path, workbench: Path) -> None:
    """`workbench` is a private folder for temporary files."""
    if target.exists() and (loss := _loss(archive, target, workbench / "earlier.sqlite")):
        raise TaskError(
            Code.INVALID, f"{target} {loss}. Choose another name, or add --force to replace it."
        )


def _loss(archive: Archive, target: Path, copy: Path) -> str | None:
    with target.open("rb") as file:
        if (opened := open_labelled(file)) is None:
            return "exists, and is not a persona-tasks backup"
        tar, label = opened
        try:
            theirs = _records_of_backup(tar, archive.home.catalogue.name, copy)
        except (tarfile.TarError, sqlite3.DatabaseError, TaskError):
            return "is a backup that is damaged, or from a newer release"
    ours = archive.catalogue.read(_records)
    is_same_path = label.home in ("", home_digest(archive.home))
    if not (theirs & ours or (is_same_path and not theirs)):
        return "is a backup of another home"
    if theirs - ours:
        return "is a backup with tasks, lessons, goals or forgets that this home lacks"
    return None


def _records_of_backup(tar: tarfile.TarFile, name: str, copy: Path) -> set[str]:
    member = next((each for each in tar if each.name == name and each.isreg()), None)
    if member is None:
        raise tarfile.ReadError
    with copy.open("wb") as file:
        shutil.copyfileobj(content(tar, member), file, BLOCK_BYTES)
    with contextlib.closing(Catalogue(copy)) as earlier:
        return earlier.read(_records)


def lasting_records(db: Db) -> dict[str, set[str]]:
    """The features' records, by the kinds of which there are any."""
    found = (plugin.lasting_records(db) for plugin in plugin_classes().values())
    return {kind: nodes for each in found for kind, nodes in each.items() if nodes}


def _records(db: Db) -> set[str]:
    found = db.execute("SELECT task_id FROM tasks UNION SELECT node FROM tombstones")
    return {node for (node,) in found}.union(*lasting_records(db).values())
