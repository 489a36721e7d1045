"""Which tasks a filter means, and which imported sessions a persona may see. Functions block."""

import os
from collections.abc import Iterable

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.catalogue.rows import Selection
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.requests import Filter
from persona_tasks.contract.terms import Origin
from persona_tasks.settings import Settings
from persona_tasks.system.projects import project_key
from persona_tasks.system.times import moment
from persona_tasks.tasks.action import Call


def selection_for(asked: Filter, call: Call, settings: Settings, archive: Archive) -> Selection:
    """Without imported sessions, unless their origin is asked for."""
    return Selection(
        status=asked.status,
        worker=asked.worker,
        origin=asked.origin,
        project=asked.project and key_of_project(asked.project, call, archive),
        since=None if asked.since is None else moment("since", asked.since),
        until=None if asked.until is None else moment("until", asked.until, is_end=True),
        with_imports=asked.origin is Origin.IMPORT,
        with_learning=not call.is_persona,
        imports_project=imports_project(call, settings),
    )


def key_of_project(given: str, call: Call, archive: Archive) -> str:
    folder = os.path.join(call.folder or "", os.path.expanduser(given))
    if not os.path.isabs(folder):
        raise TaskError(Code.INVALID, "Give the project as an absolute path.", "project")
    archive.note_projects()
    return project_key(folder)


def imports_project(call: Call, settings: Settings) -> str | None:
    """The only project whose imported sessions the caller may see; None if it may see all."""
    if not call.is_persona or settings.persona_reads_all_imports:
        return None
    return project_key(call.folder)


def refuse_foreign_imports(
    task_ids: Iterable[str], call: Call, settings: Settings, archive: Archive
) -> None:
    for task_id in task_ids:
        row = archive.catalogue.read(rows.find, task_id)
        if row and row.origin is Origin.IMPORT and task_id not in archive.tombstones:
            own = imports_project(call, settings)
            if own is not None and not (own and own == row.project):
                raise TaskError(
                    Code.FORBIDDEN,
                    f"{task_id} is an imported session of another project. The owner can allow "
                    "that with persona_reads_all_imports in config.toml.",
                )
