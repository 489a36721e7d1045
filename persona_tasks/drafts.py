"""Temporary files outside the home, which do not outlast a process that is killed.

Before a draft exists, a synced note says where it will be. Its writer holds a lock on the note,
so an unlocked note names a leftover, and the next process to look removes it.
"""

import contextlib
import fcntl
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError
from persona_tasks.home import Home, short_folder
from persona_tasks.system.disk import remove_tree, sync_file, sync_folder, write_at

log = logging.getLogger(__name__)

_PREFIX, _SUFFIX = "persona-tasks", ".partial"


@contextlib.contextmanager
def drafting(folder: Path, home: Home | None = None) -> Iterator[Path]:
    """Yield an unused path in `folder`. The file or tree that is left there is removed.

    The note is kept in `home`. A command that must not touch a home gives none.
    """
    draft = folder.absolute() / f"{ids.mint(_PREFIX)}{_SUFFIX}"
    with contextlib.ExitStack() as stack:
        try:
            remove_leftovers(home)
            stack.enter_context(_noted(draft, _notes(home)))
        except (OSError, TaskError) as error:  # a home on a full disk still needs its backup
            log.warning("If this is killed, %s will stay (%s).", draft, error)
        try:
            yield draft
        finally:
            _remove(draft)


def remove_leftovers(home: Home | None) -> None:
    for note in _notes(home).glob(f"{_PREFIX}-*{_SUFFIX}"):
        try:
            with note.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if folder := os.fsdecode(file.read()):
                    if not os.path.isdir(folder):  # its disk may be mounted again
                        continue
                    _remove(Path(folder, note.name))
                note.unlink()
        except (BlockingIOError, FileNotFoundError):
            continue  # its writer is at work, or has just finished
        except OSError:
            log.exception("cannot remove the leftover %s", note.name)


def _notes(home: Home | None) -> Path:
    return (home.path if home else short_folder()) / "drafts"


@contextlib.contextmanager
def _noted(draft: Path, notes: Path) -> Iterator[None]:
    notes.mkdir(mode=0o700, exist_ok=True)
    note = notes / draft.name
    fd = _create_locked(note)
    try:
        write_at(fd, os.fsencode(draft.parent), 0)
        sync_file(fd)
        sync_folder(notes)
        sync_folder(notes.parent)
        yield
    finally:
        if not os.path.lexists(draft):
            note.unlink(missing_ok=True)
        os.close(fd)


def _create_locked(note: Path) -> int:
    while True:
        fd = os.open(note, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(fd, fcntl.LOCK_EX)
        if note.exists():  # until it was locked, another process could take it for a leftover
            return fd
        os.close(fd)


def _remove(draft: Path) -> None:
    if os.path.lexists(draft):
        remove_tree(draft)
        sync_folder(draft.parent)
