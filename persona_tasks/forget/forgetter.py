"""A forget in the running daemon: commit, stop the work, erase, and say honestly how far it got."""

import logging
from collections.abc import Iterable

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive import excerpts, provenance, rows
from persona_tasks.archive.ledger import Forgetting
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.forgetting import ForgetReceipt, Reach, Targets
from persona_tasks.contract.replies import extend
from persona_tasks.delegation.scheduler import Scheduler
from persona_tasks.forget.erasure import Eraser
from persona_tasks.forget.targets import take_aim, untraceable_task_count
from persona_tasks.search.index import Index
from persona_tasks.settings import Settings

log = logging.getLogger(__name__)

OUT_OF_REACH = ("parent_history", "model_provider", "workspace", "backups", "downloads")

_RETRY_SECONDS = 10


class Forgetter:
    def __init__(
        self, settings: Settings, archive: Archive, scheduler: Scheduler, index: Index
    ) -> None:
        self.eraser = Eraser(archive, scheduler.host, index)
        self._settings = settings
        self._archive = archive
        self._scheduler = scheduler

    def preview(self, targets: Targets) -> Reach:
        read, aim = self._archive.catalogue.read, take_aim(self._archive, targets)
        task_ids = _task_ids(read(provenance.reach, aim.seeds))
        return Reach(
            revoked_task_ids=task_ids,
            revoked_task_count=len(task_ids),
            revoked_record_ids=[each for task in task_ids for each in read(excerpts.of_task, task)],
            unmatched_targets=aim.unmatched,
            untraceable_task_count=untraceable_task_count(self._archive, aim),
            out_of_reach=self._out_of_reach(task_ids),
        )

    async def commit(self, targets: Targets) -> ForgetReceipt:
        aim = await run_sync(take_aim, self._archive, targets)
        untraceable = await run_sync(untraceable_task_count, self._archive, aim)
        with anyio.CancelScope(shield=True):  # once revoked, a task must not be left running
            nodes, record = await run_sync(self._archive.tombstones.forget, aim.seeds, untraceable)
            task_ids = _task_ids(nodes)
            await self._clean_up(task_ids)
        reach = Reach(
            revoked_task_ids=task_ids,
            revoked_task_count=len(task_ids),
            revoked_record_ids=record.record_ids if record else [],
            unmatched_targets=aim.unmatched,
            untraceable_task_count=untraceable,
            out_of_reach=await run_sync(self._out_of_reach, task_ids),
        )
        return self._receipt(reach, record)

    def past_receipt(self, record: Forgetting) -> ForgetReceipt:
        """Unmatched targets are not kept, since a mistyped one could be any text."""
        task_ids = _task_ids(record.nodes)
        reach = Reach(
            revoked_task_ids=task_ids,
            revoked_task_count=len(task_ids),
            revoked_record_ids=record.record_ids,
            unmatched_targets=[],
            untraceable_task_count=record.untraceable_task_count,
            out_of_reach=self._out_of_reach(task_ids),
        )
        return self._receipt(reach, record)

    async def keep_cleaning(self) -> None:
        """Finish what the last daemon left, and go on retrying whatever is unfinished."""
        while True:
            try:
                await self._clean_up(self.eraser.unfinished_task_ids)
            except Exception:
                log.exception("cleanup failed; trying again")
            await anyio.sleep(_RETRY_SECONDS)

    async def _clean_up(self, task_ids: list[str]) -> None:
        self.eraser.expect(task_ids)
        await self._scheduler.abandon(task_ids)
        await run_sync(self.eraser.erase, task_ids)

    def _receipt(self, reach: Reach, record: Forgetting | None) -> ForgetReceipt:
        unfinished = self.eraser.unfinished(reach.revoked_task_ids)
        return extend(
            reach,
            ForgetReceipt,
            forget_id=record.forget_id if record else None,
            forgotten_at=record.at if record else None,
            local_cleanup_complete=not unfinished,
            cleanup=unfinished,
        )

    def _out_of_reach(self, task_ids: list[str]) -> list[str]:
        sharing = {name for name, worker in self._settings.workers.items() if worker.shares_history}
        found = (self._archive.catalogue.read(rows.find, task_id) for task_id in task_ids)
        shares_history = sharing and any(row and row.worker in sharing for row in found)
        return [*OUT_OF_REACH, *(["worker_history"] if shares_history else [])]


def _task_ids(nodes: Iterable[str]) -> list[str]:
    return sorted(filter(ids.is_task_id, nodes))
