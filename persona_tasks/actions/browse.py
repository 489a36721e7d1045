"""Actions that list tasks and describe one."""

from itertools import islice

from anyio.to_thread import run_sync

from persona_tasks.actions.cards import card, cards
from persona_tasks.actions.context import Context
from persona_tasks.archive import rows
from persona_tasks.archive.budget import used_bytes
from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import extend
from persona_tasks.contract.terms import Status

_DEFAULT_DOCUMENTS = 10


async def list_page(context: Context, request: requests.ListPage) -> replies.CardPage:
    page = await run_sync(
        _page, context.archive, request.limit, request.page_cursor, request.status
    )
    return replies.CardPage(page.items, page.total, page.complete, page.next_cursor)


async def owner_list_page(
    context: Context, request: requests.OwnerListPage
) -> replies.OwnerCardPage:
    return await run_sync(_page, context.archive, request.limit, request.cursor, request.status)


async def status(context: Context, request: requests.GetStatus) -> replies.TaskStatus:
    archive, task_id = context.archive, request.task_id
    if request.refresh:
        await context.scheduler.refresh(task_id)
    await context.scheduler.board.wait_until_ready(task_id, request.wait_seconds)
    if request.document_offset is None and request.document_limit is None:
        return extend(await run_sync(card, archive, task_id), replies.TaskStatus)
    offset, limit = request.document_offset or 0, request.document_limit or _DEFAULT_DOCUMENTS
    return await run_sync(_with_documents, archive, task_id, offset, limit)


async def get(context: Context, request: requests.GetTask) -> replies.TaskDetail:
    def describe() -> replies.TaskDetail:
        archive, host, task_id = context.archive, context.scheduler.host, request.task_id
        listed = _with_documents(archive, task_id, request.document_offset, request.document_limit)
        task = archive.task(task_id)
        return extend(
            listed,
            replies.TaskDetail,
            used_bytes=used_bytes(task.pack.totals),
            stored_bytes=task.pack.end + host.stored_bytes(task_id),
            workspace=str(host.workspace(task.receipt)),
            source_refs=task.receipt.source_refs,
            source_record_ids=task.receipt.source_record_ids,
        )

    return await run_sync(describe)


def _page(
    archive: Archive, limit: int, cursor: str | None, status: Status | None
) -> replies.OwnerCardPage:
    """A cursor is the last task's id. Rows are never deleted or reordered, so it stays valid."""
    found = archive.catalogue.read(rows.newest, limit + 1, cursor, status)
    items = cards(archive, [row.task_id for row in found[:limit]])
    total, complete = archive.catalogue.read(rows.sums, status).tasks, len(found) <= limit
    return replies.OwnerCardPage(items, total, complete, None if complete else items[-1].task_id)


def _with_documents(archive: Archive, task_id: str, offset: int, limit: int) -> replies.TaskStatus:
    current, reader = card(archive, task_id), archive.task(task_id).reader()
    count = reader.totals.documents
    if offset > count:
        raise TaskError(
            Code.PAGE, f"The task has {count:,} documents. Use a smaller documentOffset."
        )
    documents = [reader.describe(document) for document in islice(reader.documents(offset), limit)]
    complete = offset + limit >= count
    return extend(
        current,
        replies.TaskStatus,
        documents=documents,
        documents_complete=complete,
        next_document_offset=None if complete else offset + limit,
    )
