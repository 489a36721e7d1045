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
    """How a private layer is put over a package cache."""

    NESTED = "nested"  # by `mount`, in one more namespace around the sandbox
    NATIVE = "native"  # by bubblewrap 0.10 and later, where a system forbids that namespace
    NONE = "none"  # the caches start empty


class Plan(Struct):
    """Its paths hold no links. The rule of a path holds for all below it that has none."""

    network: bool
    rules: dict[str, Access] = {}
    links: dict[str, str] = {}  # those that lie in a hidden folder, and lead to something shown
    stand_ins: dict[str, str] = {}  # a path, and the task's own file or folder that appears there
    caches: dict[str, str] = {}  # a folder of the task, and the user's cache that it starts as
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

    def outermost_first(self) -> list[tuple[Path, Access]]:
        return [(Path(path), access) for path, access in sorted(self.rules.items())]

    def pinned(self) -> list[Path]:
        """Folders that must keep their names, or a new one could take a guarded path's place."""
        guarded = (path for path, access in self.rules.items() if access is not Access.WRITE)
        return sorted(
            {
                folder
                for path in map(Path, filter(os.path.lexists, guarded))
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
