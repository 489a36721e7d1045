"""Checks everything from the disk, a page of tasks at a time. It trusts no cache."""

import sqlite3
from collections.abc import Iterator

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts, pruning, rows
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.listing import counters
from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.ledger import read_ledger
from persona_tasks.archive.pack.commit import read_commit
from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.pack.layout import HEADER_BYTES, Entry
from persona_tasks.archive.pack.measure import Measure
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.archive.store import Archive
from persona_tasks.archive.tombstones import tombstoned_nodes
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.replies import Finding
from persona_tasks.contract.terms import Status
from persona_tasks.features.backup.contract import Verified
from persona_tasks.forget.erasure import tasks_with_remains

_PAGE_TASKS = 50
_PAGE_BYTES = 32 * MIB
_FINDINGS_PER_TASK = 20


def verify_page(archive: Archive, cursor: str | None) -> Verified:
    """The first page also checks the catalogue and the ledger as a whole."""
    findings = [] if cursor else list(_check_whole(archive))
    found = archive.catalogue.read(rows.newest, _PAGE_TASKS + 1, cursor, rows.Selection())
    count = documents = size = 0
    while count < min(len(found), _PAGE_TASKS) and size < _PAGE_BYTES:
        row = found[count]
        findings += check_task(archive, row.task_id)[1]
        count, documents, size = count + 1, documents + row.document_count, size + row.used_bytes
    total = archive.catalogue.read(rows.sums).tasks
    next_cursor = found[count - 1].task_id if count < len(found) else None
    return Verified(findings, count, documents, total, next_cursor)


def check_task(archive: Archive, task_id: str) -> tuple[Pack | None, list[Finding]]:
    """The pack as the disk has it now, if there is one, and what is wrong with it."""
    pack, findings = None, []
    try:
        pack, row = archive.task(task_id).reopen()
        reader = Reader(pack, lambda: archive.tombstones.refuse(task_id))
        findings = _check_pack(pack, reader) or archive.catalogue.read(_check_row, pack, row)
    except TaskError as error:
        if error.code is not Code.PRUNED:
            findings = [Finding(error.message, task_id)]
        elif archive.catalogue.read(_lacks_kept, task_id):
            findings = [Finding("The ranges that pruning kept are missing.", task_id)]
    except OSError as error:
        findings = [Finding(f"Its pack cannot be read ({error.strerror}).", task_id)]
    return (None, []) if task_id in archive.tombstones else (pack, findings)


def _lacks_kept(db: Db, task_id: str) -> bool:
    return rows.get(db, task_id).pack_bytes > 0 and task_id not in pruning.unfinished(db)


def _check_pack(pack: Pack, reader: Reader) -> list[Finding]:
    findings = [Finding(f"In its pack, {pack.damage}.", pack.task_id)] if pack.damage else []
    hurt = [
        Finding(problem, pack.task_id, ids.document_id(pack.task_id, ordinal))
        for ordinal in range(pack.totals.documents)
        if (problem := _document_problem(reader, ordinal))
    ]
    findings += hurt[:_FINDINGS_PER_TASK]
    if len(hurt) > _FINDINGS_PER_TASK:
        more = len(hurt) - _FINDINGS_PER_TASK
        findings.append(Finding(f"{more:,} more documents are damaged.", pack.task_id))
    offset = HEADER_BYTES
    while offset < pack.end and not findings:  # what no document depends on must be whole too
        commit = read_commit(pack.fd, pack.task_id, offset)
        if commit is None or not commit.data_is_intact(pack.fd):
            return [Finding(f"The commit at byte {offset} fails its checksum.", pack.task_id)]
        offset = commit.end
    return findings


def _document_problem(reader: Reader, ordinal: int) -> str | None:
    try:
        document = reader.document(ordinal)
    except TaskError:
        return "Its index is unreadable."
    try:
        found, entry = _measure(reader, document), document.entry
    except TaskError:
        return "A chunk fails its SHA-256."
    is_true = (found.size, found.chars, found.marks) == (entry.size, entry.chars, entry.marks)
    return None if is_true and entry.sha256 in (None, found.sha256) else "It is not as indexed."


def _measure(reader: Reader, document: Document) -> Entry:
    measure = Measure(document.entry.kind)
    for piece in reader.pieces(document):
        measure.add(piece)
    return measure.entry(0)


def _check_row(db: Db, pack: Pack, row: TaskRow) -> list[Finding]:
    assert pack.notes.receipt is not None
    if row.task_id in pruning.unfinished(db):
        return []
    wrong = [name for name, value in counters(pack).items() if getattr(row, name) != value]
    if set(pack.notes.retained or ()) - set(excerpts.of_task(db, row.task_id)):
        wrong.append("excerpts")
    if not provenance.is_linked(db, provenance.sources_of(pack.notes), row.task_id):
        wrong.append("sources")
    if row.status is Status.REVOKED:
        wrong.append("status")
    problem = f"The catalogue differs from its pack in {', '.join(wrong)}."
    return [Finding(problem, row.task_id)] if wrong else []


def _check_whole(archive: Archive) -> Iterator[Finding]:
    try:
        # In this order, a forget that commits meanwhile is never taken for damage.
        tombstoned = archive.catalogue.read(tombstoned_nodes)
        yield from map(Finding, archive.catalogue.read(_catalogue_problems))
    except sqlite3.DatabaseError as error:
        yield Finding(f"The catalogue is unreadable ({error}).")
        return
    known = len(archive.tombstones.ledger.records)
    ledger = read_ledger(archive.home.ledger.read_bytes() if archive.home.ledger.exists() else b"")
    if ledger.is_damaged or len(ledger.records) < known:
        yield Finding("The ledger is damaged.")
    elif tombstoned - {node for record in ledger.records for node in record.nodes}:
        yield Finding("The catalogue has tombstones that the ledger lacks.")
    with archive.tombstones.held_still():
        is_short = archive.tombstones.ledger.nodes - archive.catalogue.read(tombstoned_nodes)
    if is_short:
        yield Finding("The ledger has tombstones that the catalogue lacks.")
    for task_id in sorted(tasks_with_remains(archive)):
        yield Finding("It is forgotten, but some of its files remain.", task_id)
    for task_id in archive.unlisted_task_ids():
        yield Finding("Its pack is too damaged to be listed.", task_id)


def _catalogue_problems(db: Db) -> list[str]:
    problems = []
    if db.execute("PRAGMA integrity_check").fetchone()[0] != "ok":
        problems.append("The catalogue fails SQLite's integrity check.")
    if db.execute("PRAGMA foreign_key_check").fetchone():
        problems.append("The catalogue has excerpts without a task.")
    if not rows.sums_are_true(db):
        problems.append("The catalogue's totals differ from its rows.")
    alive = "SELECT 1 FROM tombstones CROSS JOIN tasks ON task_id = node WHERE status != 'revoked'"
    if db.execute(alive).fetchone():
        problems.append("The catalogue lists a forgotten task as readable.")
    return problems
