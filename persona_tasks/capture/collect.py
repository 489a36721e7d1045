"""From a run's spool to its pack. Every step can be repeated after a crash."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from anyio.to_thread import run_sync

from persona_tasks.archive.budget import OVER_BUDGET
from persona_tasks.archive.pack.file import Pack
from persona_tasks.archive.pack.layout import CHUNK_BYTES, Notes
from persona_tasks.archive.pack.reader import Reader
from persona_tasks.archive.task import TaskArchive
from persona_tasks.capture import results
from persona_tasks.capture.formats import transcript
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import Step
from persona_tasks.capture.interpreting import steps_of
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Status
from persona_tasks.runner.control import Runners
from persona_tasks.system.redaction import Secrets

log = logging.getLogger(__name__)


async def collect_page(task: TaskArchive, runners: Runners) -> bool:
    """Archive the next spooled events. False if there were none."""
    pack = await run_sync(lambda: task.pack)
    if results.has_new_checks(task, folder := runners.folder(task.task_id)):
        await run_sync(results.collect_checks, task, folder)
    events = await runners.events(task.task_id, pack.notes.cursor)
    if events:
        await run_sync(task.append_events, events)
    return bool(events)


async def collect_rest(
    task: TaskArchive, runners: Runners, ending: Ending, temp: Path, secrets: Callable[[], Secrets]
) -> Code | None:
    """Archive all that an ended run left, and seal the task.

    Returns why something is missing for good, if it is. Raises if more is waiting in the spool.
    """
    pack, folder = await run_sync(lambda: task.pack), runners.folder(task.task_id)
    # A sealed task gains more when its machine returns after it was given up.
    if not pack.sealed or pack.notes.ending != ending or runners.has_spool(task.task_id):
        # Events that find no room must not keep the report and the ending out. If the fault
        # lasts, the second try raises it.
        try:
            await _collect_events(task, runners)
        except (TaskError, OSError):
            log.exception("cannot collect the events of %s yet", task.task_id)
        await run_sync(results.collect_checks, task, folder)
        await run_sync(_collect_report, task, runners, ending)
        await run_sync(_note_ending, task, ending)
        if results.has_patch(folder) and task.pack.notes.patch is None:
            await run_sync(lambda: results.collect_patch(task, folder, secrets()))
        await _collect_events(task, runners)
        if task.pack.totals.events < ending.event_count and runners.has_spool(task.task_id):
            raise TaskError(Code.SOURCE_CHANGED, "The spool is damaged.")
        await run_sync(_note_ending, task, ending)
        await run_sync(_add_transcript, task, temp)
        await run_sync(task.seal)
    return missing_for_good(task.pack, ending)


def missing_for_good(pack: Pack, ending: Ending) -> Code | None:
    notes, totals = pack.notes, pack.totals
    lost = totals.events < ending.event_count or (ending.has_report and notes.report is None)
    return Code.HOST_UNAVAILABLE if lost or ending.status is Status.UNKNOWN else ending.gap


async def _collect_events(task: TaskArchive, runners: Runners) -> None:
    while await collect_page(task, runners):
        pass


def _collect_report(task: TaskArchive, runners: Runners, ending: Ending) -> None:
    is_due = ending.has_report and task.pack.notes.report is None
    if is_due and (report := runners.report(task.task_id)):
        task.add_report(report)


def _note_ending(task: TaskArchive, ending: Ending) -> None:
    pack, seq = task.pack, ending.ending_seq
    noted_at = pack.notes.ended_at if pack.notes.ending == ending else None
    notes = Notes(
        ending=ending,
        started_at=ending.started_at,
        ended_at=noted_at or ending.ended_at or ids.now(),
        ending_ordinal=pack.ordinal_of_event(seq) if seq and seq <= pack.totals.events else None,
    )
    if pack.notes.updated(notes) != pack.notes:
        task.note(notes)


def _add_transcript(task: TaskArchive, temp: Path) -> None:
    pack = task.pack
    ordinal, events = pack.notes.transcript_ordinal, pack.totals.events
    if ordinal is not None and not (events and pack.ordinal_of_event(events) > ordinal):
        return
    with tempfile.SpooledTemporaryFile(4 * MIB, dir=str(temp)) as draft:
        for block in transcript.render(_steps(task.reader())):
            draft.write(block.encode())
        if size := draft.tell():
            draft.seek(0)
            try:
                task.add_transcript(size, iter(lambda: draft.read(CHUNK_BYTES), b""))
            except TaskError as error:
                if error.code not in OVER_BUDGET:  # it says nothing that the events do not
                    raise


def _steps(reader: Reader) -> Iterator[tuple[Step, str]]:
    interpreter = Interpreter()
    for event in reader.events():
        for step in steps_of(reader, event, interpreter):
            yield step, reader.id_of(event)
