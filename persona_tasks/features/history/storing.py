"""Puts a batch of drafts into the archive. It blocks, and only one batch is stored at a time."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from persona_tasks.archive import provenance
from persona_tasks.archive.budget import PRUNE
from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.file import load_pack
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.history import tables
from persona_tasks.features.history.contract import Problem
from persona_tasks.features.history.drafting import Draft, Order
from persona_tasks.features.history.planning import FORGOTTEN, PRUNED, Plan
from persona_tasks.features.history.summary import with_usage

_CUT = "Its last line is cut short, and comes with the next import once it is whole."
_GONE = {Code.SOURCE_REVOKED: FORGOTTEN, Code.PRUNED: PRUNED}


class Room:
    """What is left of the budgets for imports."""

    def __init__(self, archive: Archive) -> None:
        held, limits = archive.catalogue.read(rows.held, is_imported=True), archive.budget.limits
        self.tasks = limits.max_import_tasks - held.tasks
        self.bytes = limits.max_import_bytes - held.used_bytes

    def refuse_without(self, size: int, *, is_new: bool) -> None:
        if size > self.bytes or (is_new and self.tasks <= 0):
            name, option = ("Bytes", "bytes SIZE") if size > self.bytes else ("Tasks", "tasks N")
            raise TaskError(
                Code.IMPORT_CAPACITY,
                f"It does not fit within maxImport{name}. Raise that with `persona-tasks limits "
                f"--max-import-{option}`, or run `{PRUNE} --origin import`.",
            )


class Batch:
    def __init__(self, archive: Archive, plan: Plan) -> None:
        self.counts = Counter[str]()
        self.task_ids: list[str] = []  # those with new documents
        self._archive, self._plan, self._room = archive, plan, Room(archive)
        self._new: dict[str, Path] = {}
        self._done: list[tuple[Order, Draft | None]] = []  # None: it is forgotten
        self._counted: dict[int, str] = {}  # the calls of this batch, with their tasks
        self._sharing: dict[str, set[str]] = {}

    def store(self, results: Sequence[tuple[Order, Draft | Problem]]) -> None:
        for order, result in results:
            if isinstance(result, Problem):
                self._plan.problems.append(result)
                continue
            try:
                self._add(order, result, is_last=order is results[-1][0])
            except TaskError as error:
                self._refuse(order, error.code, error.message)
            except sqlite3.IntegrityError:
                self._refuse(order, Code.SOURCE_REVOKED)
        overtaken = self._archive.add_imported(self._new, self._remember)
        for order, draft in self._done:
            if draft and order.task_id in overtaken:
                self._plan.barred.add(order.task_id)
                self._plan.problems.append(Problem(order.source.name, "skipped", FORGOTTEN))
            elif draft:
                outcome = "updated" if draft.lines else "unchanged"
                self.counts[outcome if order.stored else "imported"] += 1
                self.task_ids.append(order.task_id)
                if draft.is_cut:
                    self._plan.problems.append(Problem(order.source.name, "partial", _CUT))

    def _add(self, order: Order, draft: Draft, *, is_last: bool) -> None:
        archive, task_id, keys = self._archive, order.task_id, draft.calls.keys
        if draft.used_bytes:
            is_whole = draft.used_bytes <= order.room
            size = draft.used_bytes if is_whole else self._room.bytes + 1
            self._room.refuse_without(size, is_new=order.stored is None)
        others = archive.catalogue.read(tables.counted_by_others, keys, task_id)
        others |= {key: self._counted[key] for key in self._counted.keys() & keys}
        notes = with_usage(draft.notes, draft.calls, others) if others else draft.notes
        sources = provenance.sources_of(notes)
        sharing, nodes = (
            set(filter(None, others.values())),
            {task_id, *sources, *draft.inherited_messages},
        )
        # One that is imported already may well be the original, and goes on growing.
        is_copy = not order.stored and (
            None in others.values() or archive.tombstones.has_any(sharing)
        )
        if is_copy or self._plan.is_forgotten(archive, nodes):
            raise TaskError(Code.SOURCE_REVOKED, FORGOTTEN)
        self._sharing[task_id] = sharing - sources
        if order.stored:
            archive.catalogue.write(provenance.link, sources, task_id)
            archive.task(task_id).extend(load_pack(order.draft, task_id, repair=False), notes)
        else:
            if others:
                load_pack(order.draft, task_id).append(lambda _: notes)
            self._new[task_id] = order.draft
            self._room.tasks -= 1
        self._room.bytes -= draft.used_bytes
        self._done.append((order, draft))
        if not is_last:
            self._counted.update((key, task_id) for key in keys if key not in others)

    def _refuse(self, order: Order, code: Code, message: str = "") -> None:
        if code is Code.SOURCE_REVOKED:
            self._plan.barred.add(order.task_id)
            self._done += [] if order.stored else [(order, None)]
        cause = _GONE.get(code)
        problem = Problem(order.source.name, "skipped" if cause else "failed", cause or message)
        self._plan.problems.append(problem)

    def _remember(self, db: Db) -> None:
        for order, draft in self._done:
            tables.note_source(db, order.source.key, order.source.stamp, order.task_id)
            if draft and rows.find(db, order.task_id):
                tables.count_calls(db, draft.calls.keys, order.task_id)
                tables.note_shared(db, order.task_id, self._sharing[order.task_id])
