"""Which budgets are nearly used up, and the command that helps."""

from collections.abc import Iterator

import msgspec

from persona_tasks.archive.budget import PRUNE
from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.database import Db, get_property
from persona_tasks.contract.limits import Limits
from persona_tasks.contract.replies import BudgetWarning
from persona_tasks.system.text import exact_size

LIMITS = "limits"  # the property that holds them

_WARNING_PERCENT = 80


def stored_limits(db: Db) -> Limits:
    return msgspec.json.decode(get_property(db, LIMITS) or "{}", type=Limits)


def warnings(db: Db, used_bytes: int | None = None) -> list[BudgetWarning]:
    """A daemon knows `used_bytes` better than the rows, which lag behind running tasks."""
    limits, own, imported = stored_limits(db), rows.held(db), rows.held(db, is_imported=True)
    of_imports = f"{PRUNE} --origin import"
    found = [
        BudgetWarning("maxTasks", own.tasks, limits.max_tasks, PRUNE),
        BudgetWarning(
            "maxArchiveBytes", used_bytes or own.used_bytes, limits.max_archive_bytes, PRUNE
        ),
        BudgetWarning("maxImportTasks", imported.tasks, limits.max_import_tasks, of_imports),
        BudgetWarning("maxImportBytes", imported.used_bytes, limits.max_import_bytes, of_imports),
    ]
    return list(filter(_is_due, found))


def task_warnings(limits: Limits, sizes: dict[str, int]) -> Iterator[BudgetWarning]:
    """For tasks that may still grow. One that has ended needs no more room."""
    limit = limits.max_task_bytes
    command = f"persona-tasks limits --max-task-bytes {exact_size(2 * limit).replace(' ', '')}"
    found = (
        BudgetWarning("maxTaskBytes", size, limit, command, each) for each, size in sizes.items()
    )
    return filter(_is_due, found)


def _is_due(warning: BudgetWarning) -> bool:
    return warning.percent >= _WARNING_PERCENT
