"""Takes a copy of a project as it is now, or of another copy."""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import psutil
from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import GIB, MIB
from persona_tasks.runner.copies import git_folders, relocating
from persona_tasks.runner.copies.folder import CopyFolder, Manifest, Source, Started, git_mode
from persona_tasks.runner.copies.ignoring import Ignored, is_cache
from persona_tasks.system.disk import remove_tree, write_new
from persona_tasks.system.text import as_utf8
from persona_tasks.system.walking import Entry, copy_entry, copy_layer, copy_tree, walk

MOST_FILES, MOST_BYTES = 500_000, 8 * GIB

# An ignored folder below these sizes is copied, so that a worker can delete it as usual.
_SMALL_FILES, _SMALL_BYTES = 200, 8 * MIB
_LARGE_FILE_BYTES = 64 * MIB  # an ignored one is shown read-only
_MOST_LAYERS = 48


def take(
    source: Source, copy: CopyFolder, place: Path, go_on: Callable[[], object] = lambda: None
) -> Manifest:
    """Fill `copy`, all but its manifest. `place` is for a moved one, and `go_on` may raise."""
    with _explained():
        _clear(copy)
        with copy.start.open("wb", MIB) as start:
            return _Taking(source, copy, place, start, go_on).run()


def clone(earlier: CopyFolder, copy: CopyFolder, *, with_start: bool) -> Manifest:
    """Fill `copy` with what another holds now, all but its manifest."""
    with _explained():
        _clear(copy)
        manifest = earlier.manifest()
        copy_tree(earlier.files, copy.tree)
        for number in range(len(manifest.layered)):
            if (upper := earlier.layer(number) / "upper").exists():
                copy_layer(upper, copy.layer(number) / "upper")
        if with_start:  # it never changes
            copy.start.hardlink_to(earlier.start)
            copy.index.hardlink_to(earlier.index)
    return structs.replace(manifest, boot_time=psutil.boot_time())


def _clear(copy: CopyFolder) -> None:
    copy.remove()
    copy.path.mkdir(0o700)
    copy.tree.mkdir(0o700)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = as_utf8(os.path.basename(os.fsdecode(error.filename or "")))[:100]
        cause = f"{name}: {error.strerror}" if name else error.strerror
        raise TaskError(Code.WORKSPACE, f"The workspace cannot be copied ({cause}).") from None


