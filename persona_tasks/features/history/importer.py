"""Runs imports, one at a time: helper processes write drafts, which are stored in order."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError, storage_error
from persona_tasks.contract.limits import MIB
from persona_tasks.daemon.plugin import Core
from persona_tasks.features.history import tables
from persona_tasks.features.history.contract import Problem, Progress
from persona_tasks.features.history.drafting import Order, calls_in, write_drafts
from persona_tasks.features.history.planning import Plan, Session, make_plan
from persona_tasks.features.history.storing import Batch, Room
from persona_tasks.system import helpers
from persona_tasks.system.disk import TEMPORARY_SUFFIX

log = logging.getLogger(__name__)

_BATCH_BYTES, _BATCH_SESSIONS = 16 * MIB, 64
_REMEMBERED_RUNS = 16


@dataclass
class Run:
    import_id: str = field(default_factory=lambda: ids.mint("import"))
    plan: Plan = field(default_factory=Plan)
    counts: Counter[str] = field(default_factory=Counter)
    read_bytes: int = 0
    error: str | None = None
    done: anyio.Event = field(default_factory=anyio.Event)

    def progress(self) -> Progress:
        problems, is_done = list(self.plan.problems), self.done.is_set()
        outcomes = Counter(each.outcome for each in problems)
        return Progress(
            import_id=self.import_id,
            done=is_done,
            read_bytes=self.read_bytes,
            total_bytes=sum(each.source.size for each in self.plan.sessions),
            imported=self.counts["imported"],
            updated=self.counts["updated"],
            unchanged=self.counts["unchanged"] + self.plan.unchanged,
            skipped=outcomes["skipped"],
            failed=outcomes["failed"],
            problems=problems if is_done else [],
            error=self.error,
        )


class Importer:
    def __init__(self, core: Core) -> None:
        self.runs: list[Run] = []  # the owner's latest
        self._core, self._archive = core, core.archive
        self._turn = anyio.Lock()
        self._drafting: set[anyio.Event] = set()  # each is set once its batch has no drafts left

    def start(self, paths: Sequence[str] | None) -> Run:
        run = Run()
        self.runs = [*self.runs[-_REMEMBERED_RUNS:], run]
        self._core.background.start_soon(self._report, run, paths)
        return run

    async def keep_up(self) -> None:
        await self._perform(Run(), None)

    async def until_drafts_are_gone(self) -> None:
        """Those that exist now, which may hold what has just been forgotten."""
        for each in list(self._drafting):
            await each.wait()

    async def _report(self, run: Run, paths: Sequence[str] | None) -> None:
        try:
            await self._perform(run, paths)
        except Exception as error:
            log.exception("an import failed")
            run.error = _in_words(error)
        finally:
            run.done.set()

    async def _perform(self, run: Run, paths: Sequence[str] | None) -> None:
        async with self._turn:
            run.plan = await run_sync(make_plan, self._archive, paths)
            for each in run.plan.forgotten:
                reading = partial(calls_in, each.source, each.head, each.task_id)
                calls = await helpers.run(reading, each.source.size)
                await run_sync(self._archive.catalogue.write, _note_forgotten, each, calls)
            for wave in _waves(run.plan.sessions):
                await self._import_wave(run, wave)

    async def _import_wave(self, run: Run, sessions: list[Session]) -> None:
        under_way, earlier = anyio.Semaphore(helpers.COUNT + 1), None
        async with anyio.create_task_group() as tasks:
            for batch in _batches(sessions):
                await under_way.acquire()
                stored = anyio.Event()
                tasks.start_soon(self._import_batch, run, batch, earlier, stored, under_way.release)
                earlier = stored

    async def _import_batch(
        self,
        run: Run,
        sessions: list[Session],
        earlier: anyio.Event | None,
        stored: anyio.Event,
        make_way: Callable[[], None],
    ) -> None:
        size, orders = sum(each.source.size for each in sessions), list[Order]()
        self._drafting.add(stored)
        try:
            await run_sync(self._order, run.plan, sessions, orders)
            secrets = await run_sync(self._core.settings.secrets, self._archive.home)
            drafts = await helpers.run(partial(write_drafts, orders, secrets), size)
            if earlier:
                await earlier.wait()
            batch = await run_sync(Batch, self._archive, run.plan)
            await run_sync(batch.store, list(zip(orders, drafts, strict=True)))
        finally:
            for order in orders:
                order.draft.unlink(missing_ok=True)
            self._drafting.remove(stored)
            stored.set()
            make_way()
        run.counts += batch.counts
        run.read_bytes += size
        for task_id in batch.task_ids:
            self._core.scheduler.tracker.tell_of_documents(task_id)

    def _order(self, plan: Plan, sessions: list[Session], orders: list[Order]) -> None:
        """The drafts are made here, so that a helper which outlives the daemon can make none."""
        home, room = self._archive.home, Room(self._archive)
        for each in sessions:
            is_new = self._archive.catalogue.read(rows.find, each.task_id) is None
            try:
                room.refuse_without(each.source.size if is_new else 0, is_new=is_new)
            except TaskError as error:
                plan.problems.append(Problem(each.source.name, "failed", error.message))
                continue
            draft = home.packs / f"{ids.mint('task')}.pack{TEMPORARY_SUFFIX}"
            stored = None if is_new else home.pack(each.task_id)
            orders.append(Order(each.source, each.head, each.task_id, draft, stored, room.bytes))
            draft.touch(0o600)


def _note_forgotten(db: Db, session: Session, calls: list[int]) -> None:
    tables.count_calls(db, calls, session.task_id)
    tables.note_source(db, session.source.key, session.source.stamp, session.task_id)


def _waves(sessions: Iterable[Session]) -> list[list[Session]]:
    """A second file of one session must wait until the first is stored."""
    waves: dict[int, list[Session]] = {}
    seen = Counter[str]()
    for each in sessions:
        waves.setdefault(seen[each.task_id], []).append(each)
        seen[each.task_id] += 1
    return list(waves.values())


def _batches(sessions: Iterable[Session]) -> Iterator[list[Session]]:
    batch, size = list[Session](), 0
    for each in sessions:
        batch.append(each)
        size += each.source.size
        if size >= _BATCH_BYTES or len(batch) == _BATCH_SESSIONS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _in_words(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _in_words(error.exceptions[0])
    if isinstance(error, OSError | sqlite3.OperationalError):
        error = storage_error(error)
    return error.message if isinstance(error, TaskError) else "It failed. daemon.log has why."
