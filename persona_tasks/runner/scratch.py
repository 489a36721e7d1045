"""Scratch folders, and how the files of a task that works in another's are erased.

A follow-up must work at the first task's path, which its agent's session names. So a note of
its visit, and a copy of that folder from before it began, are kept beside the scratch folders.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.runner import trees
from persona_tasks.system.disk import (
    TEMPORARY_SUFFIX,
    remove_tree,
    replacing,
    sync_folder,
    write_at,
)

_NOTE, _BEFORE = ".visit", ".before"
# No copy may be taken of files that are just being erased.
_turn = threading.Lock()


class _Copied(Struct, frozen=True, tag="copied", rename="camel"):
    owner_id: str  # the task whose folder it is
    number: int  # orders that folder's copies
    at_work: list[str]  # earlier visitors that had not ended when the copy was taken


class _Timed(Struct, frozen=True, tag="timed", rename="camel"):
    owner_id: str
    started_at: int
    ended_at: int | None


_decode: Callable[[bytes], _Copied | _Timed] = msgspec.json.Decoder(_Copied | _Timed).decode


def task_ids(home: Home) -> set[str]:
    """The tasks that have anything among the scratch folders."""
    stems = (name.partition(".")[0] for name in os.listdir(home.scratch))
    return set(filter(ids.is_task_id, stems))


def keep_copy(home: Home, task_id: str, workspace: Path, is_at_work: Callable[[str], bool]) -> None:
    """Before a follow-up starts: copy its workspace, if that is a task's scratch folder."""
    if workspace.parent != home.scratch:
        return
    with _turn:
        _remove(home, task_id)  # a crash may have left half a copy
        earlier = _copies(home, workspace.name)
        latest = _before(home, list(earlier)[-1]) if earlier else None
        number = 1 + max((each.number for each in earlier.values()), default=0)
        request = _Copied(workspace.name, number, list(filter(is_at_work, earlier)))
        try:
            trees.copy(workspace, _before(home, task_id), latest)
            _write(home, task_id, request)
        except (OSError, RecursionError) as error:
            _remove(home, task_id)
            cause = error.strerror if isinstance(error, OSError) else "it is nested too deeply"
            raise TaskError(
                Code.RESUME_UNAVAILABLE,
                f"That task's scratch folder cannot be copied ({cause}). Start a new task instead.",
            ) from error


def note_times(
    home: Home, task_id: str, workspace: Path, started_at: int, ended_at: int | None
) -> None:
    """For a visitor with no copy, such as a trial's check: let `erase` go by the files' times."""
    with _turn:
        is_shared = workspace.parent == home.scratch and workspace.exists()
        if is_shared and not _note(home, task_id).exists():
            _write(home, task_id, _Timed(workspace.name, started_at, ended_at))


def erase(home: Home, task_id: str) -> None:
    """Remove a task's scratch folder, or its changes to another's. Its runner must have ended."""
    with _turn:
        request = _read(home, task_id)
        if isinstance(request, _Copied):
            _undo(home, task_id, request)
        elif isinstance(request, _Timed):
            copies = (_before(home, each) for each in _copies(home, request.owner_id))
            for folder in (home.scratch / request.owner_id, *copies):
                trees.remove_written(folder, request.started_at, request.ended_at)
        _remove(home, task_id)


def remove_unused(home: Home, is_gone: Callable[[str], bool]) -> None:
    """Remove each scratch folder, and its copies, once all the tasks that worked in it are gone."""
    with _turn:
        users: dict[str, list[str]] = defaultdict(list)
        for task_id in task_ids(home):
            visit = _read(home, task_id)
            users[visit.owner_id if visit else task_id].append(task_id)
        for owner_id, family in users.items():
            if all(map(is_gone, {owner_id, *family})):
                for task_id in family:
                    _remove(home, task_id)


def _undo(home: Home, task_id: str, request: _Copied) -> None:
    """Take the task's changes, and no other's, out of the folder and its later copies."""
    copies = _copies(home, request.owner_id).items()
    later = {_before(home, each): note for each, note in copies if note.number > request.number}
    shared, before = home.scratch / request.owner_id, _before(home, task_id)
    states = [*later, *filter(os.path.lexists, [shared])]
    # The first state from after its end shows all that it changed. That one goes last, so that
    # a repeat after a crash still finds what is left to do.
    ended = sum(task_id in note.at_work for note in later.values())
    for state in states[ended + 1 :]:
        trees.undo(before, states[ended], state)
    for state in states[: ended + 1]:
        trees.undo(before, state, state)


def _copies(home: Home, owner_id: str) -> dict[str, _Copied]:
    """The visits to one folder that have a copy of it, by task, the oldest first."""
    visits = {note.stem: _read(home, note.stem) for note in home.scratch.glob(f"*{_NOTE}")}
    found = [
        (name, request)
        for name, request in visits.items()
        if isinstance(request, _Copied) and request.owner_id == owner_id
    ]
    return dict(sorted(found, key=lambda pair: pair[1].number))


def _note(home: Home, task_id: str) -> Path:
    return home.scratch / f"{task_id}{_NOTE}"


def _before(home: Home, task_id: str) -> Path:
    return home.scratch / f"{task_id}{_BEFORE}"


def _read(home: Home, task_id: str) -> _Copied | _Timed | None:
    note = _note(home, task_id)
    return _decode(note.read_bytes()) if note.exists() else None


def _write(home: Home, task_id: str, request: _Copied | _Timed) -> None:
    with replacing(_note(home, task_id)) as fd:
        write_at(fd, msgspec.json.encode(request), 0)


def _remove(home: Home, task_id: str) -> None:
    note = _note(home, task_id)
    if note.exists():  # first, so that no crash leaves a note with half a copy
        note.unlink()
        sync_folder(home.scratch)
    for path in (Path(f"{note}{TEMPORARY_SUFFIX}"), _before(home, task_id), home.scratch / task_id):
        remove_tree(path)
    sync_folder(home.scratch)
