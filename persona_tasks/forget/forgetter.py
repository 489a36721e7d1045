"""A forget in the running daemon: commit, stop the work, erase, and say honestly how far it got."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.ledger import Forgetting
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.forgetting import ForgetReceipt, Reach, TargetRef, Targets, Unfinished
from persona_tasks.contract.replies import extend
from persona_tasks.features.learning import forgetting
from persona_tasks.features.remote import claims
from persona_tasks.features.search.index import SearchIndex
from persona_tasks.forget.consent import personas_reach
from persona_tasks.forget.erasure import Eraser
from persona_tasks.forget.targets import take_aim, untraceable_task_count
from persona_tasks.settings import Settings
from persona_tasks.system.jobs import attempt
from persona_tasks.tasks.scheduler import Scheduler

OUT_OF_REACH = ("parent_history", "model_provider", "workspace", "backups", "downloads")

_RETRY_SECONDS = 10


class Forgetter:
    def __init__(
        self, settings: Settings, archive: Archive, scheduler: Scheduler, index: SearchIndex
    ) -> None:
        self.eraser = Eraser(archive, scheduler.host, index)
        self._settings = settings
        self._archive = archive
        self._scheduler = scheduler

    def preview(self, targets: Targets) -> Reach:
        read, aim = self._archive.catalogue.read, take_aim(self._archive, targets)
        nodes = read(_reach_of(targets), aim.seeds)
        record_ids = [each for task in _task_ids(nodes) for each in read(excerpts.of_task, task)]
        untraceable = untraceable_task_count(self._archive, aim)
        return self._describe(nodes, record_ids, aim.unmatched, untraceable)

    async def commit(self, targets: Targets, *, is_owner: bool = True) -> ForgetReceipt:
        """Anyone else's forget raises NeedsOwner if that is for the owner to decide."""
        aim = await run_sync(take_aim, self._archive, targets)
        untraceable = await run_sync(untraceable_task_count, self._archive, aim)
        forget = self._archive.tombstones.forget
        session_ids = [ref.source_session_id for ref in targets.source_refs]
        reach = _reach_of(targets) if is_owner else partial(personas_reach, session_ids=session_ids)
        with anyio.CancelScope(shield=True):  # once revoked, a task must not be left running
            nodes, record = await run_sync(forget, aim.seeds, untraceable, reach)
            await self._clean_up(_task_ids(nodes))
        await self._scheduler.remote.until_erased(_task_ids(nodes))
        record_ids = record.record_ids if record else []
        reached = await run_sync(self._describe, nodes, record_ids, aim.unmatched, untraceable)
        return self._receipt(reached, record)

    def past_receipt(self, record: Forgetting) -> ForgetReceipt:
        """Unmatched targets are not kept, since a mistyped one could be any text."""
        reach = self._describe(record.nodes, record.record_ids, [], record.untraceable_task_count)
        return self._receipt(reach, record)

    async def keep_cleaning(self) -> None:
        """Finish what the last daemon left, and go on retrying whatever is unfinished."""
        while True:
            with attempt("cleaning up after a forget"):
                await self._clean_up(self.eraser.unfinished_task_ids)
            await anyio.sleep(_RETRY_SECONDS)

    async def _clean_up(self, task_ids: list[str]) -> None:
        self.eraser.expect(task_ids)
        await self._scheduler.abandon(task_ids)
        await run_sync(self.eraser.erase, task_ids)

    def _describe(
        self,
        nodes: Collection[str],
        record_ids: list[str],
        unmatched: list[str | TargetRef],
        untraceable: int,
    ) -> Reach:
        task_ids = _task_ids(nodes)
        exposed = self._archive.catalogue.read(forgetting.exposed, nodes)
        exposed_ids = [each for each in _task_ids(exposed) if each not in self._archive.tombstones]
        noted = self._archive.catalogue.read(forgetting.edit_conflicts)
        conflicts = [each for each in noted if each.candidate_id in nodes]
        remaining = {"exposed_tasks": exposed_ids, "published_files": conflicts}
        return Reach(
            revoked_task_ids=task_ids,
            revoked_task_count=len(task_ids),
            revoked_record_ids=record_ids,
            unmatched_targets=unmatched,
            untraceable_task_count=untraceable,
            exposed_task_ids=exposed_ids,
            erased_lesson_ids=sorted(filter(forgetting.is_lesson_id, nodes)),
            erased_counts=forgetting.counts(nodes),
            published_paths=self._archive.catalogue.read(forgetting.published_paths, nodes),
            edit_conflicts=conflicts,
            out_of_reach=[*self._out_of_reach(task_ids), *filter(remaining.get, remaining)],
        )

    def _receipt(self, reach: Reach, record: Forgetting | None) -> ForgetReceipt:
        unfinished = self.eraser.unfinished(reach.revoked_task_ids)
        read = self._archive.catalogue.read
        claimed = [each for each in reach.revoked_task_ids if read(claims.find, each)]
        unfinished += [Unfinished(task_id, "MACHINE_PENDING") for task_id in claimed]
        is_due = self._archive.catalogue.read(forgetting.is_compaction_due)
        if reach.erased_counts and (is_due or self._archive.tombstones.catalogue_is_behind):
            unfinished.append(Unfinished(None, "COMPACTION_DUE"))
        return extend(
            reach,
            ForgetReceipt,
            forget_id=record.forget_id if record else None,
            forgotten_at=record.at if record else None,
            local_cleanup_complete=not unfinished,
            cleanup=unfinished,
        )

    def _out_of_reach(self, task_ids: list[str]) -> list[str]:
        """A worker's settings count as they were at its task's start, and as they are now."""
        found = filter(None, (self._archive.catalogue.read(rows.find, each) for each in task_ids))
        shares_history = any(
            row.shares_history or self._settings.shares_history(row.worker) for row in found
        )
        return [*OUT_OF_REACH, *(["worker_history"] if shares_history else [])]


def _reach_of(targets: Targets) -> Callable[[Db, Iterable[str]], set[str]]:
    return forgetting.reach_with_exposed if targets.include_exposed else provenance.reach


def _task_ids(nodes: Iterable[str]) -> list[str]:
    return sorted(filter(ids.is_task_id, nodes))
