"""The archive as a whole: opening it, adding tasks, and setting its limits."""

import logging
import os
import re
import threading
from collections import OrderedDict
from weakref import WeakValueDictionary

import msgspec

from persona_tasks.archive import provenance, rows
from persona_tasks.archive.budget import ENTRY_BYTES, Budget, used_bytes
from persona_tasks.archive.catalogue import Catalogue, Db, get_property, set_property
from persona_tasks.archive.commit import CommitWriter
from persona_tasks.archive.layout import Notes
from persona_tasks.archive.pack import Pack, create_pack
from persona_tasks.archive.rows import TaskRow
from persona_tasks.archive.task import TaskArchive, counters, write_document
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Kind
from persona_tasks.home import Home
from persona_tasks.system import TEMPORARY_SUFFIX, sync_folder

log = logging.getLogger(__name__)

_OPEN_PACKS = 64
_PACK_NAME = re.compile(rf"({ids.TASK_ID})\.pack({re.escape(TEMPORARY_SUFFIX)})?")


class Archive:
    """The caller must hold the home's lock."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.catalogue = Catalogue(home.catalogue)
        self._adopt_unlisted_packs()
        stored = self.catalogue.read(get_property, "limits")
        limits = msgspec.json.decode(stored, type=Limits) if stored else Limits()
        self.budget = Budget(limits, self.catalogue.read(rows.sums).used_bytes)
        self._admission = threading.Lock()
        self._cache_lock = threading.Lock()
        self._in_use: WeakValueDictionary[str, TaskArchive] = WeakValueDictionary()
        self._recent: OrderedDict[str, TaskArchive] = OrderedDict()

    def row(self, task_id: str) -> TaskRow:
        return self.catalogue.read(rows.get, task_id)

    def task(self, task_id: str) -> TaskArchive:
        """The one object for this task. Its pack is opened on first use."""
        with self._cache_lock:
            task = self._in_use.get(task_id)
            if task is None:
                task = TaskArchive(task_id, self.home.pack(task_id), self.catalogue, self.budget)
                self._in_use[task_id] = task
            self._recent[task_id] = task
            self._recent.move_to_end(task_id)
            if len(self._recent) > _OPEN_PACKS:
                # One that is ahead of the catalogue stays: reopening would count it twice.
                for old in list(self._recent.values())[:-_OPEN_PACKS]:
                    if not old.ahead_of_catalogue:
                        del self._recent[old.task_id]
            return task

    def create(self, receipt: Receipt, prompt: str) -> None:
        """Durably store a new task: first its pack, then the row that points at it."""
        content, path = prompt.encode(), self.home.pack(receipt.task_id)

        def fill(writer: CommitWriter) -> Notes:
            write_document(writer, Kind.PROMPT, [content])
            return Notes(receipt=receipt)

        with self._admission:
            max_tasks = self.budget.limits.max_tasks
            if self.catalogue.read(rows.sums).tasks >= max_tasks:
                raise TaskError(
                    Code.RECEIPT_CAPACITY,
                    f"The archive holds its limit of {max_tasks:,} tasks (maxTasks). "
                    "The owner can raise it with `persona-tasks limits`.",
                )
            self.budget.take([len(content)], 0)
            try:
                create_pack(path, receipt.task_id, fill)
                self.catalogue.write(_list_pack, self._load(receipt.task_id))
            except BaseException:
                self.budget.adjust(-len(content) - ENTRY_BYTES)
                path.unlink(missing_ok=True)
                sync_folder(path.parent)
                raise

    def configure_limits(self, **changes: int) -> Limits:
        with self._admission:
            limits = msgspec.structs.replace(self.budget.limits, **changes)
            limits.check()
            self._refuse_below_usage(limits)
            self.catalogue.write(set_property, "limits", msgspec.json.encode(limits).decode())
            self.budget.limits = limits
            return limits

    def close(self) -> None:
        self.catalogue.close()

    def _refuse_below_usage(self, limits: Limits) -> None:
        with self._cache_lock:
            live = [task.pack.totals for task in self._in_use.values() if task.ahead_of_catalogue]
        task_bytes, document_bytes = self.catalogue.read(rows.largest)
        usage = Limits(
            max_tasks=self.catalogue.read(rows.sums).tasks,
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

    def _load(self, task_id: str) -> Pack:
        pack = Pack(self.home.pack(task_id), task_id)
        pack.load(0)
        return pack

    def _adopt_unlisted_packs(self) -> None:
        """List the packs that a crash, or an older catalogue, left without a row."""
        listed, unlisted = self.catalogue.read(rows.task_ids), []
        for match in filter(None, map(_PACK_NAME.fullmatch, os.listdir(self.home.packs))):
            if match[2]:
                (self.home.packs / match[0]).unlink()
            elif match[1] not in listed:
                unlisted.append(match[1])
        sync_folder(self.home.packs)  # a killed daemon may not have synced its last rename
        by_age = []
        for task_id in unlisted:
            try:
                if receipt := self._load(task_id).notes.receipt:
                    by_age.append((receipt.created_at, task_id))
            except (TaskError, OSError):
                log.exception("cannot read the unlisted pack of %s", task_id)
        for _, task_id in sorted(by_age):
            self.catalogue.write(_list_pack, self._load(task_id))


def _list_pack(db: Db, pack: Pack) -> None:
    """Add a pack's row as `queued`. Its supervisor then finds out what really became of it."""
    receipt = pack.notes.receipt
    assert receipt is not None
    taken = rows.with_request_key(db, receipt.request_key) is not None
    row = TaskRow(
        task_id=receipt.task_id,
        request_key=receipt.task_id if taken else receipt.request_key,
        session_id=receipt.session_id,
        parent_session_id=receipt.parent_session_id,
        origin=receipt.origin,
        provenance=receipt.provenance,
        worker=receipt.worker,
        created_at=receipt.created_at,
        updated_at=receipt.created_at,
    )
    rows.insert(db, msgspec.structs.replace(row, **counters(pack)))
    provenance.link(db, provenance.sources_of(receipt), receipt.task_id)
