"""The actions that import the agents' history."""

import anyio
from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.history.contract import (
    GetProgress,
    Preview,
    Progress,
    Sources,
    StartImport,
)
from persona_tasks.features.history.importer import Importer, Run
from persona_tasks.features.history.planning import make_plan, preview_of
from persona_tasks.tasks.action import Actions, Call

actions = Actions()


@actions.add(owner="import.preview", repeatable=True, long=True)
async def preview(archive: Archive, call: Call, request: Sources) -> Preview:
    """What an import would add, and the budgets that it needs."""
    plan = await run_sync(make_plan, archive, _paths(request, call))
    return await run_sync(preview_of, archive, plan)


@actions.add(owner="import.start", repeatable=True)
async def start(importer: Importer, call: Call, request: StartImport) -> Progress:
    """Import sessions in the background.

    Over TCP it takes no `paths`.
    """
    return await _progress(importer.start(_paths(request, call)), request.wait_seconds)


@actions.add(owner="import.progress", repeatable=True)
async def progress(importer: Importer, request: GetProgress) -> Progress:
    """How far an import is."""
    for run in reversed(importer.runs):
        if request.import_id in (None, run.import_id):
            return await _progress(run, request.wait_seconds)
    raise TaskError(
        Code.NOT_FOUND,
        "This daemon knows no such import. If it was restarted, import again: that goes on "
        "where the last one stopped.",
    )


def _paths(request: Sources, call: Call) -> tuple[str, ...] | None:
    if request.paths is not None and call.is_over_tcp:
        raise TaskError(Code.FORBIDDEN, "Paths can be given only on the daemon's own machine.")
    return request.paths


async def _progress(run: Run, wait_seconds: float) -> Progress:
    with anyio.move_on_after(wait_seconds):
        await run.done.wait()
    return run.progress()
