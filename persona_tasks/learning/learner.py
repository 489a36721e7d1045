"""Learning's background work: read each ended task once, and distil when it is time."""

import contextlib
import logging
import re
from collections.abc import Callable

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import Db
from persona_tasks.archive.rows import TaskRow
from persona_tasks.archive.store import Archive
from persona_tasks.archive.task import TaskArchive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.terms import Author, Job, SignalOrigin
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.delegation.scheduler import Scheduler
from persona_tasks.learning import distilling, rings, rules, signals, uses
from persona_tasks.learning.desk import Actor, Desk, Tx
from persona_tasks.learning.excerpts import ExcerptIndex
from persona_tasks.learning.tables import DISTILLATIONS, RINGS
from persona_tasks.settings import Settings
from persona_tasks.text import without_briefing

log = logging.getLogger(__name__)

_IDLE_SECONDS = 60
_AT_ONCE = 20
_LESSON_ID = re.compile(r"lesson-[0-9a-f]{32}")


class Learner:
    def __init__(self, settings: Settings, archive: Archive, scheduler: Scheduler) -> None:
        self.excerpts = ExcerptIndex(archive)
        self._desk = Desk(archive, settings.learning, Actor(Author.RULE))
        self._has_webhook = settings.webhook_url is not None
        self._scheduler = scheduler
        self._wake = anyio.Event()
        self._examining = anyio.Lock()
        self._starting = anyio.Lock()

    def wake(self) -> None:
        self._wake.set()

    async def keep_learning(self) -> None:
        while True:
            self._wake = anyio.Event()
            try:
                await self.catch_up()
                await self._distil_if_due()
            except Exception:
                log.exception("learning's background work failed; trying again later")
            with anyio.move_on_after(_IDLE_SECONDS):
                await self._wake.wait()

    async def catch_up(self) -> None:
        """Return once every task that has ended has been read."""
        while self._desk.settings.enabled and self._desk.archive.catalogue.read(_unexamined):
            async with self._examining:
                await run_sync(self._examine_some)

    async def distil(self, job: Job) -> str | None:
        """Start a run, and return its task. None if there is nothing to read."""
        async with self._starting:
            desk = self._desk
            if obstacle := desk.read(distilling.obstacle, desk.settings, ids.now(), is_asked=True):
                raise TaskError(Code.LEARN_INVALID_TRANSITION, obstacle)
            order = await run_sync(distilling.order_for, desk, job)
            return (await self._scheduler.create(order))[0] if order else None

    async def _distil_if_due(self) -> None:
        def is_time(db: Db) -> bool:
            settings, now = self._desk.settings, ids.now()
            is_due = distilling.is_due(db, settings, now)
            return is_due and not distilling.obstacle(db, settings, now, is_asked=False)

        if not self._desk.settings.distiller:
            return
        if await run_sync(lambda: self._desk.read(is_time)):
            await self.distil(Job.INCREMENTAL)

    def _examine_some(self) -> None:
        writes = {task_id: self._examine(task_id) for task_id in self._desk.read(_unexamined)}

        def commit(tx: Tx) -> None:
            for task_id, write in writes.items():
                # A forget takes the row, and with it the right to write anything about the task.
                if tx.db.execute("DELETE FROM unexamined WHERE task_id = ?", (task_id,)).rowcount:
                    with contextlib.suppress(TaskError), tx.undone_on_failure():
                        write(tx)

        if writes:
            self._desk.write(commit)

    def _examine(self, task_id: str) -> Callable[[Tx], None]:
        """Read the task's pack, and return what to write."""
        archive = self._desk.archive
        row, task = archive.row(task_id), archive.task(task_id)
        if run := self._desk.read(DISTILLATIONS.find, task_id):
            report = _report(task, row)
            return lambda tx: distilling.finish(tx, run, report, has_webhook=self._has_webhook)
        try:
            receipt = task.receipt
            seen = [] if row.origin is Origin.LEARNING else list(rules.in_task(task.reader(), row))
        except (TaskError, OSError):  # it is forgotten or damaged
            return lambda _: None
        report = _report(task, row) if receipt.lesson_ids else None
        named = _LESSON_ID.findall(without_briefing(report or ""))

        def write(tx: Tx) -> None:
            rings.answer_for_task(tx, task_id, allow=False)  # if it ended without consent
            ring_id = receipt.ring_id if RINGS.find(tx.db, receipt.ring_id or "") else None
            uses.adopt(tx, ring_id or task_id, set(named) & set(receipt.lesson_ids))
            there = tx.by(project=receipt.workspace)
            for kind, summary, cited in seen:
                signals.catch(there, kind, SignalOrigin.TASK, summary, cited, ring_id=ring_id)

        return write


def _unexamined(db: Db) -> list[str]:
    found = db.execute("SELECT task_id FROM unexamined ORDER BY rowid LIMIT ?", (_AT_ONCE,))
    return [task_id for (task_id,) in found]


def _report(task: TaskArchive, row: TaskRow) -> str | None:
    """The end of a completed task's report."""
    try:
        note, reader = task.pack.notes.report, task.reader()
        if row.status is not Status.COMPLETED:
            return None
        if note is None:
            return ""
        document, most = reader.document(note.ordinal), distilling.MAX_OUTPUT_CHARS
        return reader.text(document, max(0, (document.entry.chars or 0) - most), most)
    except (TaskError, OSError):
        return None
