"""The action that searches."""

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import pruned
from persona_tasks.contract.terms import Status
from persona_tasks.features.search.contract import (
    Hits,
    HitsByTask,
    Message,
    OwnerSearch,
    ReadMessage,
    Search,
    SearchByTask,
    TaskHits,
)
from persona_tasks.features.search.hits import find_hits, find_tasks
from persona_tasks.features.search.indexer import Indexer
from persona_tasks.features.search.messages import message_at
from persona_tasks.features.search.shard import Scope
from persona_tasks.features.search.words import parse_query
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.selecting import selection_for

_CATCH_UP_SECONDS = 3
_HITS_A_TASK = 3


actions = Actions()


@actions.add(tool="persona_task.search", repeatable=True)
@actions.add(owner="tasks.search", request=OwnerSearch, repeatable=True)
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
    scope = await run_sync(_scope, settings, archive, call, request)
    was_complete = await _catch_up(indexer, scheduler)
    offset = request.offset if isinstance(request, OwnerSearch) else 0
    query, limit = parse_query(request.query), offset + request.limit
    hits = await run_sync(find_hits, archive, indexer.index, query, scope, limit)
    kept = [hit for hit in hits[offset:] if hit.task_id not in archive.tombstones]
    return Hits(kept, was_complete and not indexer.index.orphaned)


@actions.add(owner="tasks.searchByTask", repeatable=True)
async def search_by_task(
    settings: Settings,
    archive: Archive,
    scheduler: Scheduler,
    indexer: Indexer,
    call: Call,
    request: SearchByTask,
) -> HitsByTask:
    """The tasks that match a query, each with its best hits."""
    scope = await run_sync(_scope, settings, archive, call, request)
    was_complete = await _catch_up(indexer, scheduler)
    query, index = parse_query(request.query), indexer.index
    task_ids, items = await run_sync(find_tasks, index, query, scope), []
    for task_id in task_ids[request.offset : request.offset + request.limit]:
        within = scope._replace(task_ids={task_id})
        if hits := await run_sync(find_hits, archive, index, query, within, _HITS_A_TASK + 1):
            items.append(TaskHits(hits[:_HITS_A_TASK], len(hits) > _HITS_A_TASK))
    kept = [each for each in items if each.hits[0].task_id not in archive.tombstones]
    return HitsByTask(kept, len(task_ids), was_complete and not index.orphaned)


@actions.add(owner="tasks.readMessage", repeatable=True)
def read_message(archive: Archive, request: ReadMessage) -> Message:
    """What an event says as plain text, with the rest of a streamed message around it."""
    return message_at(archive.task(request.task_id).reader(), request.seq)


async def _catch_up(indexer: Indexer, scheduler: Scheduler) -> bool:
    """Whether the index is then complete."""
    await run_sync(indexer.index.read, len)  # this notices a shard that was removed or changed
    indexer.note(scheduler.active_task_ids)  # they are indexed only when someone searches
    await indexer.catch_up(_CATCH_UP_SECONDS)
    return indexer.is_complete


def _scope(settings: Settings, archive: Archive, call: Call, request: Search) -> Scope:
    if request.task_id:
        archive.tombstones.refuse(request.task_id)
        if archive.row(request.task_id).status is Status.PRUNED:
            raise pruned(request.task_id)
    among, read = selection_for(request, call, settings, archive), archive.catalogue.read
    of_tasks = structs.replace(among, since=None, until=None, with_imports=True, with_learning=True)
    task_ids = None if of_tasks == rows.Selection() else read(rows.ids_of, of_tasks)
    if request.task_id:
        task_ids = {request.task_id} if task_ids is None else task_ids & {request.task_id}
    without = () if among.with_learning else read(rows.serving_learning)
    return Scope(task_ids, request.kind, among.since, among.until, without)
