"""Removes a revoked task's files. The disk says what is left to do, so a crash loses nothing."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterable

from persona_tasks.archive.store import Archive
from persona_tasks.contract.forgetting import Unfinished
from persona_tasks.forget.unpublishing import revert_forgotten
from persona_tasks.hosts.local import LocalHost
from persona_tasks.search.index import Index
from persona_tasks.system import remove_tree, sync_folder

log = logging.getLogger(__name__)


def tasks_with_remains(archive: Archive) -> set[str]:
    home = archive.home
    packs = (name.removesuffix(".pack") for name in os.listdir(home.packs))
    present = {*packs, *os.listdir(home.runs), *os.listdir(home.scratch)}
    return {name for name in present if name in archive.tombstones}


class Eraser:
    """Its methods block. A task's supervisor must have ended before it is erased."""

    def __init__(self, archive: Archive, host: LocalHost, index: Index) -> None:
        self._index = index
        self._archive = archive
        self._host = host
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
            alive = self._host.end_runners(task_ids)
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
            self._compact()
            self._archive.reserve.refill()

    def _catch_up(self) -> None:
        if self._archive.tombstones.catalogue_is_behind:
            try:
                self._archive.tombstones.catch_up()
            except (OSError, sqlite3.Error):
                log.exception("the catalogue cannot follow the ledger yet")
            self.expect(tasks_with_remains(self._archive))

    def _compact(self) -> None:
        try:
            revert_forgotten(self._archive)
            self._archive.tombstones.compact_if_due()
        except (OSError, sqlite3.Error):
            log.exception("cannot compact the catalogue yet")

    def _remove_words(self, task_ids: list[str]) -> bool:
        try:
            self._index.erase(task_ids)
        except OSError:
            log.exception("cannot remove a shard of the search index")
            return False
        return True

    def _remove_pack(self, task_id: str) -> bool:
        try:
            self._archive.task(task_id).erase()
        except OSError:
            log.exception("cannot remove the pack of %s", task_id)
            return False
        return True

    def _remove_folders(self, task_id: str) -> bool:
        scratch = self._archive.home.scratch
        try:
            self._host.discard(task_id)
            remove_tree(scratch / task_id)
            sync_folder(scratch)
        except OSError:
            log.exception("cannot remove the folders of %s", task_id)
            return False
        return True
