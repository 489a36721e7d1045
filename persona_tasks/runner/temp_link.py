"""A short name in /tmp for a run's temp folder, so that a worker can put Unix sockets there."""

import contextlib
import os
from pathlib import Path

import anyio

from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError
from persona_tasks.home import short_folder
from persona_tasks.runner.folder import RunFolder
from persona_tasks.system import disk

_CHECK_SECONDS = 0.2


def name(folder: RunFolder) -> str:
    """It stays the same when the home is renamed, and differs in a copy of the home."""
    return ids.digest(folder.path.name, folder.path.stat().st_ino)[:16]


def variables(folder: RunFolder) -> dict[str, str]:
    """Programs that find TMPDIR unusable try the other two before they fall back to /tmp."""
    return {"TMPDIR": _renew(folder), "TMP": str(folder.temp), "TEMP": str(folder.temp)}


async def keep(folder: RunFolder) -> None:
    """Make the link again whenever a cleaner has removed it or the home has moved."""
    while True:
        await anyio.sleep(_CHECK_SECONDS)
        _renew(folder)


def remove(folder: RunFolder) -> None:
    """Remove the link, or the folder that a worker made in its place."""
    with contextlib.suppress(FileNotFoundError, TaskError):  # then no link was made
        disk.remove_tree(_link(folder))


def _renew(folder: RunFolder) -> str:
    target = os.path.abspath(folder.temp)
    try:
        link = _link(folder)
        if link.is_symlink() and os.readlink(link) != target:
            link.unlink()
        if not os.path.lexists(link):
            link.symlink_to(target)
    except (OSError, TaskError):
        return target  # the long name serves for all but sockets
    return str(link)


def _link(folder: RunFolder) -> Path:
    return short_folder() / name(folder)
