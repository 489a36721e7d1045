"""Opens a file of a task's workspace, and nothing else."""

import contextlib
import os
import stat
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.runner.copies.folder import CopyFolder
from persona_tasks.runner.sandbox.bounds import hides
from persona_tasks.runner.worker import Worker

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_ADVICE = "Name a file inside the task's workspace."


def open_for_snapshot(
    workspace: Path, path: str, home: Home, worker: Worker | None, copy: CopyFolder | None = None
) -> tuple[int, str]:
    """As `open_in_workspace`, but from the task's copy, and nothing hidden from its worker."""
    folder = workspace
    if copy:
        if not copy.is_whole:
            raise TaskError(Code.ARTIFACT_PATH, "That task's copy is not kept. Read its patch.")
        manifest = copy.manifest()
        folder = copy.files / manifest.prefix
        path = path.removeprefix(f"{manifest.workspace}/").removeprefix(f"{workspace}/")
    fd, relative = open_in_workspace(folder, path, home)
    if worker and worker.reach and hides(worker.reach, workspace / relative, within=workspace):
        os.close(fd)
        raise _refusal("is hidden from the task's worker")
    return fd, relative


def open_in_workspace(
    workspace: Path, path: str, home: Home, *, advice: str = _ADVICE
) -> tuple[int, str]:
    """A descriptor of the regular file at `path`, and its path relative to the workspace."""
    target = Path(os.path.realpath(workspace / path))
    if not target.is_relative_to(workspace):
        raise _refusal("leads out of the task's workspace", advice)
    if target.is_relative_to(home.path) and not workspace.is_relative_to(home.path):
        raise _refusal("is one of the archive's own files", advice)
    relative = target.relative_to(workspace)
    try:
        fd = _open_without_links(workspace, relative)
    except OSError as error:
        raise _refusal(f"cannot be opened ({error.strerror})", advice) from None
    found = os.fstat(fd)
    if not stat.S_ISREG(found.st_mode):
        problem = "is not a regular file"
    elif found.st_nlink > 1 and _is_archive_file(found, home):
        problem = "is one of the archive's own files"
    else:
        return fd, os.fsencode(relative).decode(errors="replace")
    os.close(fd)
    raise _refusal(problem, advice)


def _open_without_links(workspace: Path, relative: Path) -> int:
    """Walk down step by step: a running worker could swap a folder for a link after the check."""
    fd = os.open(workspace, _FLAGS)
    for part in relative.parts:
        try:
            inner = os.open(part, _FLAGS, dir_fd=fd)
        finally:
            os.close(fd)
        fd = inner
    return fd


def _is_archive_file(found: os.stat_result, home: Home) -> bool:
    for path in (*home.path.iterdir(), *home.packs.iterdir(), *home.runs.glob("*/*")):
        with contextlib.suppress(OSError):
            if os.path.samestat(found, path.lstat()):
                return True
    return False


def _refusal(problem: str, advice: str = _ADVICE) -> TaskError:
    return TaskError(Code.ARTIFACT_PATH, f"That path {problem}. {advice}")
