"""Fills an archive with finished tasks, far faster than a daemon that syncs each step."""

import contextlib
import os

from persona_tasks.archive.catalogue.listing import list_pack
from persona_tasks.archive.pack.commit import CommitWriter
from persona_tasks.archive.pack.file import load_pack
from persona_tasks.archive.pack.layout import (
    HEADER_BYTES,
    Directory,
    Notes,
    ReportNote,
    Totals,
    encode_header,
)
from persona_tasks.archive.pack.measure import event_entry
from persona_tasks.archive.task import write_document
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.records import Ending, Event
from persona_tasks.contract.terms import CaptureState, Channel, Kind, Provenance, Status, StopReason
from tests.support import generator
from tests.support.archives import new_receipt, open_archive

EVENTS = 3
_ENDING = Ending(Status.COMPLETED, StopReason.END_TURN, event_count=EVENTS, has_report=True)
_COLUMNS = {
    "status": Status.COMPLETED,
    "stop_reason": StopReason.END_TURN,
    "capture": CaptureState.COMPLETE,
}


def fill(home, count, seed=1):
    """Add sealed tasks of a prompt, three events and a report, and return their ids.

    This leaves room for 4,096 more.
    """
    lines = generator.kilobyte_lines(1000, seed)

    def add_tasks(db):
        task_ids = []
        for number in range(count):
            prompt, refs = f"Task {number}", (SourceRef(f"chat-{number // 10}", str(number)),)
            receipt = new_receipt(prompt, source_refs=refs, provenance=Provenance.MESSAGE)
            path = home.pack(receipt.task_id)
            events = [lines[(number + n) % len(lines)] for n in range(EVENTS)]
            _write_sealed(path, receipt, prompt, events)
            list_pack(db, load_pack(path, receipt.task_id, repair=False), **_COLUMNS)
            task_ids.append(receipt.task_id)
        return task_ids

    with contextlib.closing(open_archive(home.path)) as archive:
        archive.configure_limits(max_tasks=archive.budget.limits.max_tasks + count)
        task_ids = archive.catalogue.write(add_tasks)
    os.sync()  # so that what is measured next does not wait for these writes
    return task_ids


def _write_sealed(path, receipt, prompt, lines):
    task_id, at = receipt.task_id, receipt.created_at
    report = ReportNote(EVENTS + 1, "Done.", False)
    notes = Notes(receipt=receipt, started_at=at, ending=_ENDING, ended_at=at, report=report)
    with path.open("xb", 0) as file:
        writer = CommitWriter(file.fileno(), task_id, HEADER_BYTES, 1, Totals())
        write_document(writer, Kind.PROMPT, [prompt.encode()])
        for line in lines:
            writer.begin(event_entry(Event(Channel.STDOUT, at, line, 0)))
            writer.write(line)
        write_document(writer, Kind.REPORT, [report.summary.encode()])
        commit, directory = writer.finish(notes), Directory()
        directory.add(commit.offset, commit.index.totals)
        writer = CommitWriter(file.fileno(), task_id, commit.end, 2, commit.index.totals)
        file.write(encode_header(task_id, writer.finish(notes, directory).offset))
