"""Applies a task's patch to the user's own workspace, one patch at a time."""

import threading
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Reach
from persona_tasks.home import Home
from persona_tasks.runner.patches import merging, writing
from persona_tasks.runner.patches.changes import Changes, changes_of, refusal
from persona_tasks.runner.patches.stored import Patch
from persona_tasks.runner.sandbox.bounds import changeable_in
from persona_tasks.system.disk import remove_tree, sync_folder
from persona_tasks.system.paths import real


class Application(Struct, frozen=True):
    task_id: str
    workspace: str
    patch: Patch
    applied: Patch | None  # of an earlier task that this one built on
    reach: Reach | None  # of its worker
    read_only: tuple[str, ...]

    def changes(self, temp: Path) -> tuple[Changes, Changes]:
        """Its own, and those of `applied`."""
        own = changes_of(self.patch, temp)
        return own, changes_of(self.applied, temp) if self.applied else Changes()


class Applier:
    """Its methods block. `on_done` hears of each task whose changes are there to stay."""

    def __init__(
        self, folder: Path, home: Home, on_done: Callable[[str], None] = lambda _: None
    ) -> None:
        """`folder` exists only while a patch is applied."""
        self._turn = threading.RLock()
        self._folder, self._journal, self._temp = folder, folder / "journal", folder / "git"
        self._home = home
        self._on_done = on_done

    def apply(self, given: Application, workspace: Path) -> None:
        """`workspace` is the given one, as this machine allows it."""
        with self._turn:
            self.settle()
            if real(workspace) != workspace or not workspace.is_dir():
                raise TaskError(Code.WORKSPACE, "That task's workspace is gone, or has moved.")
            self._folder.mkdir(0o700)
            sync_folder(self._folder.parent)
            try:
                edits = self._edits(given, workspace)
                writing.write(edits, workspace, given.task_id, self._journal, self._on_done)
            except OSError as error:
                raise TaskError(
                    Code.STORAGE, f"The patch cannot be applied ({error.strerror})."
                ) from None
            finally:
                self.settle()

    def settle(self) -> None:
        """Finish or undo an application that was cut short, and leave nothing of its patch."""
        with self._turn:
            if self._folder.exists():
                remove_tree(self._temp)
                writing.settle(self._journal, self._on_done)
                remove_tree(self._folder)
                sync_folder(self._folder.parent)

    def await_turn(self) -> None:
        """Return once no patch is being applied."""
        with self._turn:
            pass

    def _edits(self, given: Application, workspace: Path) -> list[merging.Edit]:
        changes, applied = given.changes(self._temp)
        may_change = changeable_in(workspace, given.reach, given.read_only, self._home)
        if guarded := [path for path in {*changes.old, *changes.new} if not may_change(path)]:
            raise refusal("The patch changes what no worker may change", guarded)
        return merging.merge(changes, applied, workspace, self._temp)
