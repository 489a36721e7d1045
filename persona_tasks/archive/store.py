"""The archive as a whole: opening it, adding tasks, and setting its limits."""

import logging
import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from persona_tasks.archive import provenance, whole
from persona_tasks.archive.budget import ENTRY_BYTES, MAKE_ROOM, Budget, used_bytes
from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.catalogue.database import (
    Catalogue,
    Db,
    needs_salvage,
    set_property,
)
from persona_tasks.archive.catalogue.listing import list_pack
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.fullness import LIMITS, stored_limits, task_warnings, warnings
from persona_tasks.archive.pack.commit import CommitWriter
from persona_tasks.archive.pack.file import Pack, create_pack, load_pack
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.reserve import Reserve
from persona_tasks.archive.task import TaskArchive, write_document
from persona_tasks.archive.tombstones import Tombstones
from persona_tasks.contract import ids
from persona_tasks.contract.attachments import Attachment
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.replies import BudgetWarning
from persona_tasks.contract.terms import Kind
from persona_tasks.home import Home
from persona_tasks.system.disk import TEMPORARY_SUFFIX, file_sizes, sync_folder
from persona_tasks.system.projects import project_key

log = logging.getLogger(__name__)

T = TypeVar("T")

_OPEN_PACKS = 64


def source_forgotten() -> TaskError:
    return TaskError(
        Code.SOURCE_REVOKED,
        "The message, conversation or task that this comes from was forgotten. Do not act on it.",
    )


