"""Fixes a folder by its digest, and gives each run a copy that is checked against it."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.features.learning.contract.trials import Folder
from persona_tasks.system.paths import real
from persona_tasks.system.text import as_utf8
from persona_tasks.system.walking import copy_tree

_MAX_ENTRIES, _MAX_BYTES = 10_000, 256 * MIB


def fix(path: Path) -> Folder:
    """Raises ValueError with the cause, if it cannot be copied."""
    if as_utf8(str(path)) != str(path):
        raise ValueError(f"{path} is not a UTF-8 path")
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder")
    try:
        return Folder(str(path), _digest(path))
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror})") from None


def copy(folder: Folder, target: Path) -> None:
    """`target` must not exist."""
    try:
        list(_entries(Path(folder.path)))  # it may have grown past the limits, or gained a pipe
        target.parent.mkdir(parents=True, exist_ok=True)
        copy_tree(Path(folder.path), target)
        for path, mode in _entries(Path(folder.path)):
            if not stat.S_ISLNK(mode):  # the digest covers modes that a copy does not keep
                (target / path.relative_to(folder.path)).chmod(mode)
        is_same = _digest(target) == folder.digest
    except (OSError, ValueError):
        is_same = False
    if not is_same:
        raise TaskError(Code.SOURCE_CHANGED, "A folder of the trial has changed since it began.")


def _digest(root: Path) -> str:
    whole = hashlib.sha256()
    for path, mode in sorted(_entries(root)):
        content = b""
        if stat.S_ISLNK(mode):
            content = os.fsencode(path.readlink())
        elif stat.S_ISREG(mode):
            with path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").digest()
        whole.update(ids.digest(os.fsencode(path.relative_to(root)), mode, content).encode())
    return whole.hexdigest()


def _entries(root: Path) -> Iterator[tuple[Path, int]]:
    size = 0
    for count, path in enumerate(root.rglob("*"), 1):
        found = path.lstat()
        size += found.st_size
        if count > _MAX_ENTRIES or size > _MAX_BYTES:
            raise ValueError(f"{root} has over {_MAX_ENTRIES:,} files or 256 MiB")
        if stat.S_ISLNK(found.st_mode):
            if _leaves(root, path, path.readlink()):
                raise ValueError(f"{path} is a link that a copy could not keep to itself")
        elif not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
            raise ValueError(f"{path} is neither a file nor a folder")
        elif path.name == ".git" and stat.S_ISREG(found.st_mode):  # of a worktree or a submodule
            repository = os.fsdecode(path.read_bytes()).removeprefix("gitdir:").strip()
            if _leaves(root, path, Path(repository)):
                raise ValueError(f"{path} leads to a repository that a run could change. Clone it")
        yield path, found.st_mode


def _leaves(root: Path, link: Path, target: Path) -> bool:
    """Through such a link, the runs would share a file, and could change the original."""
    climbs = os.path.normpath(link.parent.relative_to(root) / target).split(os.sep)[0] == ".."
    return target.is_absolute() or climbs or not real(link.parent / target).is_relative_to(root)
