"""An agent's own conversation, kept in its private home so that a follow-up can copy it."""

import logging
import os
import shutil
import stat
from pathlib import Path

import msgspec

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.folder import RunFolder, Session, content
from persona_tasks.system.disk import remove_tree

log = logging.getLogger(__name__)


def cannot_resume(reason: str) -> TaskError:
    return TaskError(
        Code.RESUME_UNAVAILABLE,
        f"{reason} Leave out afterTaskId, and put what the worker needs to know in the prompt.",
    )


def resumable_session(folder: RunFolder) -> Session:
    try:
        session = msgspec.json.decode(content(folder.session), type=Session)
    except (msgspec.DecodeError, UnicodeError):
        raise cannot_resume(
            "That task's session is not kept: its worker opened none, or it is older than "
            "resume_days, or it came from a backup."
        ) from None
    if folder.home.is_symlink():  # a copy would take whatever that leads to
        raise cannot_resume("That task's worker replaced its home folder.")
    if not session.can_resume:
        raise cannot_resume("That task's agent cannot resume a session.")
    return session


def copy_session(earlier: RunFolder, folder: RunFolder) -> Session:
    session = resumable_session(earlier)
    remove_tree(folder.home)  # a crash may have left half a copy

    def links_to_caches(parent: str, names: list[str]) -> list[str]:
        links = (path for path in (Path(parent, name) for name in names) if path.is_symlink())
        return [link.name for link in links if link.readlink().is_relative_to(earlier.cache)]

    try:
        shutil.copytree(
            earlier.home,
            folder.home,
            symlinks=True,
            ignore=links_to_caches,
            copy_function=_copy_file,
        )
    except (OSError, RecursionError):
        log.exception("cannot copy the session of %s", earlier.path.name)
        raise cannot_resume("That task's session could not be copied. Is the disk full?") from None
    return session


def _copy_file(source: str, target: str) -> None:
    if stat.S_ISREG(os.lstat(source).st_mode):  # not the sockets and pipes of a past run
        shutil.copy2(source, target)
