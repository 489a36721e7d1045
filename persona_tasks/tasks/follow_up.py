"""Whether a task can be continued, and with which worker and folder."""

import os

from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.requests import NewTask
from persona_tasks.contract.terms import Origin, PatchState
from persona_tasks.runner.control import Runners
from persona_tasks.runner.copies.isolating import check_kept
from persona_tasks.runner.sessions import cannot_resume
from persona_tasks.settings import Settings
from persona_tasks.tasks import patches
from persona_tasks.tasks.choice import choose_worker
from persona_tasks.tasks.states import has_ended


def inherited(
    earlier_id: str, request: NewTask, settings: Settings, archive: Archive
) -> tuple[str, str | None]:
    """The earlier task's worker and workspace. Raises if it cannot be continued."""
    archive.tombstones.refuse(earlier_id)
    row, runners = archive.row(earlier_id), Runners(archive.home)
    if row.origin is Origin.IMPORT:
        raise cannot_resume("That is an imported session, which only its own agent can go on with.")
    if not has_ended(row.status, row.capture) or runners.probe(earlier_id).alive:
        raise TaskError(Code.RESUME_UNAVAILABLE, "That task has not ended. Wait for it first.")
    receipt, patch = archive.task(earlier_id).receipt, archive.task(earlier_id).pack.notes.patch
    if patch and patch.state is PatchState.DISCARDED:
        raise cannot_resume("That task's copy was discarded.")
    if receipt.queue and receipt.queue == settings.queue_of(row.worker):
        runners.check_session(earlier_id)  # as far as its machine reported
        workspace, wanted = receipt.workspace, request.workspace
    else:
        workspace = _local_workspace(receipt, settings, runners)
        wanted = request.workspace and os.path.realpath(os.path.join(workspace, request.workspace))
    if request.worker not in (None, row.worker) or wanted not in (None, workspace):
        raise TaskError(
            Code.INVALID, "A follow-up keeps the earlier worker and workspace. Leave those out."
        )
    return row.worker, workspace


def built_on(
    earlier_id: str, request: NewTask, settings: Settings, archive: Archive
) -> tuple[str, str | None]:
    """The worker and workspace of a task that starts with the earlier one's patch."""
    patches.note_of(archive, earlier_id)
    receipt, worker = archive.task(earlier_id).receipt, choose_worker(request.worker, settings)
    workspace, wanted = str(receipt.workspace), request.workspace
    if settings.queue_of(worker) != receipt.queue:
        raise TaskError(
            Code.INVALID,
            "That task's project is on another machine. Choose a worker that is there.",
        )
    if wanted and not receipt.queue:
        wanted = os.path.realpath(os.path.join(workspace, wanted))
    if wanted not in (None, workspace):
        raise TaskError(Code.INVALID, "fromTaskId keeps that task's workspace. Leave yours out.")
    return worker, workspace


def _local_workspace(receipt: Receipt, settings: Settings, runners: Runners) -> str:
    worker = settings.local_workers.get(receipt.worker)
    if not (worker and worker.is_agent) or receipt.recording or receipt.queue or receipt.run_id:
        raise cannot_resume("That task's worker is gone, or is no agent with a conversation.")
    if worker.shares_sessions:
        raise cannot_resume(
            "That worker keeps its sessions in a shared folder, which is not copied."
        )
    runners.check_session(receipt.task_id)
    if receipt.isolate:
        check_kept(runners.folder(receipt.task_id).copy)
    workspace = str(runners.workspace(receipt))
    if not os.path.isdir(workspace):
        raise cannot_resume("That task's workspace is gone.")
    return workspace
