"""The action that adds up what ended tasks used."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from persona_tasks.archive.catalogue import rows, spending
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.spending import Spent
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.terms import EMPTIED
from persona_tasks.features.usage.contract import GetUsage, Spending, UsageReport
from persona_tasks.settings import Settings
from persona_tasks.system.projects import project_of
from persona_tasks.system.times import day_of
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.holds import midnight
from persona_tasks.tasks.scheduler import Scheduler

_TOKENS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_tokens")

actions = Actions()


@actions.add(owner="usage.report", repeatable=True, long=True)
def report(
    settings: Settings, archive: Archive, scheduler: Scheduler, request: GetUsage
) -> UsageReport:
    """Tokens and cost by day, worker, model and project.

    A task counts on the day that it ended, by the daemon's clock, and an imported session on the
    days of its calls. A replay does not count.
    """
    start = midnight(1 - request.days)
    _note_older_tasks(archive, start)
    archive.note_projects()
    among = rows.Selection(origin=request.origin)
    spent = archive.catalogue.read(spending.since, start, among)
    projects = _project_names(archive, spent)

    def dearest_first(name_of: Callable[[Spent], str | None]) -> list[Spending]:
        groups = _grouped(spent, name_of)
        return sorted(groups, key=lambda each: (-(each.cost_usd or 0), -(each.input_tokens or 0)))

    return UsageReport(
        first_day=day_of(start),
        total=_sum(None, spent),
        by_day=_grouped(spent, lambda each: day_of(each.ended_at)),
        by_worker=dearest_first(lambda each: each.worker),
        by_model=dearest_first(lambda each: each.model),
        by_project=dearest_first(lambda each: projects.get(each.project or "")),
        today_cost_usd=round(scheduler.holds.cost_today(), 8),
        daily_cost_usd=settings.daily_cost_usd,
    )


def _note_older_tasks(archive: Archive, start: int) -> None:
    def note(db: Db, found: list[Notes]) -> None:
        for notes in found:
            if notes.receipt and rows.get(db, notes.receipt.task_id).status not in EMPTIED:
                spending.note(db, notes)

    found = []
    for task_id in archive.catalogue.read(spending.unnoted, start):
        with contextlib.suppress(TaskError, OSError):  # its card names the damage
            found.append(archive.task(task_id).pack.notes)
    if found:
        archive.catalogue.write(note, found)


def _project_names(archive: Archive, spent: Sequence[Spent]) -> dict[str, str | None]:
    """Only a pack holds a project's path."""
    names: dict[str, str | None] = {}
    for each in reversed(spent):  # the oldest may be pruned
        if each.project and each.project not in names:
            with contextlib.suppress(TaskError, OSError):
                path = str(archive.task(each.task_id).receipt.workspace)
                is_scratch = Path(path).is_relative_to(archive.home.scratch)
                names[each.project] = None if is_scratch else project_of(path)
    return names


def _grouped(spent: Sequence[Spent], name_of: Callable[[Spent], str | None]) -> list[Spending]:
    groups: dict[str | None, list[Spent]] = defaultdict(list)
    for each in spent:
        groups[name_of(each)].append(each)
    return [_sum(name, group) for name, group in groups.items()]


def _sum(name: str | None, group: Sequence[Spent]) -> Spending:
    counted = [each for each in group if each.input_tokens is not None]
    costs = [each.cost_usd for each in group if each.cost_usd is not None]
    tokens = {key: sum(getattr(each, key) or 0 for each in counted) for key in _TOKENS if counted}
    return Spending(
        name=name,
        tasks=len({each.task_id for each in group}),
        tasks_without_cost=len({each.task_id for each in group if each.cost_usd is None}),
        cost_usd=round(sum(costs), 8) if costs else None,
        **tokens,
    )
