"""Writes merged files into a folder: all of them or none, also through a crash.

The new files are first written to a staging folder in the workspace. The old ones are then
renamed into it, and the new ones out of it. A journal names all this beforehand, so it can be
undone without any free space, until the journal says that it is done.
"""

import contextlib
import hashlib
import json
import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from persona_tasks.contract.errors import Code
from persona_tasks.runner.copies.folder import LINK, PROGRAM
from persona_tasks.runner.patches.changes import refusal
from persona_tasks.runner.patches.merging import CONFLICT, NOT_THERE, Edit, entry_in, version_of
from persona_tasks.runner.patches.stored import Version
from persona_tasks.system.disk import (
    remove_tree,
    replacing,
    sync_file,
    sync_folder,
    write_at,
)
from persona_tasks.system.walking import opened_folder, walk


class _Journal(Struct, frozen=True):
    task_id: str
    workspace: str
    staging: str
    digests: dict[str, str | None]  # of each path's new version; its place numbers its files
    new_folders: list[str]
    is_done: bool = False


def write(
    edits: Sequence[Edit], workspace: Path, task_id: str, file: Path, on_done: Callable[[str], None]
) -> None:
    """`file` is for the journal. `on_done` hears of the task once its changes are there to stay."""
    needed = {each for edit in edits if edit.after for each in Path(edit.path).parents[:-1]}
    journal = _Journal(
        task_id,
        str(workspace),
        f".persona-tasks-{secrets.token_hex(8)}",
        {edit.path: edit.after and _digest(edit.after) for edit in edits},
        sorted(str(each) for each in needed if not _is_folder(workspace / each)),
    )
    _keep(journal, file)
    try:
        if edits:
            _exchange(edits, journal)
        _keep(structs.replace(journal, is_done=True), file)
    finally:
        settle(file, on_done)


def settle(file: Path, on_done: Callable[[str], None]) -> None:
    """Finish or undo what a journal tells of, if there is one."""
    if not file.exists():
        return
    journal = msgspec.convert(json.loads(file.read_bytes()), _Journal)
    workspace = Path(journal.workspace)
    if journal.is_done:
        on_done(journal.task_id)
    if _is_folder(staging := workspace / journal.staging):
        if journal.is_done:
            deleted = [path for path, digest in journal.digests.items() if digest is None]
            _prune(workspace, [each for path in deleted for each in Path(path).parents[:-1]])
        else:
            _undo(journal)
        remove_tree(staging)
        sync_folder(workspace)
    file.unlink()
    sync_folder(file.parent)


def _exchange(edits: Sequence[Edit], journal: _Journal) -> None:
    workspace = Path(journal.workspace)
    (workspace / journal.staging).mkdir(0o700)
    with opened_folder(workspace / journal.staging) as staging:
        for number, edit in enumerate(edits):
            if edit.after:
                _stage(edit.after, edit.permissions, f"{number}.new", staging)
        os.fsync(staging)
        sync_folder(workspace)
        for number, edit in enumerate(edits):
            if edit.before:
                with opened_folder((path := workspace / edit.path).parent) as fd:
                    os.rename(path.name, f"{number}.old", src_dir_fd=fd, dst_dir_fd=staging)
                if version_of(entry_in(staging, f"{number}.old")) != edit.before:  # saved just now
                    raise refusal(CONFLICT, [edit.path], Code.APPLY_CONFLICT)
        for number, edit in enumerate(edits):
            if edit.after and not _put(f"{number}.new", staging, workspace, edit.path):
                raise refusal(CONFLICT, [edit.path], Code.APPLY_CONFLICT)
    _sync(journal)


def _undo(journal: _Journal) -> None:
    """A file that the user has changed since stays, and its old version goes beside the others."""
    workspace = Path(journal.workspace)
    with opened_folder(workspace / journal.staging) as staging:
        for number, (name, digest) in enumerate(journal.digests.items()):
            path = workspace / name
            with contextlib.suppress(*NOT_THERE), opened_folder(path.parent) as fd:
                found = version_of(entry_in(fd, path.name))
                if found and _digest(found) == digest and not entry_in(staging, f"{number}.new"):
                    os.rename(path.name, f"{number}.new", src_dir_fd=fd, dst_dir_fd=staging)
        _prune(workspace, list(map(Path, journal.new_folders)))
        for number, name in enumerate(journal.digests):
            old = f"{number}.old"
            if entry_in(staging, old) and not _put(old, staging, workspace, name):
                _put(old, staging, workspace, f"before-apply-{journal.staging[-6:]}-{number}")
    _sync(journal)


def _stage(version: Version, permissions: int | None, name: str, staging: int) -> None:
    if version.mode == LINK:
        os.symlink(version.content, name, dir_fd=staging)
        return
    is_program = version.mode == PROGRAM
    fresh = 0o600 if permissions else 0o777 if is_program else 0o666  # less the umask
    fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, fresh, dir_fd=staging)
    try:
        write_at(fd, version.content, 0)
        if permissions and is_program != bool(permissions & 0o100):
            may_run = (permissions & 0o444) >> 2 if is_program else 0
            permissions = permissions & ~0o111 | may_run
        if permissions:
            os.fchmod(fd, permissions)
        sync_file(fd)
    finally:
        os.close(fd)


def _put(name: str, staging: int, workspace: Path, relative: str) -> bool:
    """Move a staged file to its path. False if something else is there."""
    path = workspace / relative
    for outer in reversed(Path(relative).parents[:-1]):
        with opened_folder((workspace / outer).parent) as fd:
            if (found := entry_in(fd, outer.name)) is None:
                os.mkdir(outer.name, dir_fd=fd)
            elif not found.is_folder:
                return False
    if _is_folder(path):
        _prune(workspace, [Path(relative), *(Path(relative, each.path) for each in walk(path))])
    with opened_folder(path.parent) as fd:
        if entry_in(fd, path.name):
            return False
        os.rename(name, path.name, src_dir_fd=staging, dst_dir_fd=fd)
    return True


def _prune(workspace: Path, folders: list[Path]) -> None:
    """Remove those that are empty, the innermost first."""
    for folder in sorted(set(folders), reverse=True):
        with contextlib.suppress(OSError), opened_folder((workspace / folder).parent) as fd:
            os.rmdir(folder.name, dir_fd=fd)


def _sync(journal: _Journal) -> None:
    folders = {each for path in journal.digests for each in Path(path).parents}
    for folder in (*folders, Path(journal.staging)):
        with contextlib.suppress(*NOT_THERE):
            sync_folder(Path(journal.workspace, folder))


def _keep(journal: _Journal, file: Path) -> None:
    with replacing(file) as fd:
        write_at(fd, json.dumps(msgspec.to_builtins(journal)).encode(), 0)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _digest(version: Version) -> str:
    return f"{version.mode:o} {hashlib.sha256(version.content).hexdigest()}"
