"""The files of one copy, and what is known about it.

In the sandbox on Linux a copy is *mounted*: its worker sees it at the project's own path.
Elsewhere it is *moved*: the worker sees another path, which stays the same for its follow-ups.
"""

import json
import os
import stat
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil
from msgspec import Struct

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.system.disk import remove_tree, replacing, sync_folder, write_at

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000  # the only modes that git knows

_CLOCK_SLACK_SECONDS = 5  # the time of the boot moves when the clock is set


class Source(Struct, frozen=True):
    """What to copy, and for what kind of worker."""

    top: str  # the repository around the workspace, so that git and its settings work there
    workspace: str
    hidden: list[str]  # real paths that the worker may not see
    is_confined: bool
    is_mounted: bool


class Manifest(Struct, frozen=True):
    top: str  # the folder that was copied: the workspace, or the repository around it
    prefix: str  # the workspace's path from there
    place: str  # where the worker sees the copy
    is_confined: bool
    hidden: list[str]  # the paths that were left out, from the top
    # What is shown of the user's, not copied, by its path in the copy.
    layered: dict[str, str] = {}  # what a worker writes there goes to a private layer
    shared: dict[str, str] = {}  # read-only: git's objects, and large ignored files
    forced: list[str] = []  # paths that belong in the patch, even if they are ignored
    # The workspace's paths that needed no change from the patch that it started with.
    already_there: list[str] = []
    taken_ns: int = 0
    boot_time: float = 0

    @property
    def is_mounted(self) -> bool:
        return self.place == self.top

    @property
    def may_be_torn(self) -> bool:
        """A copy is not synced, and the machine has been started anew since."""
        return abs(self.boot_time - psutil.boot_time()) > _CLOCK_SLACK_SECONDS

    @property
    def workspace(self) -> Path:
        """As the worker sees it."""
        return Path(self.place, self.prefix)


class Started(NamedTuple):
    """A file as it was when the copy was taken."""

    mode: int
    size: int
    modified_ns: int
    offset: int | None  # of its content in the `start` file; None for an ignored file


class CopyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tree = path / "tree"
        self.start = path / "start"
        self.layers = path / "layers"
        self.index = path / "index"
        self._manifest = path / "manifest"  # written last
        self._lent = path / "lent"  # a link to the place where a moved tree is, while it is there

    @property
    def is_whole(self) -> bool:
        return self._manifest.exists()

    @property
    def files(self) -> Path:
        """Where its files are now."""
        is_lent = self._lent.is_symlink() and not self.tree.exists()
        return Path(os.path.normpath(self.path / self._lent.readlink())) if is_lent else self.tree

    def manifest(self) -> Manifest:
        # Only the standard library's JSON can hold a name that is not UTF-8.
        return msgspec.convert(json.loads(self._manifest.read_bytes()), Manifest)

    def finish(self, manifest: Manifest) -> None:
        with replacing(self._manifest) as fd:
            write_at(fd, json.dumps(msgspec.to_builtins(manifest)).encode(), 0)

    def started(self) -> dict[str, Started]:
        return {path: Started(*each) for path, each in json.loads(self.index.read_bytes()).items()}

    def layer(self, number: int) -> Path:
        return self.layers / str(number)

    def move_to(self, place: Path) -> None:
        """An agent's conversation names its folder, so a follow-up must work at the same path."""
        if os.path.lexists(place):
            raise TaskError(
                Code.RESUME_UNAVAILABLE,
                "Another follow-up of that task is at work outside the sandbox. Wait for it first.",
            )
        place.parent.mkdir(0o700, exist_ok=True)
        self._lent.symlink_to(os.path.relpath(place, self.path))  # the home may be renamed
        sync_folder(self.path)
        self.tree.rename(place)

    def move_back(self) -> None:
        """Once its worker has ended. This can be repeated."""
        if (place := self.files) != self.tree and os.path.lexists(place):
            place.rename(self.tree)
        self._lent.unlink(missing_ok=True)

    def remove(self) -> None:
        self.move_back()
        self._manifest.unlink(missing_ok=True)
        remove_tree(self.path)


def git_mode(mode: int) -> int:
    return LINK if stat.S_ISLNK(mode) else PROGRAM if mode & stat.S_IXUSR else FILE
