"""Actions on the archive's budgets."""

import contextlib

from msgspec import UNSET, structs

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.settings import Settings
from persona_tasks.system.disk import tree_bytes
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.actions.workers import describe
from persona_tasks.tasks.scheduler import Scheduler

actions = Actions()


@actions.add(tool="persona_task.inspect", owner="tasks.inspect", repeatable=True)
def inspect(settings: Settings, archive: Archive, scheduler: Scheduler) -> replies.Inspection:
    """Limits, usage and workers."""
    sums = archive.catalogue.read(rows.sums)
    stored = sums.stored_bytes + sum(
        path.stat().st_size for path in archive.home.path.glob("catalogue.*")
    )
    stored += tree_bytes(archive.home.search)
    for task_id in scheduler.active_task_ids:  # their rows lag behind their files
        row = archive.row(task_id)
        stored += scheduler.runners.working_bytes(task_id) - row.run_bytes
        with contextlib.suppress(FileNotFoundError):
            stored += archive.home.pack(task_id).stat().st_size - row.pack_bytes
    own, imported = (archive.catalogue.read(rows.held, is_imported=each) for each in (False, True))
    return replies.Inspection(
        limits=archive.budget.limits,
        usage=replies.ArchiveUsage(archive.budget.used, own.tasks),
        import_usage=replies.ArchiveUsage(imported.used_bytes, imported.tasks),
        warnings=archive.warnings() or UNSET,
        stored_bytes=stored,
        workers=[describe(name, settings, archive, scheduler) for name in settings.workers],
    )


@actions.add(owner="tasks.configureLimits", repeatable=True)
def configure_limits(
    archive: Archive, request: requests.ConfigureLimits
) -> replies.ConfiguredLimits:
    """Change the budgets."""
    changes = {name: value for name, value in structs.asdict(request).items() if value is not None}
    return replies.ConfiguredLimits(archive.configure_limits(**changes))
