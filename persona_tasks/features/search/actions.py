"""The action that searches."""

from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.features.search.contract import Hits, Search
from persona_tasks.features.search.hits import find_hits
from persona_tasks.features.search.indexer import Indexer
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.scheduler import Scheduler

_CATCH_UP_SECONDS = 3


actions = Actions()


@actions.add(tool="persona_task.search", owner="tasks.search", repeatable=True)
async def search(archive: Archive, scheduler: Scheduler, indexer: Indexer, request: Search) -> Hits:
    """The best passages for a query."""
    if request.task_id:
        archive.tombstones.refuse(request.task_id)
        await run_sync(archive.row, request.task_id)
    await run_sync(indexer.index.read, len)  # this notices a shard that was removed or changed
    indexer.note(scheduler.active_task_ids)  # they are indexed only when someone searches
    await indexer.catch_up(_CATCH_UP_SECONDS)
    was_complete = indexer.is_complete
    hits = await run_sync(find_hits, archive, indexer.index, request)
    kept = [hit for hit in hits if hit.task_id not in archive.tombstones]
    return Hits(kept, was_complete and not indexer.index.orphaned)
