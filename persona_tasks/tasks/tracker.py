"""Commits changes of a task's state, and wakes whoever waits for one."""

from collections.abc import Callable
from functools import partial

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.approvals import Approval
from persona_tasks.contract.errors import daemon_stopped
from persona_tasks.contract.terms import Status
from persona_tasks.features.webhook import notices
from persona_tasks.tasks.states import TERMINAL, Move, advance, has_ended


def change(db: Db, /, task_id: str, move: Move | None, **columns: object) -> None:
    row = rows.get(db, task_id)
    if move and row.status not in TERMINAL:
        columns["status"] = advance(row.status, move)
    if any(getattr(row, name) != value for name, value in columns.items()):
        rows.update(db, task_id, updated_at=ids.now(), **columns)


def _has_ended(row: rows.TaskRow) -> bool:
    return has_ended(row.status, row.capture)


class StatusTracker:
    def __init__(self, archive: Archive, *, has_webhook: bool) -> None:
        self._archive = archive
        self._has_webhook = has_webhook
        self._approvals: dict[str, list[Approval]] = {}
        self._changed = anyio.Event()
        self._is_closed = False
        self._is_stopped = False

    async def commit(self, task_id: str, move: Move | None = None, **columns: object) -> None:
        def turn(db: Db) -> None:
            before = rows.get(db, task_id)
            change(db, task_id, move, **columns)
            after = rows.get(db, task_id)
            if self._has_webhook and _has_ended(after) and not _has_ended(before):
                notices.add(db, task_id, after.status, after.capture)

        await run_sync(self._archive.reserve.backing, partial(self._archive.catalogue.write, turn))
        self.announce()

    def approvals(self, task_id: str) -> list[Approval]:
        return [] if task_id in self._archive.tombstones else self._approvals.get(task_id, [])

    def show_approvals(self, task_id: str, approvals: list[Approval]) -> None:
        if approvals != self._approvals.get(task_id, []):
            self._approvals[task_id] = approvals
            if not approvals:
                del self._approvals[task_id]
            self.announce()

    async def notify(self, approval: Approval, status: Status) -> None:
        if self._has_webhook:
            news = (approval.task_id, status, approval.approval_id)
            await run_sync(self._archive.catalogue.write, notices.add, *news)

    def announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def has_ended(self, task_id: str) -> bool:
        return _has_ended(self._archive.row(task_id)) or task_id in self._archive.tombstones

    def is_ready(self, task_id: str) -> bool:
        return self.has_ended(task_id) or bool(self.approvals(task_id))

    async def wait(self, condition: Callable[[], bool], seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while not (condition() or self._is_closed):
                await self._changed.wait()

    async def wait_until_ready(self, task_id: str, seconds: float) -> None:
        await self.wait(lambda: self.is_ready(task_id), seconds)

    def refuse_if_stopped(self) -> None:
        """A caller that went on waiting would start a new daemon, and with it the queued work."""
        if self._is_stopped:
            raise daemon_stopped()

    def close(self, *, for_good: bool) -> None:
        """End every wait, so that callers get an answer before the daemon leaves."""
        self._is_closed, self._is_stopped = True, for_good
        self.announce()
