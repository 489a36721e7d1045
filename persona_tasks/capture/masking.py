"""A range of a document as a model may see it: without tokens, or any part of one."""

import contextlib
import json
from collections.abc import Iterable

from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import StepRole
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.errors import TaskError
from persona_tasks.system import tokens

_NEIGHBOURS = 250  # events on either side: the lines of the longest key, or a token's fragments
_NEIGHBOUR_BYTES = 4 * tokens.LONGEST_CHARS
_LINES = (StepRole.OUTPUT, StepRole.STDERR)


def masked_text(reader: Reader, document: Document, offset: int, max_chars: int) -> str:
    start = max(0, offset - tokens.LONGEST_CHARS)
    around = (offset - start) + max_chars + tokens.LONGEST_CHARS
    text = reader.text(document, start, around)
    places = tokens.spans(text)
    if document.entry.is_event and document.entry.size <= _NEIGHBOUR_BYTES:
        places += [
            span for part in _parts_of_tokens(reader, document) for span in _find(part, text)
        ]
    return tokens.masked_at(text, places)[offset - start : offset - start + max_chars]


def context_of(reader: Reader, first: Document, last: Document) -> tuple[str, str]:
    """What the events around these say in the same stream, before and after."""
    interpreter = interpreter_for(reader)
    earlier = range(first.ordinal - 1, max(0, first.ordinal - _NEIGHBOURS) - 1, -1)
    later = range(last.ordinal + 1, min(last.ordinal + _NEIGHBOURS, reader.totals.documents))
    before = _stream(reader, earlier, _said(reader, first, interpreter)[0], interpreter)
    after = _stream(reader, later, _said(reader, last, interpreter)[0], interpreter)
    return "".join(reversed(before)), "".join(after)


def _parts_of_tokens(reader: Reader, event: Document) -> list[str]:
    """A private key is printed a line at a time, and a model streams a token in fragments."""
    stream, own = _said(reader, event, interpreter_for(reader))
    if stream is None:
        return []
    before, after = context_of(reader, event, event)
    places = ((a - len(before), b - len(before)) for a, b in tokens.spans(before + own + after))
    return [line for start, end in places for line in own[max(0, start) : max(0, end)].split()]


def _stream(
    reader: Reader, ordinals: Iterable[int], stream: object, interpreter: Interpreter
) -> list[str]:
    texts, room = [], tokens.LONGEST_CHARS
    with contextlib.suppress(TaskError):  # damage nearby should not hide this event
        for document in map(reader.document, ordinals if stream else ()):
            if document.entry.is_event and document.entry.size <= _NEIGHBOUR_BYTES:
                its_stream, text = _said(reader, document, interpreter)
                if its_stream == stream:
                    texts.append(text)
                    if (room := room - len(text)) <= 0:
                        break
    return texts


def _said(reader: Reader, event: Document, interpreter: Interpreter) -> tuple[object, str]:
    """The stream that an event is a piece of, if any, and that piece."""
    for step in steps_of(reader, event, interpreter):
        if step.role in _LINES:
            return step.role, f"{step.text}\n"
        if step.fragment:
            return (step.role, step.key), step.text
    return None, ""


def _find(part: str, line: str) -> list[tuple[int, int]]:
    """Where a fragment is in its event. A short one is looked for at a string's edges only."""
    spelt = json.dumps(part)[1:-1]
    for before, after in (('"', '"'), ("", '"'), ('"', ""), ("", "")):
        for written in (spelt, part):
            if (at := line.rfind(before + written + after)) >= 0:
                return [(at + len(before), at + len(before) + len(written))]
    return []
