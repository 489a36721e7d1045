"""Removes a revoked task's files. The disk says what is left to do, so a crash loses nothing."""

import os
import threading
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from persona_tasks.archive.pack.file import load_pack
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.forgetting import Unfinished
from persona_tasks.forget.hooks import ForgetHooks
from persona_tasks.runner import scratch
from persona_tasks.runner.control import Runners
from persona_tasks.system.disk import remove_tree, sync_folder
from persona_tasks.system.jobs import attempt


def tasks_with_remains(archive: Archive) -> set[str]:
    home = archive.home
    packs = (name.removesuffix(".pack") for name in os.listdir(home.packs))
    present = {*packs, *os.listdir(home.runs), *scratch.task_ids(home)}
    return {name for name in present if name in archive.tombstones}


class Eraser:
    """Its methods block. A task's supervisor must have ended before it is erased."""

    def __init__(self, archive: Archive, runners: Runners, hooks: Sequence[ForgetHooks]) -> None:
        self.hooks = hooks
        self._archive = archive
        self._runners = runners
        self._turn = threading.Lock()
        self._unfinished: dict[str, Unfinished] = {}
        self.expect(tasks_with_remains(archive))
        for folder in (archive.home.runs, archive.home.scratch):
            sync_folder(folder)  # a killed daemon may have removed files without syncing that

    @property
    def unfinished_task_ids(self) -> list[str]:
        return list(self._unfinished)

    def unfinished(self, task_ids: Iterable[str]) -> list[Unfinished]:
        return [found for task_id in task_ids if (found := self._unfinished.get(task_id))]

    def expect(self, task_ids: Iterable[str]) -> None:
        for task_id in task_ids:
            self._unfinished.setdefault(task_id, Unfinished(task_id, "PENDING"))

    def erase(self, task_ids: list[str]) -> None:
        with self._turn:
            # These go first: that frees room on a full disk, and needs no runner to end.
            kept = set() if self._remove_words(task_ids) else set(task_ids)
            kept |= {task_id for task_id in task_ids if not self._remove_pack(task_id)}
            alive = self._runners.end_runners(task_ids)
            self._catch_up()
            for task_id in task_ids:
                if task_id in alive:
                    self._unfinished[task_id] = Unfinished(task_id, "RUNNER_ALIVE")
                elif not self._remove_folders(task_id) or task_id in kept:
                    self._unfinished[task_id] = Unfinished(task_id, "FILES_REMAIN")
                elif self._archive.tombstones.catalogue_is_behind:
                    self._unfinished[task_id] = Unfinished(task_id, "CATALOGUE_BEHIND")
                else:
                    self._unfinished.pop(task_id, None)
            with attempt("compacting the catalogue"):
                self.compact()
            self._archive.reserve.refill()

    def compact(self) -> None:
        """Leave no forgotten record in the catalogue's files."""
        for hook in self.hooks:
            hook.before_compaction()
        self._archive.tombstones.compact_if_due()

    def _catch_up(self) -> None:
        if self._archive.tombstones.catalogue_is_behind:
            with attempt("applying the ledger to the catalogue"):
                self._archive.tombstones.catch_up()
            self.expect(tasks_with_remains(self._archive))

    def _remove_words(self, task_ids: list[str]) -> bool:
        with attempt("removing forgotten words outside the packs"):
            for hook in self.hooks:
                hook.erase_words(task_ids)
            return True
        return False

    def _remove_pack(self, task_id: str) -> bool:
        with attempt(f"removing the pack of {task_id}"):
            self._note_workspace(task_id)
            self._archive.task(task_id).erase()
            return True
        return False

    def _note_workspace(self, task_id: str) -> None:
        """Only the pack says where and when the task worked, and its files may outlast the pack."""
        home = self._archive.home
        try:
            notes = load_pack(home.pack(task_id), task_id, repair=False).notes
        except (TaskError, OSError):  # a pack that is gone, or beyond reading, must still go
            return
        if notes.receipt and notes.receipt.workspace and notes.started_at:
            where, when = Path(notes.receipt.workspace), (notes.started_at, notes.ended_at)
            note = partial(scratch.note_times, home, task_id, where, *when)
            self._archive.reserve.backing(note, to_forget=True)

    def _remove_folders(self, task_id: str) -> bool:
        with attempt(f"removing the folders of {task_id}"):
            home = self._archive.home
            for folder in (home.runs, home.scratch):  # someone may have tidied one away
                folder.mkdir(mode=0o700, exist_ok=True)
            self._runners.discard(task_id)
            remove_tree(home.copies / task_id)  # if its run's folder was lost while it worked
            scratch.erase(home, task_id)
            return True
        return False