class Archive:
    """The caller must hold the home's lock."""

    def __init__(self, home: Home) -> None:
        self.home = home
        if not (home.catalogue.exists() and home.catalogue.stat().st_size) and home.pack_ids():
            raise needs_salvage(home.catalogue, "it is missing")
        self.reserve = Reserve(home.reserve)
        self.catalogue = self.reserve.backing(lambda: Catalogue(home.catalogue), to_forget=True)
        limits = self.catalogue.read(stored_limits)
        self.budget = Budget(limits, self.catalogue.read(rows.held).used_bytes)
        self.tombstones = Tombstones(home, self.catalogue, self.budget, self.reserve)
        self._admission = threading.Lock()
        self.removing = threading.Lock()  # held while packs are pruned, or must not be
        self._cache_lock = threading.Lock()
        self._in_use: WeakValueDictionary[str, TaskArchive] = WeakValueDictionary()
        self._recent: OrderedDict[str, TaskArchive] = OrderedDict()
        self._catch_up()
        self.reserve.refill()

    def row(self, task_id: str) -> TaskRow:
        return self.catalogue.read(rows.get, task_id)

    def task(self, task_id: str) -> TaskArchive:
        """The one object for this task. Its pack is opened on first use."""
        with self._cache_lock:
            task = self._in_use.get(task_id)
            if task is None:
                path = self.home.pack(task_id)
                task = TaskArchive(task_id, path, self.catalogue, self.budget, self.tombstones)
                self._in_use[task_id] = task
            self._recent[task_id] = task
            self._recent.move_to_end(task_id)
            if len(self._recent) > _OPEN_PACKS:
                # One that is ahead of the catalogue stays: reopening would count it twice.
                for old in list(self._recent.values())[:-_OPEN_PACKS]:
                    if not old.ahead_of_catalogue:
                        del self._recent[old.task_id]
            return task

    def create(
        self,
        receipt: Receipt,
        prompt: str,
        briefing: str = "",
        along: Callable[[Db], object] = lambda _: None,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        """Durably store a new task: first its pack, then its row with whatever `along` writes."""
        path = self.home.pack(receipt.task_id)
        documents: list[tuple[Kind, bytes, str | None]] = [(Kind.PROMPT, prompt.encode(), None)]
        if briefing:
            documents.append((Kind.BRIEFING, briefing.encode(), None))
        documents += [(Kind.ATTACHMENT, each.content, each.name) for each in attachments]
        sizes = [len(content) for _, content, _ in documents]
        cost = sum(sizes) + ENTRY_BYTES * len(sizes)

        def fill(writer: CommitWriter) -> Notes:
            for kind, content, name in documents:
                write_document(writer, kind, [content], name)
            return Notes(receipt=receipt)

        def enter(db: Db, pack: Pack) -> None:
            list_pack(db, pack)
            along(db)

        with self._admission:
            self._refuse_another_task()
            self.budget.take(sizes, 0, all_or_none=True)
            try:
                create_pack(path, receipt.task_id, fill)
                self.catalogue.write(enter, load_pack(path, receipt.task_id))
            except BaseException as error:
                self.budget.adjust(-cost)
                path.unlink(missing_ok=True)
                sync_folder(path.parent)
                if isinstance(error, sqlite3.IntegrityError):
                    raise source_forgotten() from None
                raise

    def create_whole(
        self,
        receipt: Receipt,
        prompt: str,
        files: Sequence[whole.HeldFile],
        along: Callable[[Db], T],
    ) -> T:
        """Store a sealed task with its files and whatever `along` writes, or nothing at all."""
        task_id, charged = receipt.task_id, 0

        def enter(db: Db, pack: Pack) -> T:
            list_pack(db, pack)
            whole.unmark(db, task_id)
            return along(db)

        with self._admission:
            self._refuse_another_task()
            try:
                for content in (prompt.encode(), *(each.content for each in files)):
                    self.budget.take([len(content)], charged, report_due=False)
                    charged += len(content) + ENTRY_BYTES
                self.catalogue.write(whole.mark, task_id)
                pack = whole.write_pack(self.home.pack(task_id), receipt, prompt.encode(), files)
                return self.catalogue.write(enter, pack)
            except BaseException:
                self.budget.adjust(-charged)
                whole.remove_unfinished(self.home, self.catalogue)
                raise

    def add_imported(self, drafts: Mapping[str, Path], along: Callable[[Db], object]) -> set[str]:
        """Make tasks of sealed, synced packs. Returns those that a forget has overtaken."""
        overtaken = set()

        def enter(db: Db) -> None:
            for task_id in drafts:
                pack = load_pack(self.home.pack(task_id), task_id)
                if self.tombstones.has_any([task_id, *provenance.sources_of(pack.notes)]):
                    overtaken.add(task_id)
                else:
                    list_pack(db, pack)
            along(db)

        with self._admission:
            try:
                for task_id, draft in drafts.items():
                    draft.rename(self.home.pack(task_id))
                sync_folder(self.home.packs)
                self.catalogue.write(enter)
            except BaseException:
                overtaken.update(drafts)
                raise
            finally:
                for task_id in overtaken:
                    self.home.pack(task_id).unlink(missing_ok=True)
                    sync_folder(self.home.packs)
        return overtaken

    def note_projects(self) -> None:
        """Give their project to the rows that an earlier release wrote."""
        found = {}
        for row in self.catalogue.read(rows.without_project):
            try:
                found[row.task_id] = project_key(self.task(row.task_id).receipt.workspace)
            except TaskError:  # its card names the damage
                found[row.task_id] = ""
        if found:
            self.catalogue.write(
                lambda db: [rows.overwrite(db, each, project=key) for each, key in found.items()]
            )

    def configure_limits(self, **changes: int) -> Limits:
        with self._admission:
            limits = msgspec.structs.replace(self.budget.limits, **changes)
            limits.check()
            self._refuse_below_usage(limits)
            self.catalogue.write(set_property, LIMITS, msgspec.json.encode(limits).decode())
            self.budget.limits = limits
            return limits

    def warnings(self) -> list[BudgetWarning]:
        with self._cache_lock:
            open_packs = {each: task.open_pack for each, task in self._in_use.items()}
        growing = {
            task_id: used_bytes(pack.totals)
            for task_id, pack in open_packs.items()
            if pack and not pack.sealed
        }
        overall = self.catalogue.read(warnings, self.budget.used)
        return [*overall, *task_warnings(self.budget.limits, growing)]

    def unlisted_task_ids(self) -> list[str]:
        with self._admission:
            listed = self.catalogue.read(rows.pack_sizes)
            present = self.home.pack_ids()
        return [each for each in present if each not in listed and each not in self.tombstones]

    def close(self) -> None:
        self.catalogue.close()
        self.tombstones.ledger.close()

    def _refuse_another_task(self) -> None:
        max_tasks = self.budget.limits.max_tasks
        if self.catalogue.read(rows.held).tasks >= max_tasks:
            raise TaskError(
                Code.RECEIPT_CAPACITY,
                f"The archive holds its limit of {max_tasks:,} tasks (maxTasks). {MAKE_ROOM}",
            )

    def _refuse_below_usage(self, limits: Limits) -> None:
        with self._cache_lock:
            live = [totals for task in self._in_use.values() if (totals := task.unrecorded_totals)]
        task_bytes, document_bytes = self.catalogue.read(rows.largest)
        imported = self.catalogue.read(rows.held, is_imported=True)
        usage = Limits(
            max_import_tasks=imported.tasks,
            max_import_bytes=imported.used_bytes,
            max_tasks=self.catalogue.read(rows.held).tasks,
            max_archive_bytes=self.budget.used,
            max_task_bytes=max([task_bytes, *map(used_bytes, live)]),
            max_document_bytes=max([document_bytes, *(totals.largest_bytes for totals in live)]),
        )
        for field in msgspec.structs.fields(Limits):
            used = getattr(usage, field.name)
            # A limit that is already too low may stay, so that the others can still be raised.
            if getattr(limits, field.name) < min(used, getattr(self.budget.limits, field.name)):
                raise TaskError(
                    Code.LIMITS_BELOW_USAGE,
                    f"The archive already needs {field.encode_name} of {used:,}. "
                    "Choose at least that; nothing is evicted.",
                )

    def _catch_up(self) -> None:
        """Bring a catalogue that a crash left behind, or an older one, up to ledger and packs."""
        for leftover in self.home.packs.glob(f"task-*.pack{TEMPORARY_SUFFIX}"):
            leftover.unlink()
        self.reserve.backing(
            lambda: whole.remove_unfinished(self.home, self.catalogue), to_forget=True
        )
        sync_folder(self.home.packs)  # a killed daemon may not have synced its last rename
        listed = self.catalogue.read(rows.pack_sizes)
        # Nearly every pack is as its row says, and costs no more than this comparison.
        sizes = file_sizes(self.home.packs, ".pack").items()
        differing = [stem for stem, size in sizes if listed.get(stem) != size]
        differing = sorted(filter(ids.is_task_id, differing))
        unlisted = [each for each in differing if not (each in listed or each in self.tombstones)]
        if self.tombstones.catalogue_is_behind or unlisted:
            self.reserve.backing(lambda: self.catalogue.write(excerpts.renumber), to_forget=True)
        self.tombstones.catch_up()
        for task_id in differing:
            if task_id in listed and task_id not in self.tombstones:
                try:
                    self._link_messages(task_id)
                except (TaskError, OSError):  # its card will name the damage
                    log.exception("cannot open the pack of %s", task_id)
        self._adopt(unlisted)
        self.tombstones.catch_up()

    def _link_messages(self, task_id: str) -> None:
        """Opening a pack brings its row up to it. A backup's may also hold further messages."""
        notes = self.task(task_id).remains.notes
        sources = (
            provenance.sources_of(notes)
            if notes.imported
            else provenance.sources_of_messages(notes)
        )
        if self.tombstones.has_any(sources):
            self.tombstones.forget([task_id])
        elif not self.catalogue.read(provenance.is_linked, sources, task_id):
            self.catalogue.write(provenance.link, sources, task_id)

    def _adopt(self, task_ids: list[str]) -> None:
        receipts = []
        for task_id in task_ids:
            try:
                receipts.append(load_pack(self.home.pack(task_id), task_id).notes.receipt)
            except (TaskError, OSError):
                log.exception("cannot read the unlisted pack of %s", task_id)
        for receipt in sorted(filter(None, receipts), key=lambda receipt: receipt.created_at):
            pack = load_pack(self.home.pack(receipt.task_id), receipt.task_id)
            if self.tombstones.has_any(provenance.sources_of(pack.notes)):
                self.tombstones.forget_unlisted(pack)
            else:
                self.catalogue.write(list_pack, pack)
                self.budget.adjust(0 if pack.notes.imported else used_bytes(pack.totals))
