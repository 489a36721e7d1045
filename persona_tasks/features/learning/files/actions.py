"""Actions that read lessons from files and write them to files, on the daemon's machine."""

import os
from pathlib import Path

from anyio.to_thread import run_sync

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.actors import store_of
from persona_tasks.features.learning.contract.terms import Author, Scope
from persona_tasks.features.learning.contract.transfer import Export, Exported, Import, Imported
from persona_tasks.features.learning.files import exporting, importing, planning, sources
from persona_tasks.features.learning.lessons import wording
from persona_tasks.features.learning.store import Actor, LearningStore
from persona_tasks.tasks.context import Context


async def import_files(context: Context, request: Import) -> Imported:
    archive, path = context.archive, _absolute(request.path)
    store, project = LearningStore(archive, context.settings.learning, Actor(Author.IMPORT)), None
    if request.project:
        project = wording.placed(Scope.PROJECT, store.actor, request.project)["scope_id"]
    source = await run_sync(sources.read, path, archive.home)
    if request.expected_sha256 not in (None, await run_sync(importing.sha256_of, source)):
        raise TaskError(Code.LEARN_VERSION_CONFLICT, "It changed after the preview. Look again.")
    contents = await run_sync(importing.parse, source, path)
    steps = await run_sync(store.read, planning.plan, contents, project)
    task_id = None
    if any(step.is_new for step in steps) and not request.preview:
        task_id, steps = await run_sync(
            importing.commit, store, context.settings, path.name, source, contents, project
        )
        context.indexer.note([task_id])
        context.scheduler.tracker.announce()
    return await run_sync(importing.report, source, contents, steps, task_id)


def export_files(context: Context, request: Export) -> Exported:
    return exporting.export(store_of(context), request, _absolute(request.path))


def _absolute(path: str) -> Path:
    if not os.path.isabs(path):
        raise TaskError(Code.INVALID, "Give an absolute path.")
    return Path(os.path.normpath(path))