class _Taking:
    def __init__(
        self,
        source: Source,
        copy: CopyFolder,
        place: Path,
        start: BinaryIO,
        go_on: Callable[[], object],
    ) -> None:
        self._source, self._copy, self._start, self._go_on = source, copy, start, go_on
        self._top, self._ignored = self._choose_top()
        self._place = self._top if source.is_mounted else place
        within = (each for each in map(Path, source.hidden) if self._top in each.parents)
        self._hidden = {str(each.relative_to(self._top)) for each in within}
        self._layered: dict[str, str] = {}
        self._shared: dict[str, str] = {}
        self._started: dict[str, Started] = {}
        self._start_bytes = self._total_bytes = 0
        self._venvs: list[Path] = []

    def run(self) -> Manifest:
        taken_ns = time.time_ns()
        for entry in walk(self._top, self._is_copied):
            self._add(entry)
        for venv in self._venvs:
            relocating.relocate_venv(venv, str(self._top), str(self._place))
        write_new(self._copy.index, [json.dumps(self._started).encode()])
        remove_tree(self._copy.path / "git")
        return Manifest(
            str(self._top),
            os.path.relpath(self._source.workspace, self._top),
            str(self._place),
            self._source.is_confined,
            sorted(self._hidden),
            self._layered,
            self._shared,
            taken_ns=taken_ns,
            boot_time=psutil.boot_time(),
        )

    def _choose_top(self) -> tuple[Path, Ignored]:
        """A workspace that its repository ignores is a project of its own."""
        workspace, temp = Path(self._source.workspace), self._copy.path / "git"
        for top in (Path(self._source.top), workspace):
            ignored = Ignored(top, temp, is_confined=self._source.is_confined)
            if not ignored.holds(os.path.relpath(workspace, top)):
                break
        return top, ignored

    def _is_copied(self, entry: Entry) -> bool:
        """Whether it is copied as it is. Anything else is dealt with here."""
        path = entry.path
        if entry.name == ".git":
            self._add_git_folder(path)
            return False
        if path in self._hidden:
            if entry.is_folder:
                (self._copy.tree / path).mkdir()
            return False
        if path in self._ignored and not self._is_worth_copying(entry):
            return False
        if entry.is_folder:
            self._go_on()
            self._ignored.enter(path)
        return True

    def _is_worth_copying(self, entry: Entry) -> bool:
        """For what git ignores."""
        if not self._source.is_mounted:
            if entry.is_folder and is_cache(self._top / entry.path):  # it names the live files
                return False
        elif entry.is_folder:
            if self._borrow(entry.path, self._top / entry.path):
                return False
        elif entry.is_file and entry.found.st_size > _LARGE_FILE_BYTES:
            (self._copy.tree / entry.path).touch()
            self._shared[entry.path] = str(self._top / entry.path)
            return False
        return entry.is_link or os.access(entry.name, os.R_OK, dir_fd=entry.folder_fd)

    def _add(self, entry: Entry) -> None:
        self._total_bytes += entry.found.st_size
        if len(self._started) >= MOST_FILES or self._total_bytes > MOST_BYTES:
            raise TaskError(
                Code.WORKSPACE,
                f"The workspace cannot be copied: it has over {MOST_FILES:,} files or "
                f"{MOST_BYTES // GIB} GiB. Name a smaller folder.",
            )
        path, found, is_moved = entry.path, entry.found, not self._source.is_mounted
        target, start = f"{self._copy.tree}/{path}", None if path in self._ignored else self._start
        if entry.is_link and is_moved:
            pointed = os.fsdecode(b"".join(entry.pieces()))
            places = (str(self._top), str(self._place))
            pointed = relocating.relocated_link(path, pointed, *places, is_ignored=not start)
            os.symlink(pointed, target)
            if start:
                start.write(os.fsencode(pointed))
        elif not copy_entry(entry, target, start) or entry.is_folder:
            return
        size, offset = found.st_size, None
        if start:
            offset, self._start_bytes = self._start_bytes, start.tell()
            size = self._start_bytes - offset
        self._started[path] = Started(git_mode(found.st_mode), size, found.st_mtime_ns, offset)
        if entry.name == relocating.VENV_MARK and is_moved and not start:
            self._venvs.append(Path(target).parent)

    def _add_git_folder(self, path: str) -> None:
        target = self._copy.tree / path
        users = git_folders.copy_git_folder((self._top / path).parent, target)
        if users is None:
            return
        remove_tree(shared := target / git_folders.SHARED_OBJECTS)
        if self._source.is_mounted:  # the copy will cover their own path
            shared.mkdir()
        else:
            shared.symlink_to(users / "objects")
        self._shared[f"{path}/{shared.name}"] = str(users / "objects")
        large_files = users / "lfs"
        if not large_files.is_dir() or large_files.is_symlink():
            return
        if not (self._source.is_mounted and self._borrow(f"{path}/lfs", large_files)):
            copy_tree(large_files, target / "lfs")

    def _borrow(self, path: str, users: Path) -> bool:
        """Have a large folder shown under a layer. False if it is to be copied."""
        holds_hidden = any(each.startswith(f"{path}/") for each in self._hidden)
        if holds_hidden or len(self._layered) >= _MOST_LAYERS or _is_small(users):
            return False
        (self._copy.tree / path).mkdir()
        self._layered[path] = str(users)
        return True


def _is_small(folder: Path) -> bool:
    try:
        sizes = [entry.found.st_size for entry in itertools.islice(walk(folder), _SMALL_FILES)]
    except PermissionError:  # such as a container's data, which could not be copied either
        return False
    return len(sizes) < _SMALL_FILES and sum(sizes) < _SMALL_BYTES
