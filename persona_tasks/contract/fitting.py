"""Makes a reply fit `reply_bytes`. A page or list gets shorter, and says where to go on."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any, Protocol, Self, runtime_checkable

import msgspec
from msgspec import Struct, structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.replies import Card, Report, Waited
from persona_tasks.contract.wire import Json, to_json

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
    "question",
    "toolCall",
)
_LABEL_CHARS = (None, 200, 40, 10)


@runtime_checkable
class HasParts(Protocol):
    """A reply that is still true with only the first of its parts."""

    def part_count(self) -> int: ...

    def first_parts(self, count: int) -> Self: ...


def size_of(reply: object) -> int:
    return len(msgspec.json.encode(reply))


def most_that_fit(make: Callable[[int], object], count: int, max_bytes: int) -> int:
    """The largest n up to `count` for which `make(n)` fits, or else 0."""
    if size_of(make(count)) <= max_bytes:
        return count
    return bisect_right(range(1, count), max_bytes, key=lambda n: size_of(make(n)))


def fit(reply: Struct, max_bytes: int) -> Json:
    if isinstance(reply, Card | Waited):
        reply = _with_reports_that_fit(reply, max_bytes)
    for label_chars in _LABEL_CHARS:
        if fitting := _longest(reply, label_chars, max_bytes):
            return fitting
    if isinstance(reply, Waited):  # the ids alone still say which tasks to ask about
        return to_json(reply.first_parts(0))
    raise does_not_fit(f"The reply about {getattr(reply, 'task_id', 'the tasks')}", max_bytes)


def does_not_fit(what: str, max_bytes: int) -> TaskError:
    advice = "Ask the owner to raise reply_bytes."
    return TaskError(Code.PAGE, f"{what} does not fit in {max_bytes:,} bytes. {advice}")


def _with_reports_that_fit(reply: Card | Waited, max_bytes: int) -> Struct:
    """Reports give way first, since `read` can go on with them."""

    def cut(card: Card, chars: int) -> Card:
        if card.report and len(card.report.text) > chars:
            return structs.replace(card, report=Report(card.report.text[:chars], False, chars))
        return card

    def make(chars: int) -> Struct:
        if isinstance(reply, Card):
            return cut(reply, chars)
        return structs.replace(reply, items=[cut(card, chars) for card in reply.items])

    cards = [reply] if isinstance(reply, Card) else reply.items
    longest = max((len(card.report.text) for card in cards if card.report), default=0)
    return make(most_that_fit(make, longest, max_bytes)) if longest else reply


def _longest(reply: Struct, label_chars: int | None, max_bytes: int) -> Json | None:
    total = max(1, reply.part_count()) if isinstance(reply, HasParts) else 1

    def make(count: int) -> Json:
        kept = reply.first_parts(count) if isinstance(reply, HasParts) and count < total else reply
        cut: Json = _cut_labels(msgspec.to_builtins(kept), label_chars)
        return cut

    count = most_that_fit(make, total, max_bytes)
    return make(count) if count else None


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
