"""Writes a session's new lines as a sealed pack of their own. A helper process does this."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, structs
from xxhash import xxh3_64_intdigest

from persona_tasks.archive.budget import ENTRY_BYTES
from persona_tasks.archive.pack.file import Pack, load_pack
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.pack.measure import event_entry
from persona_tasks.archive.pack.reader import Reader
from persona_tasks.archive.pack.seal import Sealer
from persona_tasks.archive.task import report_note
from persona_tasks.capture.formats.session import first_prompt
from persona_tasks.capture.formats.steps import well_formed
from persona_tasks.contract.records import Event
from persona_tasks.contract.terms import Channel, Kind, Status
from persona_tasks.features.history.calls import Calls
from persona_tasks.features.history.contract import Problem
from persona_tasks.features.history.heads import Head, read_head
from persona_tasks.features.history.own_text import OwnText
from persona_tasks.features.history.sources import Lines, Skipped, Source, problem_with
from persona_tasks.features.history.summary import Summary, first_notes
from persona_tasks.system.disk import sync_file
from persona_tasks.system.redaction import Redactor, Secrets


class Order(Struct, frozen=True):
    source: Source
    head: Head
    task_id: str
    draft: Path  # an empty file
    stored: Path | None  # the task's pack, if it has one
    room: int  # in bytes


class Draft(Struct, frozen=True):
    notes: Notes  # of the whole session
    calls: Calls
    inherited_messages: set[str]
    lines: int  # the new ones
    used_bytes: int  # past the order's room, the draft is not whole
    is_cut: bool


def write_drafts(orders: list[Order], secrets: Secrets) -> list[Draft | Problem]:
    results: list[Draft | Problem] = []
    for order in orders:
        try:
            results.append(_write(order, Redactor(secrets)))
        except Exception as error:  # no file may keep the others out
            results.append(problem_with(order.source.name, error))
    return results


def calls_in(source: Source, head: Head, task_id: str) -> list[int]:
    """Nothing is written. It gives those that it could read."""
    summary = Summary(head, task_id, Path(source.path))
    with contextlib.suppress(Exception):
        for line in Lines(source):
            summary.add(line)
    return list(summary.collector.calls.keys)


def _write(order: Order, redactor: Redactor) -> Draft:
    head, first = read_head(order.source)
    if (head.session_id, head.opening) != (order.head.session_id, order.head.opening):
        raise Skipped("It was replaced during the import. Import it again.")
    summary, lines = Summary(head, order.task_id, Path(order.source.path)), Lines(order.source)
    stored = load_pack(order.stored, order.task_id, repair=False) if order.stored else None
    with order.draft.open("r+b", buffering=0) as file:
        sealer = Sealer(file.fileno(), order.task_id, first_notes(head, order.task_id))
        count = used = 0
        if stored is None:
            prompt = Redactor(redactor.secrets).text(well_formed(first_prompt([first]))).encode()
            sealer.add_text(Kind.PROMPT, prompt, head.started_at)
            used = len(prompt) + ENTRY_BYTES
        for raw, reduced in _new_lines(lines, _stored_lines(stored, summary)):
            line = redactor.redact(reduced)
            channel = Channel.PERSON if summary.add(line) else Channel.NATIVE
            entry = event_entry(Event(channel, summary.at, line, 0))
            sealer.add(
                entry if line == raw else structs.replace(entry, source_size=len(raw)), [line]
            )
            count, used = count + 1, used + len(line) + ENTRY_BYTES
            if used > order.room:
                break
        notes = _with_redactions(summary.notes(), stored, redactor.count)
        if report := _new_report(summary, notes, stored):
            earlier = stored.totals.documents if stored else 0
            ordinal = earlier + sealer.add_text(Kind.REPORT, report, summary.at)
            notes = structs.replace(notes, report=report_note(ordinal, report))
            used += len(report) + ENTRY_BYTES
        sealer.finish(notes)
        if stored is None:
            sync_file(file.fileno())
    calls, inherited = summary.collector.calls, summary.inherited_messages()
    return Draft(notes, calls, inherited, count, used, lines.is_cut)


def _stored_lines(stored: Pack | None, summary: Summary) -> Counter[int]:
    """A hash of each. Of a line that was changed, only the length that it had is kept."""
    known: Counter[int] = Counter()
    if stored:
        reader = Reader(stored)
        for event in reader.events():
            summary.add(line := reader.read(event))
            size = event.entry.source_size
            known[_hash(line) if size is None else -size] += 1
    return known


def _new_lines(lines: Lines, known: Counter[int]) -> Iterator[tuple[bytes, bytes]]:
    """Each as it is, and without our own text. An agent may also have rewritten earlier ones."""
    own = OwnText()
    for line in lines:
        reduced = own.reduced(line)  # also an old one, whose call may have a new result
        if known and (key := next(filter(known.get, (_hash(line), -len(line))), None)):
            known[key] -= 1
            if not known[key]:
                del known[key]
        else:
            yield line, reduced


def _hash(line: bytes) -> int:
    return xxh3_64_intdigest(line.removesuffix(b"\r")) or 1


def _with_redactions(notes: Notes, stored: Pack | None, count: int) -> Notes:
    assert notes.ending
    earlier = stored.notes.ending.redactions if stored and stored.notes.ending else 0
    return structs.replace(notes, ending=structs.replace(notes.ending, redactions=earlier + count))


def _new_report(summary: Summary, notes: Notes, stored: Pack | None) -> bytes:
    """Its last message, if it has ended normally and that is not its report already."""
    assert notes.ending
    report = summary.report() if notes.ending.status is Status.COMPLETED else b""
    if stored and stored.notes.report:
        reader = Reader(stored)
        return (
            b"" if report == reader.read(reader.document(stored.notes.report.ordinal)) else report
        )
    return report
