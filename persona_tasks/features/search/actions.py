"""The action that searches."""

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import pruned
from persona_tasks.contract.terms import Status
from persona_tasks.features.search.contract import Hits, Search
from persona_tasks.features.search.hits import find_hits
from persona_tasks.features.search.indexer import Indexer
from persona_tasks.features.search.shard import Scope
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.selecting import selection_for

_CATCH_UP_SECONDS = 3


actions = Actions()


@actions.add(tool="persona_task.search", owner="tasks.search", repeatable=True)
async def search(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    indexer: Indexer,
    call: Call,
    request: Search,
) -> Hits:
    """The best messages and files for a query.

    Imported sessions are searched too. `since` and `until` go by when a hit was said.
    """
    if request.task_id:
        archive.tombstones.refuse(request.task_id)
        if (await run_sync(archive.row, request.task_id)).status is Status.PRUNED:
            raise pruned(request.task_id)
    among = await run_sync(selection_for, request, call, settings, archive)
    await run_sync(indexer.index.read, len)  # this notices a shard that was removed or changed
    indexer.note(scheduler.active_task_ids)  # they are indexed only when someone searches
    await indexer.catch_up(_CATCH_UP_SECONDS)
    was_complete = indexer.is_complete
    scope = await run_sync(_scope, archive, among, request)
    hits = await run_sync(find_hits, archive, indexer.index, request, scope)
    kept = [hit for hit in hits if hit.task_id not in archive.tombstones]
    return Hits(kept, was_complete and not indexer.index.orphaned)


def _scope(archive: Archive, among: rows.Selection, request: Search) -> Scope:
    of_tasks = structs.replace(among, since=None, until=None, with_imports=True)
    task_ids = (
        None if of_tasks == rows.Selection() else archive.catalogue.read(rows.ids_of, of_tasks)
    )
    if request.task_id:
        task_ids = {request.task_id} if task_ids is None else task_ids & {request.task_id}
    return Scope(task_ids, request.kind, among.since, among.until)
