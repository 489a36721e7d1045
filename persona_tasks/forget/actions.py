"""Actions that forget."""

from anyio.to_thread import run_sync

from persona_tasks.archive.catalogue import rows
from persona_tasks.archive.store import Archive
from persona_tasks.contract import forgetting
from persona_tasks.contract.errors import Code, TaskError, foreign_cursor
from persona_tasks.contract.replies import extend
from persona_tasks.forget.consent import NeedsOwner
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.settings import Settings
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.cards import Cards

_PREVIEWED_TASKS = 200

actions = Actions()


@actions.add(owner="forget.preview", repeatable=True)
def preview(
    archive: Archive, cards: Cards, forgetter: Forgetter, request: forgetting.Targets
) -> forgetting.Preview:
    """What a forget would take."""
    reach = forgetter.preview(request)
    found = [archive.catalogue.read(rows.find, task_id) for task_id in reach.revoked_task_ids]
    listed = [row for row in found if row]
    shown = [cards.card(row.task_id) for row in listed[:_PREVIEWED_TASKS]]
    used = sum(archive.task(row.task_id).unrecorded_bytes + row.used_bytes for row in listed)
    return extend(reach, forgetting.Preview, tasks=shown, used_bytes=used)


@actions.add(owner="forget.commit", repeatable=True, long=True)
async def commit(forgetter: Forgetter, request: forgetting.Targets) -> forgetting.ForgetReceipt:
    """Forget for good."""
    return await forgetter.commit(request)


@actions.add(tool="memory_forget", long=True)
async def persona_forget(
    settings: Settings, forgetter: Forgetter, request: forgetting.OneTarget
) -> forgetting.ForgetReceipt:
    """Forget one target for good."""
    if not settings.persona_may_forget:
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
        return await forgetter.commit(targets, is_owner=False)
    except NeedsOwner:
        await run_sync(forgetter.leave_to_owner, targets)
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


@actions.add(owner="forget.receipt", repeatable=True)
def receipt(
    archive: Archive, forgetter: Forgetter, request: forgetting.OneForget
) -> forgetting.ForgetReceipt:
    """One past forget."""
    for record in archive.tombstones.ledger.records:
        if record.forget_id == request.forget_id:
            return forgetter.past_receipt(record)
    raise TaskError(Code.NOT_FOUND, "There is no such receipt.")


@actions.add(owner="forget.receipts", repeatable=True)
async def receipts(
    archive: Archive, forgetter: Forgetter, request: forgetting.FeedPage
) -> forgetting.ReceiptPage:
    """Past forgets, newest first."""
    records = archive.tombstones.ledger.records[::-1]
    if request.cursor is not None:
        forget_ids = [record.forget_id for record in records]
        if request.cursor not in forget_ids:
            raise foreign_cursor()
        records = records[forget_ids.index(request.cursor) + 1 :]
    items = await run_sync(list, map(forgetter.past_receipt, records[: request.limit]))
    has_more = len(records) > request.limit
    return forgetting.ReceiptPage(items, items[-1].forget_id if has_more else None)
