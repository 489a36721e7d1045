"""Which ended tasks may be pruned. It blocks."""

from collections.abc import Sequence
from typing import NamedTuple

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.rows import Selection, TaskRow
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.terms import PatchState
from persona_tasks.prune.hooks import PruneHooks
from persona_tasks.tasks.states import is_given_up

_ENDED = "capture IN ('complete', 'incomplete') AND status NOT IN ('revoked', 'pruned')"


class Choice(NamedTuple):
    rows: list[TaskRow]  # the oldest first
    spared: int


def candidates(archive: Archive, among: Selection, ended_before: int) -> list[TaskRow]:
    condition, values = among.as_sql()
    clause = f"WHERE {condition} AND {_ENDED} AND updated_at < ? ORDER BY number"
    return archive.catalogue.read(rows.select, clause, *values, ended_before)


def choose(archive: Archive, found: Sequence[TaskRow], hooks: Sequence[PruneHooks]) -> Choice:
    """Spares a task while it, or any work that came from it, is not done with."""
    read = archive.catalogue.read
    busy = {row.task_id for row in read(rows.unsettled)}
    busy.update(*(read(hook.tasks_in_use) for hook in hooks))

    def is_needed(row: TaskRow) -> bool:
        family = list(filter(ids.is_task_id, read(provenance.reach, [row.task_id])))
        if is_given_up(row) or not busy.isdisjoint(family):  # its machine may yet bring the rest
            return True
        return any(_has_pending_patch(archive, each) for each in family)

    chosen = [row for row in found if not is_needed(row)]
    return Choice(chosen, len(found) - len(chosen))


def _has_pending_patch(archive: Archive, task_id: str) -> bool:
    try:
        patch = archive.task(task_id).pack.notes.patch
    except TaskError:
        return False
    return patch is not None and patch.state is PatchState.PENDING
