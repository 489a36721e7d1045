"""What one task's worker can reach, path by path, on any system."""

import os
from enum import StrEnum
from pathlib import Path

from msgspec import Struct


class Access(StrEnum):
    HIDDEN = "hidden"
    EMPTY = "empty"  # hidden too, and what is written in its place ends with the task
    READ = "read"
    WRITE = "write"


class Layering(StrEnum):
    """How a private layer is put over a folder of the user's."""

    NESTED = "nested"  # by `mount`, in one more namespace around the sandbox
    NATIVE = "native"  # by bubblewrap 0.10 and later, where a system forbids that namespace
    NONE = "none"  # caches start empty, and a copy's large ignored folders are read-only


class Layer(Struct, frozen=True):
    folder: str  # the task's own, which takes what is written
    users: str  # what it starts as
    place: str  # where the worker sees it


class Plan(Struct):
    """Its paths hold no links. The rule of a path holds for all below it that has none."""

    network: bool
    rules: dict[str, Access] = {}
    links: dict[str, str] = {}  # those that lie in a hidden folder, and lead to something shown
    stand_ins: dict[str, str] = {}  # a path, and the task's own file or folder that appears there
    sources: dict[str, str] = {}  # a folder with a rule, and the one on the disk that appears there
    borrowed: dict[str, str] = {}  # a folder of a copy, and the user's that is read there
    layers: list[Layer] = []
    layering: Layering = Layering.NONE
    options: tuple[str, ...] = ()  # what the sandbox's program needs on this machine

    def access(self, path: Path | str) -> Access:
        name = str(path)
        while name and name not in self.rules:
            name = name.rpartition("/")[0]
        return self.rules.get(name or "/", Access.READ)

    def shows(self, path: Path) -> bool:
        return self.access(path) in (Access.READ, Access.WRITE)

    def set(self, path: Path | str, access: Access) -> None:
        self.rules[str(path)] = access

    def freeze(self, path: Path) -> None:
        """Make read-only all that is writable there."""
        for each in (path, *(each for each in map(Path, self.rules) if each.is_relative_to(path))):
            if self.access(each) is Access.WRITE:
                self.set(each, Access.READ)

    def on_disk(self, path: Path | str) -> str:
        name = str(path)
        around = (each for each in self.sources if f"{name}/".startswith(f"{each}/"))
        outer = max(around, key=len, default="")
        return self.sources.get(outer, "") + name.removeprefix(outer)

    def outermost_first(self) -> list[tuple[Path, Access]]:
        return [(Path(path), access) for path, access in sorted(self.rules.items())]

    def pinned(self) -> list[Path]:
        """Folders that must keep their names, or a new one could take a guarded path's place."""
        kept = (path for path, access in self.rules.items() if access is not Access.WRITE)
        guarded = (Path(path) for path in kept if os.path.lexists(self.on_disk(path)))
        return sorted(
            {
                folder
                for path in guarded
                for folder in path.parents
                if self.access(folder) is self.access(folder.parent) is Access.WRITE
            }
        )


class Command(Struct, frozen=True):
    """A worker's command line, with the sandbox around it."""

    arguments: list[str]
    environment: dict[str, str]
    cwd: str
    descriptors: tuple[int, ...] = ()  # for it to inherit
    status_fd: int | None = None  # where bubblewrap tells of the worker's exit

    def never_reached_worker(self) -> bool:
        """Once it has ended: whether the sandbox failed before the worker's program could run."""
        return self.status_fd is not None and b"exit-code" not in os.pread(self.status_fd, 4096, 0)
