"""Another program's settings file, read and written back the way its owner saved it."""

import difflib
import errno
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.drafts import drafting
from persona_tasks.system.disk import replacing, write_at

_BOM = "\ufeff"
_BY_HAND = "Make it writable, or make the change that --print shows by hand."
_Found = TypeVar("_Found")


@dataclass(frozen=True)
class FileEdit:
    path: Path
    before: str
    after: str

    def diff(self) -> str:
        """Without context, because the lines around ours may hold the user's keys."""
        sides = (self.before.splitlines(), self.after.splitlines())
        name = str(self.path)
        return "\n".join(difflib.unified_diff(*sides, name, name, n=0, lineterm=""))

    def write(self, advice: str = _BY_HAND) -> None:
        target = Path(os.path.realpath(self.path))  # a link into a dotfiles folder stays a link
        if _read(self.path) != self.before:
            raise TaskError(Code.STORAGE, f"{self.path} changed meanwhile. Run the command again.")
        try:
            _replace(target, self.after.encode())
        except OSError as error:
            problem = f"Cannot write {target} ({error.strerror}). {advice}"
            raise TaskError(Code.STORAGE, problem) from None


def examine(path: Path, parse: Callable[[str], _Found]) -> _Found:
    """`parse` gets the text without a BOM, and raises ValueError if it cannot use it."""
    return _parsed(path, _read(path), parse)


def plan(path: Path, edit: Callable[[str], str]) -> list[FileEdit]:
    """What `edit` would change, if anything. It sees and writes LF where the file has CRLF."""
    return amend([], path, edit)


def amend(changes: list[FileEdit], path: Path, edit: Callable[[str], str]) -> list[FileEdit]:
    """`changes` and one more edit, which goes on top of any that they make to the same file."""
    earlier = next((change for change in changes if change.path == path), None)
    before = earlier.before if earlier else _read(path)
    text = earlier.after if earlier else before
    is_crlf = 0 < text.count("\r\n") == text.count("\n")
    after = _parsed(path, text.replace("\r\n", "\n") if is_crlf else text, edit)
    after = _BOM * text.startswith(_BOM) + (after.replace("\n", "\r\n") if is_crlf else after)
    others = [change for change in changes if change is not earlier]
    return [*others, FileEdit(path, before, after)] if after != before else others


def folder_from(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable, "").strip() or default).expanduser().absolute()


def _parsed(path: Path, text: str, parse: Callable[[str], _Found]) -> _Found:
    try:
        return parse(text.removeprefix(_BOM))
    except (ValueError, RecursionError) as error:
        raise _unusable(path, str(error)) from None


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return ""
    except UnicodeError:
        raise _unusable(path, "it is not saved as UTF-8") from None
    except OSError as error:
        raise _unusable(path, str(error.strerror)) from None


def _unusable(path: Path, cause: str) -> TaskError:
    return TaskError(
        Code.INVALID, f"Cannot use {path}: {cause.rstrip('.')}. It is unchanged; correct it first."
    )


def _replace(target: Path, content: bytes) -> None:
    """In one step, so that a full disk cannot leave the host with half its settings."""
    target.parent.mkdir(parents=True, exist_ok=True)
    old = target.stat() if target.exists() else None
    if old and not old.st_mode & stat.S_IWUSR:  # a rename would get round the owner's wish
        raise PermissionError(errno.EACCES, "it is read-only")
    with drafting(target.parent) as draft, replacing(target, draft) as fd:
        if old:
            os.fchmod(fd, stat.S_IMODE(old.st_mode))
            if old.st_uid != os.getuid():
                os.fchown(fd, old.st_uid, old.st_gid)
        write_at(fd, content, 0)
