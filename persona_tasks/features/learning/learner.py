"""Learning's background work: read each ended task once, and distil when it is time."""

import json
import logging
import math
import re
import sqlite3
from collections.abc import Callable

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue.database import Catalogue, Db, get_property, set_property
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.store import Archive
from persona_tasks.archive.task import TaskArchive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.features.learning.contract.records import Distillation
from persona_tasks.features.learning.contract.terms import Author, DistilMode, SignalOrigin
from persona_tasks.features.learning.distilling import distilling
from persona_tasks.features.learning.goals import rings
from persona_tasks.features.learning.lessons import uses
from persona_tasks.features.learning.recall.excerpts import ExcerptIndex
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.features.learning.signals import rules, signals
from persona_tasks.features.learning.store import Actor, LearningStore, Tx
from persona_tasks.features.learning.tables import DISTILLATIONS, RINGS
from persona_tasks.features.webhook.notices import DISTILLED
from persona_tasks.settings import Settings
from persona_tasks.system import jobs, projects
from persona_tasks.system.jobs import Job
from persona_tasks.system.text import without_briefing
from persona_tasks.tasks.scheduler import Admission, Scheduler

log = logging.getLogger(__name__)

_IDLE_SECONDS = 60
_AT_ONCE = 20
_ON_SINCE = "learning_on_since"  # a time, or inf while it is off
_LESSON_ID = re.compile(r"lesson-[0-9a-f]{32}")


