"""A task's own home folder, as a preset fills it."""

import os
from collections.abc import Collection
from pathlib import Path

from persona_tasks.system.disk import remove_tree


def users_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


class PrivateHome:
    """Writes into a worker's home, following no link: a follow-up's is what a worker left."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def link(self, name: str, original: Path) -> None:
        """Give the worker one of the user's files or folders.

        It is linked, not copied, so that a refreshed token reaches the user's own file.
        """
        if original.exists():
            self._cleared(name).symlink_to(original)

    def link_each(self, name: str, original: Path, *, but: Collection[str] = ()) -> None:
        """What the agent adds to such a folder stays private."""
        folder = self.folder(name)
        for earlier in filter(Path.is_symlink, folder.iterdir()):
            earlier.unlink()
        for each in original.glob("*"):
            if each.name not in but:
                self.link(f"{name}/{each.name}", each)

    def write(self, name: str, content: bytes) -> None:
        path = self._cleared(name)
        path.touch(0o600)
        path.write_bytes(content)

    def folder(self, name: str | Path) -> Path:
        path = self.path
        for part in Path(name).parts:
            path /= part
            if path.is_symlink() or not path.is_dir():
                remove_tree(path)
                path.mkdir(mode=0o700)
        return path

    def _cleared(self, name: str) -> Path:
        path = self.folder(Path(name).parent) / Path(name).name
        remove_tree(path)
        return path
