"""Commits changes of a task's status, holds what it asks and does now, and wakes whoever waits."""

from collections.abc import Callable, Sequence
from functools import partial

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.activity import Activity, Attention, Stall
from persona_tasks.contract.approvals import Approval, AwaitedApproval
from persona_tasks.contract.errors import daemon_stopped
from persona_tasks.contract.terms import Status
from persona_tasks.tasks.hooks import TaskHooks
from persona_tasks.tasks.states import TERMINAL, Move, advance, has_ended

_NO_ACTIVITY = Activity()
_KEPT_ANSWERS = 1000


def change(db: Db, /, task_id: str, move: Move | None, **columns: object) -> None:
    row = rows.get(db, task_id)
    if move and row.status not in TERMINAL:
        columns["status"] = advance(row.status, move)
    if any(getattr(row, name) != value for name, value in columns.items()):
        rows.update(db, task_id, updated_at=ids.now(), **columns)


def _has_ended(row: rows.TaskRow) -> bool:
    return has_ended(row.status, row.capture)


class StatusTracker:
    def __init__(self, archive: Archive, hooks: Sequence[TaskHooks]) -> None:
        self.answers: dict[str, bool] = {}  # the latest requests, and whether each was allowed
        self._archive = archive
        self._hooks = hooks
        self._approvals: dict[str, list[Approval]] = {}
        self._activities: dict[str, Activity] = {}
        self._heard: dict[str, set[tuple[Stall, str]]] = {}  # each stall with who has heard of it
        self._changed = anyio.Event()
        self._is_closed = False
        self._is_stopped = False

    async def row(self, task_id: str) -> rows.TaskRow:
        return await run_sync(self._archive.row, task_id)

    async def commit(self, task_id: str, move: Move | None = None, **columns: object) -> None:
        def turn(db: Db) -> None:
            before = rows.get(db, task_id)
            change(db, task_id, move, **columns)
            after = rows.get(db, task_id)
            if _has_ended(after) and not _has_ended(before):
                self.tell(db, task_id, after.status, after.capture)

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

    def note_answer(self, approval_id: str, *, allowed: bool) -> None:
        self.answers[approval_id] = allowed
        if len(self.answers) > _KEPT_ANSWERS:
            del self.answers[next(iter(self.answers))]

    def activity(self, task_id: str) -> Activity:
        is_known = task_id not in self._archive.tombstones
        return (is_known and self._activities.get(task_id)) or _NO_ACTIVITY

    def show_activity(self, task_id: str, activity: Activity) -> None:
        def news(of: Activity) -> object:
            return (of.question, of.stall, of.deliveries, of.takes_messages)

        is_news = news(activity) != news(self.activity(task_id))
        self._activities[task_id] = activity
        if is_news:
            self.announce()

    def let_go(self, task_id: str) -> None:
        self._activities.pop(task_id, None)
        self._heard.pop(task_id, None)
        self.show_approvals(task_id, [])

    def attention(self, task_id: str) -> Attention | None:
        for approval in self.approvals(task_id):
            return AwaitedApproval(approval.approval_id, approval.expires_at)
        activity = self.activity(task_id)
        return activity.question or activity.stall

    def note_heard(self, task_id: str, attention: object, listener: str) -> None:
        """A stall ends one wait of each listener."""
        if isinstance(attention, Stall) and task_id in self._activities:
            self._heard.setdefault(task_id, set()).add((attention, listener))

    def tell(self, db: Db, task_id: str, status: str, occasion: str = "") -> None:
        """Give the features news of a task. The same news has the same `occasion`."""
        for hook in self._hooks:
            hook.on_news(db, task_id, status, occasion)

    async def tell_of_attention(self, task_id: str, status: Status, occasion: str) -> None:
        await run_sync(self._archive.catalogue.write, self.tell, task_id, status, occasion)
        self.announce()

    def tell_of_documents(self, task_id: str) -> None:
        for hook in self._hooks:
            hook.on_archived(task_id)

    def announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def has_ended(self, task_id: str) -> bool:
        return _has_ended(self._archive.row(task_id)) or task_id in self._archive.tombstones

    def is_ready(self, task_id: str, listener: str) -> bool:
        attention = self.attention(task_id)
        is_news = attention and (attention, listener) not in self._heard.get(task_id, ())
        return bool(is_news) or self.has_ended(task_id)

    async def wait(self, condition: Callable[[], bool], seconds: float) -> None:
        """Wait at most this long for a condition, which is checked in a thread at each change."""
        with anyio.move_on_after(seconds):
            while seconds and not self._is_closed:
                changed = self._changed
                if await run_sync(condition):
                    return
                await changed.wait()

    async def wait_until_ready(self, task_id: str, listener: str, seconds: float) -> None:
        await self.wait(lambda: self.is_ready(task_id, listener), seconds)
        if seconds:
            self.note_heard(task_id, self.attention(task_id), listener)

    def refuse_if_stopped(self) -> None:
        """Fail a wait after `stop`: to go on would start a new daemon, and the queued work."""
        if self._is_stopped:
            raise daemon_stopped()

    def close(self, *, for_good: bool) -> None:
        """End every wait, so that callers get an answer before the daemon leaves."""
        self._is_closed, self._is_stopped = True, for_good
        self.announce()
