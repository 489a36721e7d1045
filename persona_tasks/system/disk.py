"""Durable file operations, and everything that differs between Linux and macOS."""

import contextlib
import ctypes
import errno
import fcntl
import os
import secrets
import socket
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

TEMPORARY_SUFFIX = ".tmp"

_PR_SET_CHILD_SUBREAPER = 36
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2
_WRITE_FAILED = (errno.EIO, errno.ENOSPC, errno.EDQUOT)
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP)


def sync_file(fd: int) -> None:
    if sys.platform == "darwin":
        _sync_fully(fd)
    else:
        os.fdatasync(fd)


def sync_folder(folder: Path) -> None:
    """Make the names that were added to, or removed from, a folder durable."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        _sync_fully(fd)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(fd)


def _sync_fully(fd: int) -> None:
    """On macOS, fsync leaves the data in the drive's cache. Some file systems offer no more."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno in _WRITE_FAILED:  # a second sync could pass with the data lost
                raise
        else:
            return
    os.fsync(fd)


def write_at(fd: int, data: bytes, offset: int) -> None:
    written = os.pwrite(fd, data, offset)
    while written < len(data):  # a filling disk writes a part first, and raises on the next call
        written += os.pwrite(fd, data[written:], offset + written)


def write_new(path: Path, pieces: Iterable[bytes]) -> None:
    """A private file that did not exist, synced."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(pieces)
        file.flush()
        sync_file(file.fileno())


@contextlib.contextmanager
def replacing(path: Path, draft: Path | None = None) -> Iterator[int]:
    """Yield a new file that takes `path`'s place whole and durably, or not at all.

    In a folder that is not ours, give a `draft`: the default name could be a file of the user's.
    """
    temporary = draft or path.with_name(path.name + TEMPORARY_SUFFIX)
    fd = os.open(temporary, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        yield fd
        sync_file(fd)
        temporary.rename(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    finally:
        os.close(fd)
    sync_folder(path.parent)


def remove_tree(folder: Path) -> None:
    """Remove a worker's folder, however deep and read-only its parts, following no link."""
    if folder.is_symlink() or not folder.is_dir():
        folder.unlink(missing_ok=True)
        return
    folder.chmod(stat.S_IRWXU)
    pending = [folder]
    while pending:
        current = pending.pop()
        for child in list(current.iterdir()):
            if child.is_symlink() or not child.is_dir():
                child.unlink()
            else:  # moved to the top: shutil.rmtree runs out of stack in a deep tree
                child.chmod(stat.S_IRWXU)
                pending.append(child.rename(folder / secrets.token_hex(16)))
        if current != folder:
            current.rmdir()
    folder.rmdir()


def file_sizes(folder: Path, suffix: str) -> dict[str, int]:
    """The size of each file whose name ends in `suffix`, by the rest of its name."""
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # spares each stat the walk to the folder
    try:
        names = (name for name in os.listdir(fd) if name.endswith(suffix))
        return {name.removesuffix(suffix): os.stat(name, dir_fd=fd).st_size for name in names}
    finally:
        os.close(fd)


def tree_bytes(folder: Path, but: Iterable[Path] = ()) -> int:
    """The size of the files under a folder that may be changing."""
    total, pending, skipped = 0, [str(folder)], set(map(str, but))
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending += [] if entry.path in skipped else [entry.path]
                else:
                    total += entry.stat(follow_symlinks=False).st_size
    return total


def adopt_orphans() -> None:
    """Keep descendants under this process when their parent exits. macOS cannot."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def peer_pid(connection: socket.socket) -> int:
    """The process at the other end of a Unix socket; 0 if it is outside our PID namespace."""
    if sys.platform == "darwin":
        return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("3i", credentials)[0])
