"""Actions that read lessons from files and write them to files, on the daemon's machine."""

import os
from pathlib import Path

from anyio.to_thread import run_sync

from persona_tasks.actions.context import Context
from persona_tasks.actions.learning.actors import desk_of
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.terms import Author, Scope
from persona_tasks.contract.learning.transfer import Export, Exported, Import, Imported
from persona_tasks.learning import wording
from persona_tasks.learning.desk import Actor, Desk
from persona_tasks.learning.files import exporting, importing, planning, sources


async def import_files(context: Context, request: Import) -> Imported:
    archive, path = context.archive, _absolute(request.path)
    desk, project = Desk(archive, context.settings.learning, Actor(Author.IMPORT)), None
    if request.project:
        project = wording.placed(Scope.PROJECT, desk.actor, request.project)["scope_id"]
    source = await run_sync(sources.read, path, archive.home)
    if request.expected_sha256 not in (None, await run_sync(importing.sha256_of, source)):
        raise TaskError(Code.LEARN_VERSION_CONFLICT, "It changed after the preview. Look again.")
    contents = await run_sync(importing.parse, source, path)
    steps = await run_sync(desk.read, planning.plan, contents, project)
    task_id = None
    if any(step.is_new for step in steps) and not request.preview:
        task_id, steps = await run_sync(
            importing.commit, desk, context.settings, path.name, source, contents, project
        )
        context.indexer.note([task_id])
        context.scheduler.board.announce()
    return await run_sync(importing.report, source, contents, steps, task_id)


def export_files(context: Context, request: Export) -> Exported:
    return exporting.export(desk_of(context), request, _absolute(request.path))


def _absolute(path: str) -> Path:
    if not os.path.isabs(path):
        raise TaskError(Code.INVALID, "Give an absolute path.")
    return Path(os.path.normpath(path))
