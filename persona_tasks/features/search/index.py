"""All shards, and what they lack. Its methods block, and take turns."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.terms import Status
from persona_tasks.features.search.passages import Batch
from persona_tasks.features.search.shard import Shard
from persona_tasks.system.disk import remove_tree, sync_file, sync_folder

log = logging.getLogger(__name__)

T = TypeVar("T")

# What a damaged file can make SQLite, or code that trusts its rows, raise.
_DAMAGE = (sqlite3.DatabaseError, TypeError, UnicodeError)
_OPEN_SHARDS = 256


class SearchIndex:
    def __init__(self, archive: Archive) -> None:
        self.orphaned: list[str] = []  # tasks that have lost a shard, for the indexer to take
        self._folder = archive.home.search
        self._tombstones = archive.tombstones
        self._catalogue = archive.catalogue
        self._shards: list[Shard] | None = None
        self._drafts: dict[Path, set[str]] = {}  # each with its tasks
        self._lock = threading.RLock()

    def gaps(self, ends: dict[str, int]) -> dict[str, tuple[int, int]]:
        """For each of these tasks, the first stretch before its end that is not indexed."""
        with self._turn() as shards:
            spans: dict[str, list[tuple[int, int]]] = {task_id: [] for task_id in ends}
            for shard in shards:
                for task_id in shard.spans.keys() & ends.keys():
                    spans[task_id] += shard.spans[task_id]
        found = {task_id: _first_gap(spans[task_id], end) for task_id, end in ends.items()}
        return {task_id: gap for task_id, gap in found.items() if gap}

    def add(self, batches: list[Batch]) -> None:
        with self._turn() as shards:
            # Checked under the lock that `erase` takes, so that no forgotten word comes after it.
            kept = [batch for batch in batches if not self._is_gone(batch.task_id)]
            if not kept:
                return
            if not shards or shards[-1].is_full:
                self._next_path(shards).touch(0o600)
                shards.append(Shard(self._next_path(shards)))
            shard = shards[-1]
            try:
                if not shard.spans:
                    shard.create()
                shard.add(kept)
            except Exception:
                self._drop(shard)
                raise

    def begin_draft(self, task_ids: Iterable[str]) -> Path:
        """An empty file for a whole shard. `erase` removes it, even while it is being filled."""
        with self._turn():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            path = self._folder / ids.mint("draft")
            path.touch(0o600)
            self._drafts[path] = set(task_ids)
            return path

    def end_draft(self, path: Path, *, is_whole: bool) -> bool:
        """Make it a shard, or else remove it. False if `erase` had taken it."""
        with self._turn() as shards:
            task_ids = self._drafts.pop(path, None)
            if task_ids and is_whole and not any(map(self._is_gone, task_ids)):
                with path.open("rb") as file:
                    sync_file(file.fileno())
                shard = Shard(path.rename(self._next_path(shards)))
                shards.append(shard)
                shard.load()
            path.unlink(missing_ok=True)
            return task_ids is not None

    def erase(self, task_ids: Iterable[str]) -> None:
        with self._turn() as shards:
            wanted = set(task_ids)
            for shard in [shard for shard in shards if not shard.spans.keys().isdisjoint(wanted)]:
                self._drop(shard)
            for path in [path for path, held in self._drafts.items() if held & wanted]:
                self._remove([path])
                del self._drafts[path]

    def read(self, query: Callable[[list[Shard]], T]) -> T:
        """Run `query` on the shards, newest first. Damaged ones are dropped, to be built again."""
        with self._turn() as shards:
            try:
                return query(shards[::-1])
            except _DAMAGE:
                self.drop_damaged()
                return query(shards[::-1])

    def drop_damaged(self) -> None:
        with self._turn() as shards:
            for shard in list(shards):
                try:
                    shard.check()
                except _DAMAGE:
                    log.warning("a shard of the search index is damaged, and will be built again")
                    self._drop(shard)

    def close(self) -> None:
        with self._lock:
            for shard in self._shards or ():
                shard.close()

    @contextlib.contextmanager
    def _turn(self) -> Iterator[list[Shard]]:
        with self._lock:
            if self._shards is None:
                self._shards = self._load()
            for shard in [shard for shard in self._shards if not shard.is_untouched]:
                self._drop(shard)
            yield self._shards
            for shard in self._shards[:-_OPEN_SHARDS]:
                shard.close()

    def _is_gone(self, task_id: str) -> bool:
        row = self._catalogue.read(rows.find, task_id)
        return task_id in self._tombstones or (row is not None and row.status is Status.PRUNED)

    def _next_path(self, shards: list[Shard]) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return self._folder / f"{int(shards[-1].path.stem) + 1 if shards else 1:08}.sqlite"

    def _load(self) -> list[Shard]:
        """Whatever cannot be shown to be free of forgotten words is removed."""
        if not self._folder.is_dir():
            return []
        shards = []
        for path in sorted(self._folder.glob("[0-9]" * 8 + ".sqlite")):
            try:
                with contextlib.closing(Shard(path)) as shard:
                    shard.load()
            except _DAMAGE:
                log.exception("the shard %s is built again", path.stem)
                continue
            if shard.spans and not any(task in self._tombstones for task in shard.spans):
                shards.append(shard)
        self._remove(set(self._folder.iterdir()) - {shard.path for shard in shards})
        return shards

    def _drop(self, shard: Shard) -> None:
        assert self._shards is not None
        shard.close()
        self._remove([shard.path, Path(f"{shard.path}-journal")])
        self._shards.remove(shard)
        self.orphaned += shard.spans

    def _remove(self, paths: Iterable[Path]) -> None:
        for path in paths:
            remove_tree(path)
        with contextlib.suppress(FileNotFoundError):
            sync_folder(self._folder)


def _first_gap(spans: list[tuple[int, int]], end: int) -> tuple[int, int] | None:
    position = 0
    for start, stop in [*sorted(spans), (end, end)]:
        if position < min(start, end):
            return position, min(start, end)
        position = max(position, stop)
    return None
