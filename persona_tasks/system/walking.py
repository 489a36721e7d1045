"""Walks and copies a folder that a worker may be changing, and never follows a link.

Each step starts from an open folder. A path could lead elsewhere by the time that it is used.
"""

import contextlib
import errno
import functools
import os
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from persona_tasks.contract.limits import MIB

MOST_DEPTH = 200

_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_FOLDER = _READING | os.O_DIRECTORY
_PASSING = _FOLDER | getattr(os, "O_PATH", 0)  # for a folder that may not be listed
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Entry(NamedTuple):
    path: str  # from where the walk began
    name: str
    folder_fd: int  # it is closed once the walk has left that folder
    found: os.stat_result

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.found.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.found.st_mode)

    @property
    def is_link(self) -> bool:
        return stat.S_ISLNK(self.found.st_mode)

    def pieces(self) -> Iterator[bytes]:
        """A file's content, or a link's target."""
        if self.is_link:
            yield os.fsencode(os.readlink(self.name, dir_fd=self.folder_fd))
            return
        fd = os.open(self.name, _READING, dir_fd=self.folder_fd)
        size, total = self.found.st_size, 0
        try:
            # One byte more is asked for, so that a file which has not grown needs no further call.
            while piece := os.read(fd, MIB if total > size else min(size - total + 1, MIB)):
                yield piece
                if (total := total + len(piece)) == size and len(piece) < MIB:
                    return
        finally:
            os.close(fd)


Wanted = Callable[[Entry], bool]


@contextlib.contextmanager
def opened_folder(path: Path) -> Iterator[int]:
    """Raises NotADirectoryError if a link lies anywhere on this absolute path."""
    fd = os.open("/", _PASSING)
    try:
        for name, flags in (*((part, _PASSING) for part in path.parts[1:]), (".", _FOLDER)):
            fd, outer = _open_folder(name, flags, fd), fd
            os.close(outer)
        yield fd
    finally:
        os.close(fd)


def walk(root: Path, wanted: Wanted = lambda _: True) -> Iterator[Entry]:
    """A folder comes before its entries. One that is not wanted is not entered."""
    with opened_folder(root) as fd:
        yield from _walk(fd, "", wanted)


def copy_tree(source: Path, target: Path, wanted: Wanted = lambda _: True) -> None:
    """`target` is ours alone, and may exist. Sockets, pipes and devices are left out."""
    target.mkdir(0o700, exist_ok=True)
    for entry in walk(source, wanted):
        copy_entry(entry, f"{target}/{entry.path}")


def copy_entry(entry: Entry, target: str, also_to: BinaryIO | None = None) -> bool:
    """With its mode and its time, which build tools go by. False if nothing was copied."""
    found = entry.found
    try:
        if entry.is_file:
            _copy_file(entry, target, also_to)
        elif entry.is_link:
            os.symlink(pointed := b"".join(entry.pieces()), target)
            if also_to:
                also_to.write(pointed)
        elif entry.is_folder:
            Path(target).mkdir(0o700, exist_ok=True)
            os.chmod(target, stat.S_IMODE(found.st_mode) | stat.S_IRWXU)
        else:
            return False
    except FileNotFoundError:  # it was removed meanwhile
        Path(target).unlink(missing_ok=True)
        return False
    return True


def copy_layer(source: Path, target: Path) -> None:
    """An overlay's upper folder, which marks deletions with devices and attributes."""
    target.mkdir(0o700, parents=True)
    for entry in walk(source):
        copy_entry(entry, copied := f"{target}/{entry.path}")
        if stat.S_ISCHR(entry.found.st_mode) and entry.found.st_rdev == 0:
            os.mknod(copied, stat.S_IFCHR, 0)
        elif entry.is_folder and sys.platform == "linux":
            with contextlib.suppress(OSError):  # it has no such mark
                mark = "user.overlay.opaque"
                os.setxattr(copied, mark, os.getxattr(source / entry.path, mark))


def _walk(fd: int, prefix: str, wanted: Wanted) -> Iterator[Entry]:
    if prefix.count("/") > MOST_DEPTH:
        raise OSError(errno.ENAMETOOLONG, f"folders are nested over {MOST_DEPTH} deep")
    look = functools.partial(os.stat, dir_fd=fd, follow_symlinks=False)
    for name in os.listdir(fd):
        try:
            entry = Entry(prefix + name, name, fd, look(name))
        except FileNotFoundError:
            continue
        if not wanted(entry):
            continue
        yield entry
        if not entry.is_folder:
            continue
        try:
            inner = _open_folder(name, _FOLDER, fd)
        except FileNotFoundError:
            continue
        try:
            yield from _walk(inner, f"{entry.path}/", wanted)
        finally:
            os.close(inner)


def _open_folder(name: str, flags: int, outer: int) -> int:
    try:
        return os.open(name, flags, dir_fd=outer)
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise NotADirectoryError(errno.ENOTDIR, "a link is in the way", name) from None
        raise


def _copy_file(entry: Entry, target: str, also_to: BinaryIO | None) -> None:
    fd = os.open(target, _NEW_FILE, 0o600)
    try:
        for piece in entry.pieces():
            if also_to:
                also_to.write(piece)
            while piece:
                piece = piece[os.write(fd, piece) :]
        os.fchmod(fd, entry.found.st_mode & 0o777)
        os.utime(fd, ns=(entry.found.st_atime_ns, entry.found.st_mtime_ns))
    finally:
        os.close(fd)
