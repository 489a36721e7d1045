"""Makes a reply fit `reply_bytes`. A page or list gets shorter, and says where to go on."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

import msgspec

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json

# Cut only when even the shortest page does not fit with them whole.
_LABELS = (
    "title",
    "snippet",
    "name",
    "sourcePath",
    "workspace",
    "errorMessage",
    "message",
    "description",
    "reason",
)
_RECEIPT_LISTS = (
    "revokedTaskIds",
    "revokedRecordIds",
    "exposedTaskIds",
    "erasedLessonIds",
    "cleanup",
)
_LABEL_CHARS = (None, 200, 40, 10)
_CLIPS = ((10, 6000), (3, 2000), (2, 500), (1, 200), (1, 64), (0, 64))  # items, characters


def fit(reply: Json, max_bytes: int, document_offset: int = 0) -> Json:
    length, shorten = _shortener(reply, document_offset)
    for chars in _LABEL_CHARS:
        if fitting := _longest(_cut_labels(reply, chars), length, shorten, max_bytes):
            return fitting
    if "pendingTaskIds" in reply:
        return _first_ready(reply, 0)
    raise TaskError(
        Code.PAGE,
        f"The reply about {reply.get('taskId', 'the tasks')} does not fit in {max_bytes:,} bytes. "
        "Ask the owner to raise reply_bytes.",
    )


def clip(reply: Json, max_bytes: int) -> Json:
    """For learning's replies, which page themselves: this cuts what is too large even alone."""
    if _size(reply) <= max_bytes:
        return reply
    for items, chars in _CLIPS:
        cut: Json = _clipped(reply, items, chars) | {"clipped": True}
        if "offset" in reply and len(reply["statement"]) > chars:
            cut |= {"statement": reply["statement"][:chars], "nextOffset": reply["offset"] + chars}
        if _size(cut) <= max_bytes:
            return cut
    raise TaskError(
        Code.PAGE,
        f"The reply does not fit in {max_bytes:,} bytes. Ask the owner to raise reply_bytes.",
    )


def _clipped(value: Any, items: int, chars: int) -> Any:
    if isinstance(value, dict):
        return {name: _clipped(inner, items, chars) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_clipped(item, items, chars) for item in value[:items]]
    return value[:chars] + "…" if isinstance(value, str) and len(value) > chars else value


def _size(reply: Json) -> int:
    return len(msgspec.json.encode(reply))


def _longest(
    reply: Json, length: int, shorten: Callable[[Json, int], Json], max_bytes: int
) -> Json | None:
    if _size(reply) <= max_bytes:
        return reply
    count = bisect_right(range(1, length), max_bytes, key=lambda n: _size(shorten(reply, n)))
    return shorten(reply, count) if count else None


def _shortener(reply: Json, document_offset: int) -> tuple[int, Callable[[Json, int], Json]]:
    """How many parts the reply has, and how to keep only the first of them."""

    def first_documents(reply: Json, count: int) -> Json:
        return reply | {
            "documents": reply["documents"][:count],
            "documentsComplete": False,
            "nextDocumentOffset": document_offset + count,
        }

    if reply.get("text"):
        return len(reply["text"]), _first_characters
    if "documents" in reply:
        return len(reply["documents"]), first_documents
    if "revokedTaskIds" in reply:
        return max(len(reply[name]) for name in _RECEIPT_LISTS), _first_revoked
    if "hits" in reply:
        return len(reply["hits"]), _first_hits
    if "workers" in reply:
        return len(reply["workers"]), _first_workers
    if "pendingTaskIds" in reply:
        return len(reply["items"]), _first_ready
    return len(reply.get("items", ())), _first_cards


def _first_characters(reply: Json, count: int) -> Json:
    text = reply["text"][:count]
    return reply | {"text": text, "nextOffset": reply["offset"] + count, "complete": False}


def _first_cards(reply: Json, count: int) -> Json:
    items = reply["items"][:count]
    return reply | {"items": items, "complete": False, "pageCursor": items[-1]["taskId"]}


def _first_ready(reply: Json, count: int) -> Json:
    left_out = [card["taskId"] for card in reply["items"][count:]]
    pending = left_out + reply["pendingTaskIds"]
    return reply | {"items": reply["items"][:count], "pendingTaskIds": pending}


def _first_revoked(reply: Json, count: int) -> Json:
    return reply | {name: reply[name][:count] for name in _RECEIPT_LISTS} | {"listsComplete": False}


def _first_hits(reply: Json, count: int) -> Json:
    return reply | {"hits": reply["hits"][:count], "hitsComplete": False}


def _first_workers(reply: Json, count: int) -> Json:
    return reply | {"workers": reply["workers"][:count], "workersComplete": False}


def _cut_labels(value: Any, chars: int | None) -> Any:
    if chars is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_cut_labels(item, chars) for item in value]
    cut = {name: _cut_labels(inner, chars) for name, inner in value.items()}
    for name in _LABELS:
        # A worker's name is an argument, so it must stay whole.
        is_argument = name == "name" and "available" in cut
        if len(cut.get(name) or "") > chars and not is_argument:
            cut[name] = cut[name][:chars] + "…"
    if (summary := cut.get("summary")) and len(summary["text"]) > chars:
        cut["summary"] = summary | {"text": summary["text"][:chars], "truncated": True}
    return cut
