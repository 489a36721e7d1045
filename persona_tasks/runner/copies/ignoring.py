"""Asks git which of a project's files it ignores. They are usable in a copy, but in no patch."""

import os
import subprocess
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.system import git, variables
from persona_tasks.system.git import BareRepository

_ALWAYS = ("__pycache__/", "node_modules/", ".venv/")  # unless they are tracked
_LISTING = (
    *("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
    *(f"--exclude={pattern}" for pattern in _ALWAYS),
)
# The two ways in which a repository's settings could start a program during a listing.
_START_NOTHING = ("-c", "core.fsmonitor=", "-c", "protocol.allow=never")
_USERS_SETTINGS = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
_SECONDS = 60


def is_cache(folder: Path) -> bool:
    """Whether a tool has marked it as what it can make again. A virtualenv takes an install."""
    is_tagged = os.path.exists(folder / "CACHEDIR.TAG") and not os.path.exists(
        folder / "pyvenv.cfg"
    )
    return is_tagged or folder.name == "__pycache__"


class Ignored:
    """The ignored paths below `top`. `enter` a folder before asking about its files."""

    def __init__(self, top: Path, temp: Path, *, is_confined: bool) -> None:
        self._top = top
        self._paths: set[str] = set()
        self._folders: set[str] = set()  # those entered that are ignored, or lie in such a one
        self._empty = BareRepository(temp).path
        self._around = enforcing.read_only_command() if is_confined else []
        self._read("")

    def __contains__(self, path: str) -> bool:
        return path in self._paths or path.rpartition("/")[0] in self._folders

    def holds(self, folder: str) -> bool:
        """For a folder that has not been entered."""
        return any(str(each) in self._paths for each in (Path(folder), *Path(folder).parents))

    def enter(self, folder: str) -> None:
        if folder in self:
            self._folders.add(folder)
        elif os.path.lexists(f"{self._top}/{folder}/.git"):
            self._read(f"{folder}/")

    def tracked_in(self, folder: str) -> set[str]:
        """What git has been made to track in an ignored folder."""
        listing = ("--literal-pathspecs", "ls-files", "-z", "--", folder)
        return self._list(self._top, self._top / ".git", listing) or set()

    def _read(self, prefix: str) -> None:
        """Without a repository that works, its `.gitignore` files still count."""
        folder = self._top / prefix
        for git_folder in filter(os.path.exists, (folder / ".git", self._empty)):
            if (listed := self._list(folder, git_folder, _LISTING)) is not None:
                # Git also names a folder that merely holds nothing but ignored files.
                outer = {str(parent) for each in listed for parent in Path(each).parents}
                self._paths |= {prefix + each for each in listed - outer}
                return
        raise TaskError(Code.WORKSPACE, "Git cannot list the workspace's ignored files.")

    def _list(self, folder: Path, git_folder: Path, listing: tuple[str, ...]) -> set[str] | None:
        where = ("--git-dir", str(git_folder), "--work-tree", ".")
        try:
            listed = subprocess.check_output(
                [*self._around, git.program(), *_START_NOTHING, *where, *listing],
                cwd=folder,
                env=variables.own(_USERS_SETTINGS) | {"GIT_NO_LAZY_FETCH": "1"},
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_SECONDS,
            )
        except subprocess.CalledProcessError:
            return None
        except subprocess.TimeoutExpired:
            raise TaskError(Code.WORKSPACE, "Git hangs on the workspace's ignored files.") from None
        return {each.removesuffix("/") for each in os.fsdecode(listed).split("\0")[:-1]}
