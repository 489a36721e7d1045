"""One consistent file from an archive that may be in use. docs/storage.md has its format."""

import hashlib
import io
import os
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import IO, cast

import msgspec

from persona_tasks.archive import catalogue, learned
from persona_tasks.archive.ledger import encode_ledger
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.upkeep import Backup, Finding
from persona_tasks.contract.wire import Shape
from persona_tasks.forget.unpublishing import revert_forgotten
from persona_tasks.system import replacing, sync_folder, write_at
from persona_tasks.upkeep.verify import check_task

VERSION = 1
FORMAT = "persona-tasks backup"
LABEL_NAME = "backup.json"
TRAILER_MAGIC = b"PTASKSUM"

_ATTEMPTS = 3
_BLOCK_BYTES = 1024 * 1024


class Label(Shape, frozen=True):
    format: str
    version: int
    catalogue_version: int = 0
    release: str = ""
    created_at: int = 0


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


def write_backup(archive: Archive, path: Path) -> Backup:
    target = Path(os.path.realpath(path))
    if not path.is_absolute() or target.is_relative_to(archive.home.path):
        raise TaskError(Code.INVALID, "Give an absolute path outside the home folder.")
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise TaskError(Code.INVALID, "Name a regular file in a folder that exists.")
    draft = target.with_name(ids.mint("backup"))
    for _ in range(_ATTEMPTS):
        try:
            with replacing(draft) as fd:
                file = _HashedFile(fd)
                count, findings = _write_tar(archive, cast(IO[bytes], file), target.parent)
                file.write(TRAILER_MAGIC + file.sha256.digest())
            if findings and target.exists():  # it may hold the only good copy
                target = target.with_name(f"{target.name}.damaged")
            draft.rename(target)
            sync_folder(target.parent)
            return Backup(str(target), file.tell(), count, findings)
        except _ForgottenMeanwhile:
            continue  # a new backup must not hold what is already forgotten
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise TaskError(
                Code.STORAGE, f"Cannot write {target} ({error.strerror}). Choose another place."
            ) from None
    raise TaskError(Code.SOURCE_CHANGED, "Tasks kept being forgotten during the backup. Try again.")


def _write_tar(archive: Archive, file: IO[bytes], beside: Path) -> tuple[int, list[Finding]]:
    """Catalogue, then packs, then ledger: each may be newer than those before, as after a crash."""
    home, findings, copied = archive.home, [], []
    forgets = archive.tombstones.ledger.records
    forgets_before = len(forgets)
    archive.tombstones.catch_up()
    revert_forgotten(archive)
    archive.tombstones.compact_if_due()
    label = Label(FORMAT, VERSION, catalogue.VERSION, version("persona-tasks"), ids.now())
    with tarfile.TarFile(fileobj=file, mode="w", copybufsize=_BLOCK_BYTES) as tar:
        _add_bytes(tar, LABEL_NAME, msgspec.json.encode(label))
        if home.config.is_file():
            _add_bytes(tar, home.config.name, home.config.read_bytes())
        with tempfile.NamedTemporaryFile(dir=beside) as copy:  # it holds lessons
            task_ids = archive.catalogue.copy_to(Path(copy.name))
            _add(tar, home.catalogue.name, copy, os.path.getsize(copy.name))
        for task_id in task_ids:
            pack, problems = check_task(archive, task_id)
            findings += problems
            if pack:
                size = os.fstat(pack.fd).st_size if pack.damage else pack.end
                with open(pack.fd, "rb", closefd=False) as source:
                    _add(tar, f"packs/{task_id}.pack", source, size)
                copied.append(task_id)
        _add_bytes(tar, home.ledger.name, encode_ledger(forgets))
    unlearned = any(learned.counts(record.nodes) for record in forgets[forgets_before:])
    if unlearned or any(task_id in archive.tombstones for task_id in copied):
        raise _ForgottenMeanwhile
    return len(copied), findings


def _add_bytes(tar: tarfile.TarFile, name: str, content: bytes) -> None:
    _add(tar, name, io.BytesIO(content), len(content))


def _add(tar: tarfile.TarFile, name: str, source: IO[bytes], size: int) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, ids.now() // 1000
    tar.addfile(member, source)
