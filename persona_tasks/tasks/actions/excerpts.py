"""Actions that keep material for the persona's memory, and that forget it."""

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import excerpts, rows
from persona_tasks.archive.pack.layout import Span
from persona_tasks.archive.store import Archive
from persona_tasks.contract import forgetting, ids, requests
from persona_tasks.contract.errors import Code, TaskError, foreign_cursor
from persona_tasks.contract.replies import extend
from persona_tasks.features.learning.contract.records import ForgetRequest
from persona_tasks.features.learning.tables import FORGET_REQUESTS
from persona_tasks.forget.consent import NeedsOwner
from persona_tasks.forget.targets import take_aim
from persona_tasks.tasks.actions.documents import read
from persona_tasks.tasks.cards import cards
from persona_tasks.tasks.context import Context

_PREVIEWED_TASKS = 200


def retain(context: Context, request: requests.Read) -> forgetting.Retained:
    page = read(context, request)
    if page.text is None:
        raise TaskError(Code.MATERIAL_BINARY, "That document is binary. Retain a range of text.")
    if not page.text:
        raise TaskError(Code.PAGE, "That range is empty. Use a smaller offset.")
    task, end = context.archive.task(request.task_id), page.offset + len(page.text)
    record_id = task.retain(Span(task.reader().find(page.document_id).ordinal, page.offset, end))
    selected = forgetting.Selected(task.task_id, page.document_id, page.offset, end, page.sha256)
    return forgetting.Retained(
        record_id, task.receipt.session_id, selected.source_event_id, selected
    )


def feed(context: Context, request: forgetting.ExcerptPage) -> forgetting.Feed:
    archive = context.archive
    found, cursor = archive.catalogue.read(
        excerpts.page, request.cursor, request.limit, newest_first=request.newest_first
    )
    items: list[forgetting.RetainedExcerpt | forgetting.RevokedExcerpt] = []
    unreadable = []
    for record_id, task_id in found:
        try:
            items.append(_excerpt(archive, record_id, task_id))
        except TaskError:  # one damaged pack must not hold back the revocations behind it
            unreadable.append(record_id)
    revoked = {each for each, task_id in found if task_id and task_id in archive.tombstones}
    return forgetting.Feed(
        items=[item for item in items if item.record_id not in revoked],
        next_cursor=cursor,
        complete=len(found) < request.limit,
        unreadable_record_ids=[each for each in unreadable if each not in revoked],
    )


def preview(context: Context, request: forgetting.Targets) -> forgetting.Preview:
    archive, reach = context.archive, context.forgetter.preview(request)
    found = [archive.catalogue.read(rows.find, task_id) for task_id in reach.revoked_task_ids]
    listed = [row for row in found if row]
    shown = cards(context, [row.task_id for row in listed[:_PREVIEWED_TASKS]])
    used = sum(archive.task(row.task_id).unrecorded_bytes + row.used_bytes for row in listed)
    return extend(reach, forgetting.Preview, tasks=shown, used_bytes=used)


async def commit(context: Context, request: forgetting.Targets) -> forgetting.ForgetReceipt:
    return await context.forgetter.commit(request)


async def persona_forget(
    context: Context, request: forgetting.OneTarget
) -> forgetting.ForgetReceipt:
    if not context.settings.persona_may_forget:
        raise TaskError(Code.FORBIDDEN, "Only the owner may forget here. Ask them to.")
    named = [request.task_id, request.record_id, request.source_session_id]
    has_stray_detail = not named[2] and (request.source_event_id or request.whole_conversation)
    if sum(map(bool, named)) != 1 or has_stray_detail:
        raise TaskError(
            Code.INVALID,
            "Give one target: taskId, recordId, or sourceSessionId with either sourceEventId or "
            "wholeConversation.",
        )
    if request.task_id:
        targets = forgetting.Targets(task_ids=(request.task_id,))
    elif request.record_id:
        targets = forgetting.Targets(record_ids=(request.record_id,))
    else:
        session_id = str(request.source_session_id)
        ref = forgetting.TargetRef(session_id, request.source_event_id, request.whole_conversation)
        targets = forgetting.Targets(source_refs=(ref,))
    try:
        return await context.forgetter.commit(targets, is_owner=False)
    except NeedsOwner:
        await run_sync(_leave_to_owner, context.archive, targets)
    return forgetting.ForgetReceipt(
        revoked_task_ids=[],
        revoked_task_count=0,
        revoked_record_ids=[],
        unmatched_targets=[],
        untraceable_task_count=0,
        out_of_reach=[],
        forget_id=None,
        forgotten_at=None,
        local_cleanup_complete=False,
        cleanup=[],
        pending_owner=True,
    )


async def receipts(context: Context, request: forgetting.FeedPage) -> forgetting.ReceiptPage:
    records = context.archive.tombstones.ledger.records[::-1]
    if request.cursor is not None:
        forget_ids = [record.forget_id for record in records]
        if request.cursor not in forget_ids:
            raise foreign_cursor()
        records = records[forget_ids.index(request.cursor) + 1 :]
    items = await run_sync(list, map(context.forgetter.past_receipt, records[: request.limit]))
    has_more = len(records) > request.limit
    return forgetting.ReceiptPage(items, items[-1].forget_id if has_more else None)


def _leave_to_owner(archive: Archive, targets: forgetting.Targets) -> None:
    """The request derives from its target, so the forget itself takes it out of the inbox."""
    earlier = archive.catalogue.read(FORGET_REQUESTS.select)
    if all(each.targets != targets for each in earlier):
        request = ForgetRequest(ids.mint("request"), targets, ids.now())
        archive.catalogue.write(FORGET_REQUESTS.put, request, take_aim(archive, targets).seeds)


def _excerpt(
    archive: Archive, record_id: str, task_id: str | None
) -> forgetting.RetainedExcerpt | forgetting.RevokedExcerpt:
    if task_id is None:
        return forgetting.RevokedExcerpt(record_id)
    task = archive.task(task_id)
    span, reader = task.retained_span(record_id), task.reader()
    document = reader.document(span.ordinal)
    document_id, sha256 = ids.document_id(task_id, span.ordinal), reader.describe(document).sha256
    selected = forgetting.Selected(task_id, document_id, span.start, span.end, sha256)
    return forgetting.RetainedExcerpt(
        record_id=record_id,
        source_session_id=task.receipt.session_id,
        source_event_id=selected.source_event_id,
        selected=selected,
        text=reader.text(document, span.start, span.end - span.start),
        source_refs=task.receipt.source_refs,
    )
