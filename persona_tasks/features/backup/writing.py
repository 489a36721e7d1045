"""Writes one consistent file from an archive in use. docs/reference/storage.md has its format."""

import hashlib
import io
import os
import sqlite3
import tarfile
from importlib.metadata import version
from pathlib import Path
from typing import IO, cast

import msgspec

from persona_tasks.archive.catalogue import database
from persona_tasks.archive.ledger import encode_ledger
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import Finding
from persona_tasks.drafts import drafting
from persona_tasks.features.backup.contract import Backup
from persona_tasks.features.backup.file_format import (
    BLOCK_BYTES,
    FORMAT,
    LABEL_NAME,
    TRAILER_MAGIC,
    VERSION,
    Label,
)
from persona_tasks.features.backup.overwriting import home_digest, refuse_to_lose
from persona_tasks.features.backup.verify import check_task
from persona_tasks.forget.erasure import Eraser
from persona_tasks.system.disk import replacing, sync_folder, write_at
from persona_tasks.tasks.halted import halted_captures

_ATTEMPTS = 3


class _ForgottenMeanwhile(Exception):
    pass


class _HashedFile:
    def __init__(self, fd: int) -> None:
        self.sha256 = hashlib.sha256()
        self._fd = fd
        self._size = 0

    def write(self, data: bytes) -> None:
        write_at(self._fd, data, self._size)
        self.sha256.update(data)
        self._size += len(data)

    def tell(self) -> int:
        return self._size


def write_backup(archive: Archive, eraser: Eraser, path: Path, *, force: bool = False) -> Backup:
    target = Path(os.path.realpath(path))
    if not path.is_absolute() or archive.home.holds(target):
        raise TaskError(Code.INVALID, "Give an absolute path outside the home folder.")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise TaskError(Code.INVALID, "Name a regular file in a folder that exists.")
    for _ in range(_ATTEMPTS):
        try:
            with archive.removing, drafting(target.parent, archive.home) as workbench:
                workbench.mkdir(mode=0o700)
                return _write(archive, eraser, target, workbench, force=force)
        except _ForgottenMeanwhile:
            continue  # a new backup must not hold what is already forgotten
        except (OSError, sqlite3.OperationalError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise TaskError(
                Code.STORAGE, f"Cannot write {target} ({cause}). Choose another place."
            ) from None
    raise TaskError(Code.SOURCE_CHANGED, "Tasks kept being forgotten during the backup. Try again.")


def _write(
    archive: Archive, eraser: Eraser, target: Path, workbench: Path, *, force: bool
) -> Backup:
    checked = _stamp(target)
    if not force:
        refuse_to_lose(archive, target, workbench)
    draft, halted = workbench / "backup", archive.catalogue.read(halted_captures)
    with replacing(draft) as fd:
        file = _HashedFile(fd)
        count, findings = _write_tar(archive, eraser, cast(IO[bytes], file), workbench)
        file.write(TRAILER_MAGIC + file.sha256.digest())
    if findings and target.exists():  # it may hold the only good copy
        target = target.with_name(f"{target.name}.damaged")
    if not force and _stamp(target) != checked:
        refuse_to_lose(archive, target, workbench)
    draft.rename(target)
    sync_folder(target.parent)
    return Backup(str(target), file.tell(), count, findings, halted)


def _stamp(path: Path) -> tuple[int, int] | None:
    """It differs once the name leads to another file, or the file is written to."""
    found = path.stat() if path.exists() else None
    return found and (found.st_ino, found.st_mtime_ns)


def _write_tar(
    archive: Archive, eraser: Eraser, file: IO[bytes], workbench: Path
) -> tuple[int, list[Finding]]:
    """Catalogue, then packs, then ledger: each may be newer than those before, as after a crash."""
    home, findings, copied = archive.home, [], []
    forgets = archive.tombstones.ledger.records
    forgets_before = len(forgets)
    archive.tombstones.catch_up()
    eraser.compact()
    release = version("persona-tasks")
    label = Label(FORMAT, VERSION, database.VERSION, release, ids.now(), home_digest(home))
    with tarfile.TarFile(fileobj=file, mode="w", copybufsize=BLOCK_BYTES) as tar:
        _add_bytes(tar, LABEL_NAME, msgspec.json.encode(label))
        if home.config.is_file():
            _add_bytes(tar, home.config.name, home.config.read_bytes())
        copy = workbench / home.catalogue.name
        task_ids = archive.catalogue.copy_to(copy)
        with copy.open("rb") as snapshot:
            _add(tar, copy.name, snapshot, copy.stat().st_size)
        copy.unlink()
        for task_id in task_ids:
            pack, problems = check_task(archive, task_id)
            findings += problems
            if pack:
                size = os.fstat(pack.fd).st_size if pack.damage else pack.end
                with open(pack.fd, "rb", closefd=False) as source:
                    _add(tar, f"packs/{task_id}.pack", source, size)
                copied.append(task_id)
        _add_bytes(tar, home.ledger.name, encode_ledger(forgets))
    erased = [node for record in forgets[forgets_before:] for node in record.nodes]
    holds_erased = any(hook.is_work(node) for hook in eraser.hooks for node in erased)
    if holds_erased or any(task_id in archive.tombstones for task_id in copied):
        raise _ForgottenMeanwhile
    return len(copied), findings


def _add_bytes(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    _add(tar, name, io.BytesIO(content), len(content))


def _add(tar: tarfile.TarFile, name: str, source: IO[bytes], size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, ids.now() // 1000
    tar.addfile(member, source)
