"""Actions on the archive and the daemon as a whole."""

import contextlib
import os
from importlib.metadata import version
from pathlib import Path

from msgspec import UNSET, structs

from persona_tasks.archive.catalogue import rows
from persona_tasks.contract import replies, requests
from persona_tasks.contract.errors import TaskError
from persona_tasks.features.backup import contract
from persona_tasks.features.backup.verify import verify_page
from persona_tasks.features.backup.writing import write_backup
from persona_tasks.runner import upgrades, workers
from persona_tasks.settings import AcpWorker, CommandWorker, DshWorker, FixtureWorker, RemoteWorker
from persona_tasks.system import jobs
from persona_tasks.system.disk import tree_bytes
from persona_tasks.tasks.context import Context

_DESCRIPTIONS = {
    DshWorker: "DeepSeek Harness: a coding agent with shell and file tools",
    AcpWorker: "An agent",
    CommandWorker: "A program that reads the prompt",
    FixtureWorker: "Plays a recording, whatever the prompt",
    RemoteWorker: "On another machine: it starts in an empty folder, without your files",
}


def inspect(context: Context, _: requests.Nothing) -> replies.Inspection:
    archive = context.archive
    sums = archive.catalogue.read(rows.sums)
    stored = sums.stored_bytes + sum(
        path.stat().st_size for path in archive.home.path.glob("catalogue.*")
    )
    stored += tree_bytes(archive.home.search)
    for task_id in context.scheduler.active_task_ids:  # their rows lag behind their files
        row = archive.row(task_id)
        stored += context.scheduler.host.stored_bytes(task_id) - row.run_bytes
        with contextlib.suppress(FileNotFoundError):
            stored += archive.home.pack(task_id).stat().st_size - row.pack_bytes
    return replies.Inspection(
        limits=archive.budget.limits,
        usage=replies.ArchiveUsage(archive.budget.used, sums.tasks),
        stored_bytes=stored,
        workers=[_worker_info(context, name) for name in context.settings.workers],
    )


def configure_limits(
    context: Context, request: requests.ConfigureLimits
) -> replies.ConfiguredLimits:
    changes = {name: value for name, value in structs.asdict(request).items() if value is not None}
    return replies.ConfiguredLimits(context.archive.configure_limits(**changes))


def verify(context: Context, request: contract.VerifyPage) -> contract.Verified:
    if request.cursor is None:
        context.indexer.index.drop_damaged()
    return verify_page(context.archive, request.cursor)


def backup(context: Context, request: contract.MakeBackup) -> contract.Backup:
    return write_backup(context.archive, Path(request.path), force=request.force)


def info(context: Context, _: requests.Nothing) -> replies.DaemonInfo:
    socket = str(context.archive.home.socket())
    return replies.DaemonInfo(
        True, os.getpid(), context.keyring.url, socket, version("persona-tasks")
    )


def health(context: Context, _: requests.Nothing) -> replies.DaemonHealth:
    return replies.DaemonHealth(jobs.failing(), upgrades.queue_problem())


async def stop(context: Context, request: requests.StopDaemon) -> replies.DaemonInfo:
    context.shut_down(request.keep_workers)
    return info(context, requests.Nothing())


def _worker_info(context: Context, name: str) -> replies.WorkerInfo:
    worker, reason = context.settings.workers[name], None
    if isinstance(worker, RemoteWorker):
        reason = context.scheduler.remote.queue_problem(worker.queue)
    else:
        try:
            workers.resolve(worker, context.archive.home)
        except TaskError as error:
            reason = error.message
    description = worker.description or _DESCRIPTIONS[type(worker)]
    return replies.WorkerInfo(name, description, reason is None, reason or UNSET)
