"""The whole message that an event is a part of, as the index read it."""

from collections.abc import Iterable, Iterator

from persona_tasks.archive.pack.reader import Reader
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import well_formed
from persona_tasks.capture.interpreting import interpreter_for
from persona_tasks.features.search.contract import Message
from persona_tasks.features.search.passages import runs_on, said_by, telling_steps

_AROUND_EVENTS, _AROUND_CHARS = 2000, 8000  # on each side


def message_at(reader: Reader, seq: int) -> Message:
    interpreter = interpreter_for(reader)
    text, key = _said(reader, seq, interpreter)
    if not runs_on(key):
        return Message(well_formed(text), 0)
    earlier = range(seq - 1, max(0, seq - _AROUND_EVENTS), -1)
    later = range(seq + 1, min(reader.totals.events, seq + _AROUND_EVENTS) + 1)
    before = "".join(reversed(list(_run(reader, earlier, key, interpreter))))
    after = "".join(_run(reader, later, key, interpreter))
    return Message(well_formed(before + text + after), len(before))


def _run(
    reader: Reader, seqs: Iterable[int], key: object, interpreter: Interpreter
) -> Iterator[str]:
    chars = 0
    for seq in seqs:
        text, own_key = _said(reader, seq, interpreter)
        if (text and own_key != key) or chars > _AROUND_CHARS:
            return
        chars += len(text)
        yield text


def _said(reader: Reader, seq: int, interpreter: Interpreter) -> tuple[str, object]:
    event = next(reader.events(seq - 1), None)
    return said_by(telling_steps(reader, event, interpreter) if event else [])
