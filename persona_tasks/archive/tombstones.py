"""Revoking: the ledger decides, and the catalogue follows it."""

import logging
import sqlite3
import threading
from collections.abc import Callable, Iterable, Sequence

import msgspec

from persona_tasks.archive import provenance
from persona_tasks.archive.budget import Budget
from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.catalogue.database import Catalogue, Db
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.ledger import (
    Forgetting,
    Ledger,
    RevokedTask,
    decode_record,
    encode_record,
    ledger_damaged,
    write_ledger,
)
from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.reserve import Reserve
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import CaptureState, Origin, Status
from persona_tasks.home import Home

log = logging.getLogger(__name__)


class Tombstones:
    def __init__(self, home: Home, catalogue: Catalogue, budget: Budget, reserve: Reserve) -> None:
        applied = catalogue.read(_applied_ids)
        if not (home.ledger.exists() or applied):
            write_ledger(home.ledger, [])
        if not home.ledger.exists():
            raise ledger_damaged(home.ledger)
        self.ledger = Ledger(home.ledger)
        if applied - {record.forget_id for record in self.ledger.records}:
            self.ledger.close()
            raise ledger_damaged(home.ledger)
        self._unapplied = [each for each in self.ledger.records if each.forget_id not in applied]
        self._catalogue = catalogue
        self._budget = budget
        self.reserve = reserve
        self._lock = threading.Lock()

    def __contains__(self, node: str) -> bool:
        return node in self.ledger.nodes

    def has_any(self, nodes: Iterable[str]) -> bool:
        return not self.ledger.nodes.isdisjoint(nodes)

    @property
    def catalogue_is_behind(self) -> bool:
        return bool(self._unapplied)

    def held_still(self) -> threading.Lock:
        """While this is held, no forget is between ledger and catalogue."""
        return self._lock

    def refuse(self, task_id: str) -> None:
        if task_id in self:
            raise TaskError(
                Code.SOURCE_REVOKED, f"{task_id} was forgotten for good. Go on without it."
            )

    def forget(
        self,
        seeds: Iterable[str],
        untraceable_task_count: int = 0,
        reach: Callable[[Db, Iterable[str]], set[str]] = provenance.reach,
    ) -> tuple[set[str], Forgetting | None]:
        """Revoke the seeds and all that derives from them. `reach` may widen that, or refuse.

        Returns those nodes, and the ledger's new record if any of them was not yet forgotten.
        """
        reached: set[str] = set()
        written: list[Forgetting] = []

        def turn(db: Db) -> None:
            reached.update(reach(db, seeds))
            if fresh := reached - self.ledger.nodes:
                written.append(self._append(db, fresh, untraceable_task_count))

        try:
            self._write(turn)
        except sqlite3.OperationalError:
            if not (reached and reached <= self.ledger.nodes):
                raise
            # It is in the ledger, which is what counts. `catch_up` does the rest.
            log.exception("the catalogue cannot follow the ledger yet")
        return reached, next(iter(written), None)

    def forget_unlisted(self, pack: Pack) -> None:
        """Revoke a pack that has no row, and came from something forgotten."""
        receipt = pack.notes.receipt
        assert receipt is not None
        record_ids = list(pack.notes.retained or ())
        nodes = [receipt.task_id, provenance.conversation_node(receipt.session_id)]
        nodes += map(provenance.record_node, record_ids)
        task = msgspec.convert(msgspec.to_builtins(receipt), RevokedTask)
        record = Forgetting(ids.mint("forget"), ids.now(), nodes, [task], record_ids, 0)
        with self._lock:
            self.reserve.backing(lambda: self._commit(record), to_forget=True)

    def catch_up(self) -> None:
        """Apply the ledger, and revoke what this catalogue alone knows to derive from it."""
        if self._unapplied:
            self._write(lambda _: None)
        if stragglers := self._catalogue.read(_stragglers):
            self.forget(stragglers)

    def compact_if_due(self) -> None:
        """Erased records stay in the catalogue's free pages and log until this has run."""
        with self._lock:  # or a forget in between would be taken for compacted
            if self._catalogue.read(is_compaction_due) and self._catalogue.compact():
                self._catalogue.write(lambda db: db.execute("DELETE FROM compaction_due"))

    def _write(self, turn: Callable[[Db], None]) -> None:
        def change(db: Db) -> int:
            turn(db)
            return sum(_apply(db, record) for record in self._unapplied)

        with self._lock:
            freed = self.reserve.backing(lambda: self._catalogue.write(change), to_forget=True)
            self._unapplied.clear()
            self._budget.adjust(-freed)

    def _append(self, db: Db, nodes: set[str], untraceable_task_count: int) -> Forgetting:
        found = [row for node in sorted(nodes) if (row := rows.find(db, node))]
        tasks = [
            RevokedTask(*(getattr(row, f) for f in RevokedTask.__struct_fields__)) for row in found
        ]
        record_ids = [each for row in found for each in excerpts.of_task(db, row.task_id)]
        record = Forgetting(
            ids.mint("forget"), ids.now(), sorted(nodes), tasks, record_ids, untraceable_task_count
        )
        self._commit(record)
        return record

    def _commit(self, record: Forgetting) -> None:
        self.ledger.append(record)
        self._unapplied.append(record)


def is_compaction_due(db: Db) -> bool:
    return db.execute("SELECT 1 FROM compaction_due").fetchone() is not None


def applied_records(db: Db) -> list[Forgetting]:
    found = db.execute("SELECT record FROM forgets ORDER BY number")
    return [decode_record(record) for (record,) in found]


def tombstoned_nodes(db: Db) -> set[str]:
    return {node for (node,) in db.execute("SELECT node FROM tombstones")}


def not_yet_forgotten(db: Db, nodes: Iterable[str]) -> list[str]:
    query = "SELECT 1 FROM tombstones WHERE node = ?"
    return [node for node in nodes if not db.execute(query, (node,)).fetchone()]


def _applied_ids(db: Db) -> set[str]:
    return {forget_id for (forget_id,) in db.execute("SELECT forget_id FROM forgets")}


def _stragglers(db: Db) -> Sequence[str]:
    found = db.execute(
        "SELECT derived FROM tombstones CROSS JOIN derived_from ON source = node "
        "WHERE derived NOT IN (SELECT node FROM tombstones)"
    )
    return [node for (node,) in found]


def _apply(db: Db, record: Forgetting) -> int:
    """Bring one record into the catalogue, and return the budget that it frees."""
    db.execute(
        "INSERT INTO forgets (forget_id, record) VALUES (?, ?)",
        (record.forget_id, encode_record(record)),
    )
    db.executemany("INSERT OR IGNORE INTO tombstones VALUES (?)", [(n,) for n in record.nodes])
    excerpts.revoke(db, record.record_ids)
    freed = 0
    for task in record.tasks:
        bare = TaskRow(
            **msgspec.structs.asdict(task),
            parent_session_id=None,
            updated_at=record.at,
            status=Status.REVOKED,
            capture=CaptureState.INCOMPLETE,
        )
        if row := rows.find(db, task.task_id):
            freed += 0 if row.origin is Origin.IMPORT else row.used_bytes
            excerpts.revoke(db, excerpts.of_task(db, task.task_id))
            kept = ("task_id", "request_key", "parent_session_id", "shares_history")
            changes = {k: v for k, v in msgspec.structs.asdict(bare).items() if k not in kept}
            rows.overwrite(db, task.task_id, **changes)
        else:
            rows.insert(db, bare)
    return freed
