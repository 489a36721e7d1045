"""Keeps the index up with the archive, in the background."""

import os
from collections.abc import Callable, Iterable
from itertools import islice

import anyio
import anyio.to_process
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import KIB
from persona_tasks.features.search.index import SearchIndex
from persona_tasks.features.search.passages import DOCUMENT, read_batches
from persona_tasks.system.jobs import Job

_REST_SECONDS = 2
_RETRY_SECONDS = 30
_GIVE_WAY_SECONDS = 10  # at most, so that an endless flood cannot stop the index
_TASKS_AT_ONCE = 200
_WORTH_A_PROCESS_BYTES = 256 * KIB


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
            ends, size = await run_sync(self._measure, task_ids)
            gaps = await run_sync(self.index.gaps, ends)
            if wanted := [(self._archive.home.pack(task), *gap) for task, gap in gaps.items()]:
                # In a thread, much reading would hold the interpreter's lock against capture.
                run = anyio.to_process.run_sync if size > _WORTH_A_PROCESS_BYTES else run_sync
                await run_sync(self.index.add, await run(read_batches, wanted, os.getpid()))
                self._pending = dict.fromkeys(gaps) | self._pending

    def _scan(self) -> list[str]:
        catalogue = self._archive.catalogue
        counts, unsettled = catalogue.read(rows.document_counts), catalogue.read(rows.unsettled)
        gaps = self.index.gaps({task: count * DOCUMENT for task, count in counts.items()})
        return [*gaps, *(row.task_id for row in unsettled)]

    def _measure(self, task_ids: list[str]) -> tuple[dict[str, int], int]:
        """Where each task ends, and their size. A running task's row lags behind its pack."""
        ends, size = {}, 0
        for task_id in task_ids:
            row = self._archive.catalogue.read(rows.find, task_id)
            if row is None or task_id in self._archive.tombstones:
                continue
            count, used = row.document_count, row.used_bytes
            if not row.sealed:
                try:
                    totals = self._archive.task(task_id).pack.totals
                except TaskError:
                    continue
                count, used = totals.documents, totals.content_bytes
            ends[task_id], size = count * DOCUMENT, size + used
        return ends, size
