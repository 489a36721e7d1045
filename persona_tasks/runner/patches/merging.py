"""Merges a patch's changes three ways with a folder's files as they are now. It writes nothing."""

import contextlib
import functools
import os
from pathlib import Path
from typing import NamedTuple

from persona_tasks.contract.errors import Code
from persona_tasks.runner.copies.folder import LINK, git_mode
from persona_tasks.runner.patches.changes import Changes, refusal
from persona_tasks.runner.patches.stored import Version
from persona_tasks.system.git import BareRepository
from persona_tasks.system.walking import Entry, opened_folder, walk

NOT_THERE = (FileNotFoundError, NotADirectoryError)
CONFLICT = "These files have changed since the copy was taken, and the patch conflicts with that"


class Edit(NamedTuple):
    path: str
    before: Version | None
    after: Version | None
    permissions: int | None  # those of the user's file, which its successor keeps


class _ConflictError(Exception):
    pass


def merge(changes: Changes, applied: Changes, workspace: Path, temp: Path) -> list[Edit]:
    """`applied` is an earlier task's part of these changes, which the folder was given before."""
    live, repository = _Live(workspace), BareRepository(temp)
    # What only `applied` names, this task has undone, unless it was there before its copy.
    undone = {*applied.old, *applied.new}.difference(changes.already_there)
    paths = sorted({*changes.old, *changes.new, *undone})
    now = {path: live.version(path) for path in paths}
    # A file's edits follow it to its new name.
    sources = {
        new: old
        for new, old in changes.renames.items()
        if now[new] is None and new not in applied and old not in applied
    }
    results, conflicts = dict.fromkeys(sources.values(), None) | dict[str, Version | None](), []
    for path in sorted(set(paths) - results.keys()):
        source = sources.get(path, path)
        base = (changes if path in changes else applied).old.get(source)
        theirs = changes.new.get(path) if path in changes else base
        if path in applied and not _lacks(now[path], applied, path, repository):
            base = applied.new.get(path)
        try:
            results[path] = _merged(base, now[source], theirs, repository)
        except _ConflictError:
            conflicts.append(source)
    edits = [
        Edit(path, now[path], result, live.permissions(sources.get(path, path)))
        for path, result in sorted(results.items())
        if result != now[path]
    ]
    deleted = {edit.path for edit in edits if edit.after is None}
    conflicts += [e.path for e in edits if e.after and live.is_blocked(e.path, deleted)]
    if conflicts:
        raise refusal(CONFLICT, conflicts, Code.APPLY_CONFLICT)
    return edits


def version_of(entry: Entry | None) -> Version | None:
    if entry and (entry.is_file or entry.is_link):
        return Version(git_mode(entry.found.st_mode), b"".join(entry.pieces()))
    return None


def entry_in(folder_fd: int, name: str) -> Entry | None:
    try:
        return Entry(name, name, folder_fd, os.stat(name, dir_fd=folder_fd, follow_symlinks=False))
    except FileNotFoundError:
        return None


def _lacks(now: Version | None, applied: Changes, path: str, git: BareRepository) -> bool:
    """Whether the user has undone any of those changes, as opposed to editing on from them."""
    try:
        return _merged(applied.old.get(path), now, applied.new.get(path), git) != now
    except _ConflictError:
        return False


def _merged(
    base: Version | None, ours: Version | None, theirs: Version | None, git: BareRepository
) -> Version | None:
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if not (base and ours and theirs) or LINK in (base.mode, ours.mode, theirs.mode):
        raise _ConflictError
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if ours.content in (base.content, theirs.content):
        return Version(mode, theirs.content)
    if theirs.content == base.content:
        return Version(mode, ours.content)
    for name, version in (("ours", ours), ("base", base), ("theirs", theirs)):
        (git.path / name).write_bytes(version.content)
    done = git.run("merge-file", "--stdout", "ours", "base", "theirs", may_fail=True)
    if done.returncode:  # for a binary file too
        raise _ConflictError
    return Version(mode, done.stdout)


class _Live:
    """The user's files. What lies behind a link is not there."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._names = functools.cache(lambda folder: set(os.listdir(folder)))

    def version(self, path: str) -> Version | None:
        whole = self._workspace / path
        with contextlib.suppress(*NOT_THERE), opened_folder(whole.parent) as fd:
            if whole.name in self._names(whole.parent):  # where case is ignored, too
                return version_of(entry_in(fd, whole.name))
        return None

    def permissions(self, path: str) -> int | None:
        whole = self._workspace / path
        return whole.stat().st_mode & 0o777 if whole.is_file() and not whole.is_symlink() else None

    def is_blocked(self, path: str, deleted: set[str]) -> bool:
        """Whether a file or a link stands where a folder is needed, or the other way round."""
        for outer in reversed(Path(path).parents[:-1]):
            whole = self._workspace / outer
            if whole.is_symlink() or not whole.is_dir():
                return os.path.lexists(whole) and str(outer) not in deleted
        whole = self._workspace / path
        if whole.is_symlink() or not whole.is_dir():
            return False
        return any(not (e.is_folder or f"{path}/{e.path}" in deleted) for e in walk(whole))
