"""Finds what a worker changed in its copy, by comparing the files with their start."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.runner.copies.folder import CopyFolder, git_mode
from persona_tasks.runner.copies.ignoring import Ignored, is_cache
from persona_tasks.runner.patches.stored import Version
from persona_tasks.system.walking import Entry, walk

MOST_CHANGED_BYTES = 256 * MIB


class Comparison:
    """Read `new_versions` to its end first. That fills the two lists."""

    def __init__(self, copy: CopyFolder, start: IO[bytes], temp: Path) -> None:
        self.replaced: list[str] = []  # the paths whose earlier version is changed or gone
        self.left_out: list[str] = []  # what has changed but is ignored, caches apart
        self._copy, self._start = copy, start
        self._manifest = manifest = copy.manifest()
        self._started, self._may_be_torn = copy.started(), manifest.may_be_torn
        self._tracked = {path for path, each in self._started.items() if each.offset is not None}
        self._kept = _with_folders({*self._tracked, *manifest.forced})  # even if now ignored
        self._absent = {*manifest.hidden, *manifest.layered, *manifest.shared}
        self._ignored = Ignored(copy.tree, temp, is_confined=manifest.is_confined)
        self._changed_bytes = 0

    def new_versions(self) -> Iterator[tuple[str, Version]]:
        seen = set()
        for entry in walk(self._copy.tree, self._is_compared):
            if entry.is_file or entry.is_link:
                seen.add(entry.path)
                if not self._is_same(entry.path, entry):
                    self.replaced += [entry.path] if entry.path in self._tracked else []
                    yield entry.path, self._version(entry)
        self.replaced += sorted(self._tracked - seen)
        for number, folder in enumerate(self._manifest.layered):
            if (upper := self._copy.layer(number) / "upper").is_dir():
                yield from self._added_to_git(folder, upper)

    def old_versions(self) -> Iterator[tuple[str, Version]]:
        for path in self.replaced:
            before = self._started[path]
            self._count(before.size)
            self._start.seek(before.offset or 0)
            yield path, Version(before.mode, self._start.read(before.size))

    def _is_compared(self, entry: Entry) -> bool:
        path = entry.path
        if entry.name.lower() == ".git" or path in self._absent:
            return False
        if path in self._ignored and path not in self._kept:
            self.left_out += [path] if self._holds_change(entry) else []
            return False
        _unlock(entry)
        if entry.is_folder:
            self._ignored.enter(path)
        return True

    def _holds_change(self, entry: Entry) -> bool:
        """For what is ignored."""
        whole = self._copy.tree / entry.path
        if any(
            is_cache(self._copy.tree / each)
            for each in (Path(entry.path), *Path(entry.path).parents)
        ):
            return False
        if not entry.is_folder:
            return not self._is_same(entry.path, entry)
        inner = (each for each in walk(whole, _is_work) if not each.is_folder)
        return not all(self._is_same(f"{entry.path}/{each.path}", each) for each in inner)

    def _added_to_git(self, folder: str, upper: Path) -> Iterator[tuple[str, Version]]:
        """Of what a worker wrote to a layer, only that belongs in the patch."""
        if not os.listdir(upper) or ".git" in Path(folder).parts:
            return
        tracked, has_more = self._ignored.tracked_in(folder), False
        for entry in walk(upper, _is_work):
            if f"{folder}/{entry.path}" in tracked and (entry.is_file or entry.is_link):
                yield f"{folder}/{entry.path}", self._version(entry)
            else:
                has_more |= not entry.is_folder
        if has_more and not is_cache(Path(self._manifest.layered[folder])):
            self.left_out.append(folder)

    def _is_same(self, path: str, entry: Entry) -> bool:
        before, found = self._started.get(path), entry.found
        if before is None or git_mode(found.st_mode) != before.mode:
            return False
        # A power cut can empty a file that the worker never touched.
        if (before.offset is None or self._may_be_torn) and found.st_mtime_ns == before.modified_ns:
            return True
        if before.offset is None:
            return entry.is_link
        if found.st_size != before.size:
            return False
        self._start.seek(before.offset)
        return all(piece == self._start.read(len(piece)) for piece in entry.pieces())

    def _version(self, entry: Entry) -> Version:
        self._count(entry.found.st_size)
        return Version(git_mode(entry.found.st_mode), b"".join(entry.pieces()))

    def _count(self, size: int) -> None:
        self._changed_bytes += size
        if self._changed_bytes > MOST_CHANGED_BYTES:
            raise TaskError(
                Code.DOCUMENT_CAPACITY,
                f"The changed files hold over {MOST_CHANGED_BYTES // MIB} MiB.",
            )


def _with_folders(paths: set[str]) -> set[str]:
    folders = set(map(os.path.dirname, paths))
    return paths | folders | {str(outer) for each in folders for outer in Path(each).parents}


def _is_work(entry: Entry) -> bool:
    _unlock(entry)
    return entry.name not in ("__pycache__", ".git")


def _unlock(entry: Entry) -> None:
    """A worker may have taken its user's rights away."""
    needed = stat.S_IRWXU if entry.is_folder else stat.S_IRUSR
    if (entry.is_file or entry.is_folder) and entry.found.st_mode & needed != needed:
        os.chmod(entry.name, entry.found.st_mode | needed, dir_fd=entry.folder_fd)
