"""Keeps the index up with the archive, in the background."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, islice

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import Status
from persona_tasks.features.search.index import SearchIndex
from persona_tasks.features.search.passages import DOCUMENT, Stretch, first_batches
from persona_tasks.features.search.shard import build
from persona_tasks.system import helpers
from persona_tasks.system.jobs import Job

_REST_SECONDS = 2
_RETRY_SECONDS = 30
_GIVE_WAY_SECONDS = 10  # at most, so that an endless flood cannot stop the index
_TASKS_AT_ONCE, _SHARDS_AT_ONCE = 1000, 2 * helpers.COUNT
_WORTH_A_SHARD_BYTES, _MOST_SHARD_BYTES = 8 * MIB, 64 * MIB  # of documents

_Gaps = dict[str, tuple[int, int]]


class Indexer:
    def __init__(
        self, archive: Archive, index: SearchIndex, is_capturing: Callable[[], bool]
    ) -> None:
        self.index = index
        self.job = Job(
            "indexing",
            self._round,
            _REST_SECONDS,
            first_pause_seconds=_REST_SECONDS,
            retry_seconds=_RETRY_SECONDS,
        )
        self._is_capturing = is_capturing
        self._archive = archive
        self._pending: dict[str, None] = {}  # a set that keeps its order
        self._has_scanned = False
        self._is_idle = True  # false while it works on tasks that it took from the pending ones

    @property
    def is_complete(self) -> bool:
        return self._has_scanned and self._is_idle and not (self._pending or self.index.orphaned)

    def note(self, task_ids: Iterable[str]) -> None:
        """These tasks may have new documents."""
        self._pending |= dict.fromkeys(task_ids)

    async def catch_up(self, seconds: float) -> None:
        if not self.is_complete:
            await self.job.catch_up(seconds)

    async def _round(self) -> None:
        try:
            await self._work()
        except Exception:
            self._has_scanned = False  # the failure may have lost what was pending
            raise
        finally:
            self._is_idle = True

    async def _work(self) -> None:
        if not self._has_scanned:
            self.note(await run_sync(self._scan))
            self._has_scanned = True
        while self._pending or self.index.orphaned:
            with anyio.move_on_after(_GIVE_WAY_SECONDS):
                while self._is_capturing() and not self.job.waiting:  # unless a search waits
                    await anyio.sleep(0.05)
            self._is_idle = False
            while self.index.orphaned:
                self.note([self.index.orphaned.pop()])
            # The latest news first, so that a rebuild does not keep a new task waiting.
            task_ids = list(islice(reversed(self._pending), _TASKS_AT_ONCE))[::-1]
            for task_id in task_ids:
                del self._pending[task_id]
            ends, sizes = await run_sync(self._measure, task_ids)
            if gaps := await run_sync(self.index.gaps, ends):
                left = {
                    each: sizes[each] * (end - start) // ends[each]
                    for each, (start, end) in gaps.items()
                }
                await self._index(gaps, left)
                self._pending = dict.fromkeys(gaps) | self._pending

    async def _index(self, gaps: _Gaps, sizes: dict[str, int]) -> None:
        """A little goes into the latest shard. Of much, each helper process builds a shard."""
        total = sum(sizes.values())
        if total < _WORTH_A_SHARD_BYTES:
            batches = await helpers.run(partial(first_batches, self._stretches(gaps)), total)
            await run_sync(self.index.add, batches)
            return
        share = min(max(total // helpers.COUNT, _WORTH_A_SHARD_BYTES), _MOST_SHARD_BYTES)
        groups: dict[int, _Gaps] = defaultdict(dict)
        for (task_id, gap), before in zip(
            gaps.items(), accumulate([0, *sizes.values()]), strict=False
        ):
            groups[min(before // share, max(0, total // share - 1))][task_id] = gap
        async with anyio.create_task_group() as building:
            for group in list(groups.values())[-_SHARDS_AT_ONCE:]:
                building.start_soon(self._build, group)

    async def _build(self, gaps: _Gaps) -> None:
        path = await run_sync(self.index.begin_draft, gaps)
        try:
            await helpers.run(partial(build, path, self._stretches(gaps)), _WORTH_A_SHARD_BYTES)
        except BaseException as error:
            with anyio.CancelScope(shield=True):
                was_there = await run_sync(partial(self.index.end_draft, path, is_whole=False))
            if was_there or not isinstance(error, sqlite3.Error):
                raise
        else:
            await run_sync(partial(self.index.end_draft, path, is_whole=True))

    def _stretches(self, gaps: _Gaps) -> list[Stretch]:
        return [(self._archive.home.pack(task_id), *gap) for task_id, gap in gaps.items()]

    def _scan(self) -> list[str]:
        catalogue = self._archive.catalogue
        counts, unsettled = catalogue.read(rows.document_counts), catalogue.read(rows.unsettled)
        gaps = self.index.gaps({task: count * DOCUMENT for task, count in counts.items()})
        return [*gaps, *(row.task_id for row in unsettled)]

    def _measure(self, task_ids: list[str]) -> tuple[dict[str, int], dict[str, int]]:
        """Where each task ends, and its size. A running task's row lags behind its pack."""
        ends, sizes = {}, {}
        for task_id in task_ids:
            row = self._archive.catalogue.read(rows.find, task_id)
            if row is None or row.status is Status.PRUNED or task_id in self._archive.tombstones:
                continue
            count, used = row.document_count, row.used_bytes
            if not row.sealed:
                try:
                    totals = self._archive.task(task_id).pack.totals
                except TaskError:
                    continue
                count, used = totals.documents, totals.content_bytes
            ends[task_id], sizes[task_id] = count * DOCUMENT, used
        return ends, sizes
