"""Actions that read lessons from files and write them to files, on the daemon's machine."""

import os
from pathlib import Path

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.action import learning_actions
from persona_tasks.features.learning.contract.terms import Author, Scope
from persona_tasks.features.learning.contract.transfer import Export, Exported, Import, Imported
from persona_tasks.features.learning.files import exporting, importing, planning, sources
from persona_tasks.features.learning.lessons import wording
from persona_tasks.features.learning.settings import learning_of
from persona_tasks.features.learning.store import Actor, LearningStore
from persona_tasks.settings import Settings
from persona_tasks.system.redaction import Redactor
from persona_tasks.tasks.tracker import StatusTracker

actions = learning_actions()


@actions.add(socket="lessons.import", long=True)
async def import_files(
    settings: Settings, archive: Archive, tracker: StatusTracker, request: Import
) -> Imported:
    """Propose from files."""
    path = _absolute(request.path)
    store, project = LearningStore(archive, learning_of(settings), Actor(Author.IMPORT)), None
    if request.project:
        project = wording.placed(Scope.PROJECT, store.actor, request.project)["scope_id"]
    source = await run_sync(sources.read, path, archive.home)
    source = await run_sync(source.redacted, Redactor(settings.secrets(archive.home)))
    if request.expected_sha256 not in (None, await run_sync(importing.sha256_of, source)):
        raise TaskError(Code.LEARN_VERSION_CONFLICT, "It changed after the preview. Look again.")
    contents = await run_sync(importing.parse, source, path)
    steps = await run_sync(store.read, planning.plan, contents, project)
    task_id = None
    if any(step.is_new for step in steps) and not request.preview:
        task_id, steps = await run_sync(
            importing.commit, store, settings, path.name, source, contents, project
        )
        tracker.tell_of_documents(task_id)
        tracker.announce()
    return await run_sync(importing.report, source, contents, steps, task_id)


@actions.add(socket="lessons.export", long=True)
def export_files(store: LearningStore, request: Export) -> Exported:
    """Write lessons out."""
    return exporting.export(store, request, _absolute(request.path))


def _absolute(path: str) -> Path:
    if not os.path.isabs(path):
        raise TaskError(Code.INVALID, "Give an absolute path.")
    return Path(os.path.normpath(path))