class Learner:
    def __init__(self, settings: Settings, archive: Archive, scheduler: Scheduler) -> None:
        self.excerpts = ExcerptIndex(archive)
        self._store = LearningStore(archive, learning_of(settings), Actor(Author.RULE))
        self._scheduler = scheduler
        self._on_since = _note_setting(archive.catalogue, enabled=learning_of(settings).enabled)
        self._watches: dict[str, rules.Watch] = {}  # the tasks that are read in part
        self.job = Job("learning from tasks", self._round, _IDLE_SECONDS)
        self._examining = anyio.Lock()
        self._starting = anyio.Lock()

    async def _round(self) -> None:
        await self.catch_up()
        with jobs.attempt("reading long tasks for signals"):
            while self._watches:
                async with self._examining:
                    await run_sync(self._examine_some, list(self._watches)[:1])
                await self.catch_up()
        with jobs.attempt("starting a distillation"):
            await self._distil_if_due()

    async def catch_up(self) -> None:
        """Return once every task that has ended has been read, or if it is long, begun."""

        def waiting() -> list[str]:
            return self._store.archive.catalogue.read(_unexamined, list(self._watches))

        if not self._store.settings.enabled:
            return
        with jobs.attempt("reading tasks for signals"):
            while await run_sync(waiting):
                async with self._examining:
                    await run_sync(lambda: self._examine_some(waiting()))

    async def distil(self, mode: DistilMode) -> str | None:
        """Start a run, and return its task. None if there is nothing to read."""
        await run_sync(self._refuse_if_hindered)
        if (order := await run_sync(distilling.order_for, self._store, mode)) is None:
            return None
        admission = await run_sync(self._scheduler.prepare, order)
        assert isinstance(admission, Admission)  # it has no caller, so it is never a repeat
        async with self._starting:
            await run_sync(self._refuse_if_hindered)  # another run may have begun meanwhile
            return (await self._scheduler.admit(admission))[0]

    def _refuse_if_hindered(self) -> None:
        store = self._store
        if obstacle := store.read(distilling.obstacle, store.settings, ids.now(), is_asked=True):
            raise TaskError(Code.LEARN_INVALID_TRANSITION, obstacle)

    async def _distil_if_due(self) -> None:
        def is_time(db: Db) -> bool:
            settings, now = self._store.settings, ids.now()
            is_due = distilling.is_due(db, settings, now)
            return is_due and not distilling.obstacle(db, settings, now, is_asked=False)

        if not self._store.settings.distiller:
            return
        if await run_sync(lambda: self._store.read(is_time)):
            await self.distil(DistilMode.INCREMENTAL)

    def _examine_some(self, task_ids: list[str]) -> None:
        writes = {each: write for each in task_ids if (write := self._examine(each))}

        def commit(tx: Tx) -> None:
            for task_id, write in writes.items():
                # A forget takes the row, and with it the right to write anything about the task.
                if tx.db.execute("DELETE FROM unexamined WHERE task_id = ?", (task_id,)).rowcount:
                    try:
                        with tx.undone_on_failure():
                            write(tx)
                    except TaskError:
                        log.exception("what %s teaches was refused", task_id)

        if writes:
            self._store.write(commit)
        for task_id in writes:
            self._watches.pop(task_id, None)

    def _examine(self, task_id: str) -> Callable[[Tx], None] | None:
        """Read on in the task's pack. Once that is done, return what to write."""
        archive, watch = self._store.archive, self._watches.get(task_id)
        run = self._store.read(DISTILLATIONS.find, task_id)
        try:
            row, task = archive.row(task_id), archive.task(task_id)
            receipt, reader, seen = task.receipt, task.reader(), []
            ended_at, check = task.pack.notes.ended_at or row.updated_at, task.pack.notes.check
            if row.origin is not Origin.LEARNING and ended_at >= self._on_since:
                watch = watch or rules.Watch(reader)
                if not watch.read_on(reader):
                    self._watches[task_id] = watch
                    return None
                seen = [*watch.sightings(reader, row), *rules.in_check(reader, check)]
            judged = rules.check_evidence(reader, check) if check and receipt.ring_id else ()
            report = _report(task, row) if run or receipt.lesson_ids else None
        except Exception:  # one damaged task must not keep the others from being read
            if task_id not in archive.tombstones:
                log.exception("cannot read %s for signals", task_id)
            return self._finishing(run, None) if run else lambda _: None
        if run:
            return self._finishing(run, report)
        project = receipt.workspace and projects.project_of(receipt.workspace)
        named = _LESSON_ID.findall(without_briefing(report or ""))

        def write(tx: Tx) -> None:
            rings.answer_for_task(tx, task_id, allow=False)  # if it ended without consent
            ring_id = receipt.ring_id if RINGS.find(tx.db, receipt.ring_id or "") else None
            uses.adopt(tx, ring_id or task_id, set(named) & set(receipt.lesson_ids))
            if ring_id and check:
                rings.settle(tx, ring_id, check, judged)
            there = tx.by(project=project)
            for kind, summary, cited in seen:
                signals.catch(there, kind, SignalOrigin.TASK, summary, cited, ring_id=ring_id)

        return write

    def _finishing(self, run: Distillation, report: str | None) -> Callable[[Tx], None]:
        def write(tx: Tx) -> None:
            finished = distilling.finish(tx, run, report)
            if finished.lesson_ids or finished.change_ids:
                self._scheduler.tracker.tell(tx.db, run.task_id, DISTILLED)

        return write


def _note_setting(catalogue: Catalogue, *, enabled: bool) -> float:
    """Record that learning was turned on or off, and return since when it has been on."""
    since = float(catalogue.read(get_property, _ON_SINCE) or 0)
    if enabled != math.isfinite(since):
        since = ids.now() if enabled else math.inf
        try:
            catalogue.write(set_property, _ON_SINCE, str(since))
        except sqlite3.OperationalError:  # on a full disk the daemon must still start, to forget
            log.exception("cannot record that learning was turned on or off")
    return since


def _unexamined(db: Db, but: list[str]) -> list[str]:
    found = db.execute(
        "SELECT task_id FROM unexamined WHERE task_id NOT IN (SELECT value FROM json_each(?)) "
        "ORDER BY rowid LIMIT ?",
        (json.dumps(but), _AT_ONCE),
    )
    return [task_id for (task_id,) in found]


def _report(task: TaskArchive, row: TaskRow) -> str | None:
    """The end of a completed task's report."""
    note, reader = task.pack.notes.report, task.reader()
    if row.status is not Status.COMPLETED:
        return None
    if note is None:
        return ""
    document, most = reader.document(note.ordinal), distilling.MAX_OUTPUT_CHARS
    return reader.text(document, max(0, (document.entry.chars or 0) - most), most)
