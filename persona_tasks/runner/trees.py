"""Copy a folder, and take changes back out of it. No function here follows a link."""

import contextlib
import hashlib
import os
import shutil
import stat
from pathlib import Path

from persona_tasks.system.disk import remove_tree, sync_folder


def copy(source: Path, target: Path, earlier: Path | None = None) -> None:
    """Copy files, folders and links. A file that an `earlier` copy has too is stored only once."""
    with contextlib.suppress(FileNotFoundError):  # a worker may remove it meanwhile
        mode = source.lstat().st_mode
        if stat.S_ISDIR(mode):
            target.mkdir(stat.S_IMODE(mode) | stat.S_IRWXU)
            within = earlier if earlier and _is_folder(earlier) else None
            for name in os.listdir(source):
                copy(source / name, target / name, within and within / name)
        elif stat.S_ISREG(mode) and earlier and not _differ(earlier, source):
            target.hardlink_to(earlier)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):  # not a past run's sockets and pipes
            shutil.copy2(source, target, follow_symlinks=False)


def undo(before: Path, after: Path, target: Path) -> None:
    """Wherever `after` differs from `before`, make `target` as `before` is. It can be repeated."""
    if _is_folder(before) and _is_folder(after):
        if _is_folder(target):
            _unlock(after)
            _unlock(target)
            for name in {*os.listdir(before), *os.listdir(after)}:
                undo(before / name, after / name, target / name)
    elif _differ(before, after):
        remove_tree(target)
        copy(before, target)
        sync_folder(target.parent)


def remove_written(folder: Path, since: int, until: int | None) -> None:
    """Remove the files last written between these times (ms), and the folders left empty."""
    if not _is_folder(folder):
        return
    _unlock(folder)
    for path in list(folder.iterdir()):
        found = path.lstat()
        times = (found.st_mtime_ns // 1_000_000, found.st_ctime_ns // 1_000_000)
        was_written = any(since <= at <= (until or at) for at in times)
        if _is_folder(path):
            remove_written(path, since, until)
            if was_written and not os.listdir(path):
                path.rmdir()
        elif was_written:
            path.unlink()
    sync_folder(folder)


def _mode(path: Path) -> int | None:
    try:
        return path.lstat().st_mode
    except FileNotFoundError:
        return None


def _is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode(path) or 0)


def _unlock(folder: Path) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(stat.S_IRWXU)


def _differ(one: Path, other: Path) -> bool:
    return _mode(one) != _mode(other) or _content(one) != _content(other)


def _content(path: Path) -> str | None:
    """A link's target or a file's hash. Sizes and times would miss a change that keeps them."""
    mode = _mode(path) or 0
    if stat.S_ISLNK(mode):
        return os.readlink(path)
    if stat.S_ISREG(mode):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return None
