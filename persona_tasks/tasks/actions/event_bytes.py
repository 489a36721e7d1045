"""The exact bytes of many events in one call."""

import base64
from itertools import islice

from persona_tasks.archive.store import Archive
from persona_tasks.contract import requests
from persona_tasks.contract.event_bytes import EventBytes, EventBytesPage
from persona_tasks.contract.limits import MIB
from persona_tasks.tasks.action import Actions

_PAGE_BYTES = MIB


actions = Actions()


@actions.add(owner="tasks.readEvents", repeatable=True)
def read_events(archive: Archive, request: requests.GetEvents) -> EventBytesPage:
    """Many events' exact bytes.

    A page holds up to 1 MiB. A larger event's `dataBase64` is null: read it by chunk.
    """
    reader = archive.task(request.task_id).reader()
    items, page_bytes = [], 0
    for event in islice(reader.events(request.after_seq), request.limit):
        entry, data = event.entry, None
        if entry.size <= _PAGE_BYTES:
            page_bytes += entry.size
            if page_bytes > _PAGE_BYTES:
                break
            data = base64.b64encode(reader.read(event)).decode()
        assert entry.channel
        items.append(
            EventBytes(
                seq=event.seq,
                document_id=reader.id_of(event),
                channel=entry.channel,
                created_at=entry.created_at,
                bytes=entry.size,
                data_base64=data,
            )
        )
    after_seq = request.after_seq + len(items)
    return EventBytesPage(items, after_seq, complete=after_seq >= reader.totals.events)
