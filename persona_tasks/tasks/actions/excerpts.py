"""Actions that offer ranges of documents to the persona's memory."""

from persona_tasks.archive.catalogue import excerpts
from persona_tasks.archive.pack.layout import Span
from persona_tasks.archive.store import Archive
from persona_tasks.capture.ranges import read_excerpt
from persona_tasks.contract import forgetting, requests
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.actions.documents import read

actions = Actions()


@actions.add(tool="persona_task.retain", repeatable=True)
def retain(archive: Archive, request: requests.Read) -> forgetting.Retained:
    """Offer a range to the host's memory.

    The reply holds no text, and `reply_bytes` never shortens the range.
    """
    page = read(archive, Call(), request)
    if page.text is None:
        raise TaskError(Code.MATERIAL_BINARY, "That document is binary. Retain a range of text.")
    if not page.text:
        raise TaskError(Code.PAGE, "That range is empty. Use a smaller offset.")
    task, end = archive.task(request.task_id), page.offset + len(page.text)
    record_id = task.retain(Span(task.reader().find(page.document_id).ordinal, page.offset, end))
    selected = forgetting.Selected(task.task_id, page.document_id, page.offset, end, page.sha256)
    return forgetting.Retained(
        record_id, task.receipt.session_id, selected.source_event_id, selected
    )


@actions.add(feed="excerpts.list", repeatable=True)
def feed(archive: Archive, request: forgetting.ExcerptPage) -> forgetting.Feed:
    """Retained and revoked excerpts, in order.

    `nextCursor` is always given, so that a host can go on polling.
    """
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


def _excerpt(
    archive: Archive, record_id: str, task_id: str | None
) -> forgetting.RetainedExcerpt | forgetting.RevokedExcerpt:
    if task_id is None:
        return forgetting.RevokedExcerpt(record_id)
    task = archive.task(task_id)
    span, receipt = task.retained_span(record_id), task.remains.notes.receipt
    document, text = read_excerpt(task, span)
    assert receipt and text is not None
    where = (document.document_id, span.start, span.end, document.sha256)
    selected = forgetting.Selected(task_id, *where)
    return forgetting.RetainedExcerpt(
        record_id=record_id,
        source_session_id=receipt.session_id,
        source_event_id=selected.source_event_id,
        selected=selected,
        text=text,
        source_refs=receipt.source_refs,
    )
