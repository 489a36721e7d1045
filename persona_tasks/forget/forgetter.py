"""A forget in the running daemon: commit, stop the work, erase, and say honestly how far it got."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.ledger import Forgetting
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.forgetting import ForgetReceipt, Reach, TargetRef, Targets
from persona_tasks.contract.replies import extend
from persona_tasks.forget.consent import personas_reach
from persona_tasks.forget.erasure import Eraser
from persona_tasks.forget.hooks import ForgetHooks
from persona_tasks.forget.targets import take_aim, untraceable_task_count
from persona_tasks.settings import Settings
from persona_tasks.system.jobs import Job
from persona_tasks.tasks.scheduler import Scheduler

OUT_OF_REACH = ("parent_history", "model_provider", "workspace", "backups", "downloads")

_RETRY_SECONDS = 10


class Forgetter:
    def __init__(
        self,
        settings: Settings,
        archive: Archive,
        scheduler: Scheduler,
        hooks: Sequence[ForgetHooks],
    ) -> None:
        self.eraser = Eraser(archive, scheduler.runners, hooks)
        # It finishes what the last daemon left, and retries whatever is unfinished.
        self.cleaning = Job("cleaning up after a forget", self._clean_up_rest, _RETRY_SECONDS)
        self._hooks = hooks
        self._settings = settings
        self._archive = archive
        self._scheduler = scheduler

    def preview(self, targets: Targets) -> Reach:
        read, aim = self._archive.catalogue.read, take_aim(self._archive, targets, self._hooks)
        nodes = read(self._reach, aim.seeds, targets)
        record_ids = [each for task in _task_ids(nodes) for each in read(excerpts.of_task, task)]
        untraceable = untraceable_task_count(self._archive, aim)
        return self._describe(nodes, record_ids, aim.unmatched, untraceable)

    async def commit(self, targets: Targets, *, is_owner: bool = True) -> ForgetReceipt:
        """Anyone else's forget raises NeedsOwner if that is for the owner to decide."""
        aim = await run_sync(take_aim, self._archive, targets, self._hooks)
        untraceable = await run_sync(untraceable_task_count, self._archive, aim)
        forget = self._archive.tombstones.forget
        session_ids = [ref.source_session_id for ref in targets.source_refs]
        reach = (
            partial(self._reach, targets=targets)
            if is_owner
            else partial(personas_reach, session_ids=session_ids, hooks=self._hooks)
        )
        with anyio.CancelScope(shield=True):  # once revoked, a task must not be left running
            nodes, record = await run_sync(forget, aim.seeds, untraceable, reach)
            await self._clean_up(_task_ids(nodes))
        for hook in self._hooks:
            await hook.until_erased(_task_ids(nodes))
        record_ids = record.record_ids if record else []
        reached = await run_sync(self._describe, nodes, record_ids, aim.unmatched, untraceable)
        return await run_sync(self._receipt, reached, record)

    def past_receipt(self, record: Forgetting) -> ForgetReceipt:
        """Unmatched targets are not kept, since a mistyped one could be any text."""
        reach = self._describe(record.nodes, record.record_ids, [], record.untraceable_task_count)
        return self._receipt(reach, record)

    def leave_to_owner(self, targets: Targets) -> None:
        seeds = take_aim(self._archive, targets, self._hooks).seeds
        if not any(hook.ask_owner(targets, seeds) for hook in self._hooks):
            raise TaskError(
                Code.FORBIDDEN, "That reaches beyond your work. Ask the owner to forget it."
            )

    def _reach(self, db: Db, seeds: Iterable[str], targets: Targets) -> set[str]:
        """An exposed task can take further records with it, which expose further tasks."""
        reached = provenance.reach(db, seeds)
        while targets.include_exposed and (more := self._exposed(db, reached)):
            reached |= provenance.reach(db, more)
        return reached

    def _exposed(self, db: Db, nodes: Collection[str]) -> set[str]:
        return {task_id for hook in self._hooks for task_id in hook.exposed_tasks(db, nodes)}

    async def _clean_up_rest(self) -> None:
        await self._clean_up(self.eraser.unfinished_task_ids)

    async def _clean_up(self, task_ids: list[str]) -> None:
        self.eraser.expect(task_ids)
        await self._scheduler.abandon(task_ids)
        if task_ids:  # a patch that is being applied lies in the home until that is done
            await run_sync(self._scheduler.applier.await_turn)
        await run_sync(self.eraser.erase, task_ids)

    def _describe(
        self,
        nodes: Collection[str],
        record_ids: list[str],
        unmatched: list[str | TargetRef],
        untraceable: int,
    ) -> Reach:
        task_ids = _task_ids(nodes)
        exposed = self._archive.catalogue.read(self._exposed, nodes)
        exposed_ids = [each for each in _task_ids(exposed) if each not in self._archive.tombstones]
        reach = Reach(
            revoked_task_ids=task_ids,
            revoked_task_count=len(task_ids),
            revoked_record_ids=record_ids,
            unmatched_targets=unmatched,
            untraceable_task_count=untraceable,
            exposed_task_ids=exposed_ids,
            out_of_reach=self._out_of_reach(task_ids)
            + (["host_memory"] if record_ids else [])
            + (["exposed_tasks"] if exposed_ids else []),
        )
        for hook in self._hooks:
            reach = hook.describe(reach, nodes)
        return reach

    def _receipt(self, reach: Reach, record: Forgetting | None) -> ForgetReceipt:
        unfinished = self.eraser.unfinished(reach.revoked_task_ids)
        unfinished += [each for hook in self._hooks for each in hook.unfinished(reach)]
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


def _task_ids(nodes: Iterable[str]) -> list[str]:
    return sorted(filter(ids.is_task_id, nodes))
