"""A year of daily work under the default budgets, on a real archive with a simulated clock."""

import contextlib
import os
import tempfile
from pathlib import Path
from unittest import mock

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract import ids
from persona_tasks.contract.caller import SourceRef
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.records import Ending, Usage
from persona_tasks.contract.terms import CaptureState, Provenance, Status, StopReason
from persona_tasks.features.learning.pruning import LearningPruneHooks
from persona_tasks.prune.pruner import Pruner
from persona_tasks.runner.control import Runners
from persona_tasks.settings import Settings
from persona_tasks.system.disk import tree_bytes
from persona_tasks.system.times import DAY_MS
from tests.support import archives, generator

MODEL = "scripted"
DAYS, TASKS_A_DAY, TASK_BYTES, KEEP_DAYS = 365, 50, 300_000, 30
ENDING = Ending(Status.COMPLETED, StopReason.END_TURN, usage=Usage(90_000, 4000), model="a-model")


def versions():
    return {}


def delegate(archive, lines, conversation, number):
    """As a daemon stores a persona's task, without a worker."""
    sources = {"parent_session_id": conversation, "provenance": Provenance.MESSAGE}
    sources |= {"source_refs": (SourceRef(conversation, str(number)),)}
    task = archives.new_task(archive, request_key=ids.digest(conversation, number), **sources)
    archives.append(task, *lines)
    assert task.pack.totals.events == len(lines)
    task.note(Notes(ending=ENDING, ended_at=ids.now()))
    task.seal()
    task.record()
    ended = {"status": Status.COMPLETED, "stop_reason": StopReason.END_TURN}
    archive.catalogue.write(rows.update, task.task_id, capture=CaptureState.COMPLETE, **ended)


def catalogue_bytes(archive):
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return archive.catalogue.read(lambda db: db.execute(query).fetchone()[0])


def run(seed):
    lines = generator.kilobyte_lines(TASK_BYTES // 1000, seed)
    start, failures, most_bytes = ids.now(), [], 0
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(archives.open_archive(Path(folder))) as archive,
    ):
        learning = LearningPruneHooks()
        learning.is_on = False
        pruner = Pruner(Settings(keep_days=KEEP_DAYS), archive, Runners(archive.home), [learning])
        empty = catalogue_bytes(archive)
        for day in range(DAYS):
            with mock.patch.object(ids, "now", lambda day=day: start + day * DAY_MS):
                conversation = ids.mint("talk")
                for number in range(TASKS_A_DAY):
                    try:
                        delegate(archive, lines, conversation, number)
                    except TaskError as error:
                        failures.append(f"Day {day}: {error}")
                most_bytes = max(most_bytes, archive.budget.used)
                failures += [f"Day {day}: {each.in_words()}" for each in archive.warnings()]
                pruner.keep_up()
        pruned, held = (
            archive.catalogue.read(*each) for each in ((rows.sums, Status.PRUNED), (rows.held,))
        )
        each = (catalogue_bytes(archive) - empty) // (DAYS * TASKS_A_DAY)
        if each >= 1000 or len(os.listdir(archive.home.packs)) != held.tasks:
            failures.append("A pruned task has a file, or takes 1 KB or more.")
        return {
            "tasks": DAYS * TASKS_A_DAY,
            "pruned": pruned.tasks,
            "mostBudgetBytes": most_bytes,
            "catalogueBytesPerTask": each,
            "homeBytes": tree_bytes(archive.home.path),
        }, failures
