"""Actions that list tasks and describe one."""

import contextlib
import json
import os
from itertools import islice

from anyio.to_thread import run_sync
from msgspec import structs

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract import ids, replies, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import Status
from persona_tasks.contract.wire import Json
from persona_tasks.settings import Settings
from persona_tasks.system.projects import project_of
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.selecting import selection_for

_DEFAULT_DOCUMENTS = 10
_TROUBLED_TASKS, _SECTION_TASKS, _CHOICES = 5, 8, 30
_TROUBLED_MS = 86_400_000


actions = Actions()


@actions.add(tool="persona_task.list", repeatable=True)
def list_page(
    settings: Settings, archive: Archive, cards: Cards, call: Call, request: requests.ListPage
) -> replies.CardPage:
    """Cards, newest first."""
    among = selection_for(request, call, settings, archive)
    task_ids, total, cursor = _page(archive, request.limit, request.page_cursor, among)
    return replies.CardPage(list(map(cards.card, task_ids)), total, cursor is None, cursor)


@actions.add(owner="tasks.list", repeatable=True)
def owner_list_page(
    settings: Settings, archive: Archive, cards: Cards, call: Call, request: requests.OwnerListPage
) -> replies.OwnerCardPage:
    """Cards, newest first."""
    among = selection_for(request, call, settings, archive)
    task_ids, total, cursor = _page(archive, request.limit, request.cursor, among)
    items = [cards.owner_card(task_id) for task_id in task_ids]
    return replies.OwnerCardPage(items, total, cursor is None, cursor)


@actions.add(owner="tasks.overview", repeatable=True)
def overview(
    archive: Archive, scheduler: Scheduler, cards: Cards, request: requests.GetOverview
) -> replies.Overview:
    """Counts, and the tasks that stand out."""
    read = archive.catalogue.read
    asking = list(filter(scheduler.tracker.attention, scheduler.active_task_ids))
    troubled = read(rows.troubled, ids.now() - _TROUBLED_MS, _TROUBLED_TASKS)

    def section(condition: str, *values: object) -> replies.Section:
        found, total = read(rows.newest_where, _SECTION_TASKS, condition, *values)
        return replies.Section([cards.owner_card(row.task_id) for row in found], total)

    largest, document_bytes = [], 0
    if request.largest:
        clause = "WHERE used_bytes AND origin != 'import' ORDER BY used_bytes DESC LIMIT ?"
        largest, document_bytes = read(rows.select, clause, request.largest), read(rows.largest)[1]
    return replies.Overview(
        counts={status: read(rows.sums, status, is_imported=False).tasks for status in Status},
        import_count=read(rows.held, is_imported=True).tasks,
        needing_attention=[
            cards.owner_card(task_id)
            for task_id in dict.fromkeys([*asking, *(row.task_id for row in troubled)])
        ],
        patches_to_review=section(rows.TO_REVIEW),
        failed_checks=section(rows.WITH_FAILED_CHECK, ids.now() - 7 * _TROUBLED_MS),
        running=section(rows.AT_WORK, json.dumps(asking)),
        largest=[cards.owner_card(row.task_id) for row in largest],
        largest_document_bytes=document_bytes,
    )


@actions.add(owner="tasks.choices", repeatable=True)
def choices(archive: Archive, request: requests.GetChoices) -> replies.Choices:
    """The projects and workers that were used last, for a filter."""
    archive.note_projects()
    read, projects, name = archive.catalogue.read, [], request.project_name
    for row in read(rows.latest_of_each, "project", _CHOICES if name is None else -1):
        with contextlib.suppress(TaskError):  # its card names the damage
            projects.append(project_of(archive.task(row.task_id).receipt.workspace or ""))
    workers = [row.worker for row in read(rows.latest_of_each, "worker", _CHOICES)]
    named = {each for each in projects if each and name in (None, os.path.basename(each))}
    return replies.Choices(sorted(named), sorted(workers))


@actions.add(tool="persona_task.status", repeatable=True)
async def status(
    archive: Archive, scheduler: Scheduler, cards: Cards, call: Call, request: requests.GetStatus
) -> replies.TaskStatus:
    """A card, and its documents if asked.

    Give `documentOffset` or `documentLimit` for the list of documents.
    """
    task_id = request.task_id
    if request.refresh:
        await scheduler.refresh(task_id)
    await scheduler.tracker.wait_until_ready(task_id, call.listener, request.wait_seconds)
    current, listed = await run_sync(cards.card, task_id), {}
    if request.document_offset is not None or request.document_limit is not None:
        offset, limit = request.document_offset or 0, request.document_limit or _DEFAULT_DOCUMENTS
        listed = await run_sync(_documents, archive, task_id, offset, limit)
    return extend(current, replies.TaskStatus, **listed)


@actions.add(owner="tasks.get", repeatable=True)
def get(
    archive: Archive, scheduler: Scheduler, cards: Cards, request: requests.GetTask
) -> replies.TaskDetail:
    """A card with documents, sizes and sources."""
    task_id = request.task_id
    current, task = cards.owner_card(task_id), archive.task(task_id)
    workspace = scheduler.sites.of_task(task.receipt).workspace(task.receipt)
    run_bytes = archive.row(task_id).run_bytes or scheduler.runners.working_bytes(task_id)
    retained = [
        replies.RetainedRange(record, ids.document_id(task_id, span.ordinal), span.start, span.end)
        for record, span in (task.pack.notes.retained or {}).items()
    ]
    return extend(
        structs.replace(current, workspace=workspace),
        replies.TaskDetail,
        **_documents(archive, task_id, request.document_offset, request.document_limit),
        retained=retained,
        stored_bytes=task.pack.end + run_bytes,
        reach=cards.reach(task.pack.notes, current.status),
        read_only=task.receipt.read_only,
        check_command=task.receipt.check,
        takes_messages=cards.obstacle_to_messages(task_id) is None,
        sent=cards.sent(task_id),
        source_refs=task.receipt.source_refs,
        source_record_ids=task.receipt.source_record_ids,
    )


@actions.add(owner="tasks.files", repeatable=True)
def files(archive: Archive, request: requests.GetFiles) -> replies.FilePage:
    """A task's documents that are not events."""
    reader = archive.task(request.task_id).reader()
    items = list(map(reader.describe, islice(reader.files(request.offset), request.limit)))
    total, end = reader.totals.documents - reader.totals.events, request.offset + len(items)
    return replies.FilePage(items, total, end if end < total else None)


def _page(
    archive: Archive, limit: int, cursor: str | None, among: rows.Selection
) -> tuple[list[str], int, str | None]:
    """A cursor is the last task's id. Rows are never deleted or reordered, so it stays valid."""
    found = archive.catalogue.read(rows.newest, limit + 1, cursor, among)
    task_ids = [row.task_id for row in found[:limit]]
    total = archive.catalogue.read(rows.count, among)
    return task_ids, total, task_ids[-1] if len(found) > limit else None


def _documents(archive: Archive, task_id: str, offset: int, limit: int) -> Json:
    reader = archive.task(task_id).reader()
    count = reader.totals.documents
    if offset > count:
        raise TaskError(
            Code.PAGE, f"The task has {count:,} documents. Use a smaller documentOffset."
        )
    complete = offset + limit >= count
    return {
        "documents": list(map(reader.describe, islice(reader.documents(offset), limit))),
        "documents_complete": complete,
        "next_document_offset": None if complete else offset + limit,
    }
