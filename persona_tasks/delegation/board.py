"""Commits changes of a task's state, and wakes whoever waits for one."""

from collections.abc import Callable
from functools import partial

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive import rows
from persona_tasks.archive.catalogue import Db
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import daemon_stopped
from persona_tasks.delegation.states import TERMINAL, Move, advance, is_ready


def change(db: Db, /, task_id: str, move: Move | None, **columns: object) -> None:
    row = rows.get(db, task_id)
    if move and row.status not in TERMINAL:
        columns["status"] = advance(row.status, move)
    if any(getattr(row, name) != value for name, value in columns.items()):
        rows.update(db, task_id, updated_at=ids.now(), **columns)


class Board:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._changed = anyio.Event()
        self._is_closed = False
        self._is_stopped = False

    async def commit(self, task_id: str, move: Move | None = None, **columns: object) -> None:
        write = partial(self._archive.catalogue.write, change, task_id, move, **columns)
        await run_sync(self._archive.reserve.backing, write)
        self.announce()

    def announce(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def is_ready(self, task_id: str) -> bool:
        row = self._archive.row(task_id)
        return is_ready(row.status, row.capture) or task_id in self._archive.tombstones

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
