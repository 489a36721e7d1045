"""A task's own home folder, as it is filled with the user's tools and an agent's settings."""

from collections.abc import Collection
from pathlib import Path

from persona_tasks.system.disk import remove_tree


class PrivateHome:
    """Writes into a worker's home, following no link: a follow-up's is what a worker left.

    It notes which of the user's files the sandbox must show or hide for all this to work.
    """

    def __init__(self, path: Path, cache_folder: Path) -> None:
        self.path = path
        self.readable: set[Path] = set()
        self.writable: set[Path] = set()
        self.copies: dict[Path, Path] = {}  # a file of the user's, and the copy that replaces it
        self.caches: dict[Path, Path] = {}  # a folder of the task, and the user's that it starts as
        self._cache_folder = cache_folder

    def link(self, name: str, original: Path, *, unless_reached: bool = False) -> None:
        """Let the worker read one of the user's files or folders."""
        if unless_reached and not self.readable.isdisjoint(original.parents):
            return
        if original.exists():
            self._cleared(name).symlink_to(original)
            self.readable.add(original)

    def point(self, name: str, original: Path) -> None:
        """Link a file without showing it: if the sandbox hides it, it stays hidden."""
        if self.readable.isdisjoint(original.parents):
            self._cleared(name).symlink_to(original)

    def link_sign_in(self, name: str, original: Path) -> None:
        """It is linked, not copied, so that a refreshed token reaches the user's own file."""
        self.link(name, original)
        if original.exists():
            self.writable.add(original)

    def link_each(self, name: str, original: Path, *, but: Collection[str] = ()) -> None:
        """What the agent adds to such a folder stays private."""
        folder = self.folder(name)
        for earlier in filter(Path.is_symlink, folder.iterdir()):
            earlier.unlink()
        for each in original.glob("*"):
            if each.name not in but:
                self.link(f"{name}/{each.name}", each)

    def copy(self, name: str, original: Path, content: bytes) -> None:
        """Give the worker this in the place of a file that may hold credentials."""
        self.write(name, content)
        self.copies[original] = self.path / name

    def cache(self, name: str, original: Path) -> None:
        """It lies beside the home, so that it is not kept with the agent's session."""
        if original.is_dir():
            own = self._cache_folder / name.replace("/", "-")
            own.mkdir(0o700, exist_ok=True)
            self._cleared(name).symlink_to(own)
            self.caches[own] = original

    def write(self, name: str, content: bytes) -> None:
        path = self._cleared(name)
        path.touch(0o600)
        path.write_bytes(content)

    def remove(self, name: str) -> None:
        self._cleared(name)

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
