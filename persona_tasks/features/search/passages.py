"""Cuts a task into passages: what its documents say, some 2,000 characters at a time."""

import contextlib
import logging
import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from msgspec import Struct

from persona_tasks.archive.pack.file import load_pack
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, well_formed
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import Kind
from persona_tasks.features.search.words import in_pairs, inner_words
from persona_tasks.system.text import COLOUR_CODES, without_briefing

log = logging.getLogger(__name__)

# A position in a task is a document's ordinal times this, plus a character offset within it.
DOCUMENT = 2**31
BATCH_BYTES = 2 * MIB

_PASSAGE_CHARS, _OVERLAP_CHARS = 2000, 100
_BASE64_CHARS = 120
_BASE64 = re.compile(rf"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{{{_BASE64_CHARS},}}=*")
_SILENT = (StepRole.USAGE, StepRole.OTHER, StepRole.ENDING)
# Two only repeat the events. A briefing's words must go when their lesson is forgotten.
_UNINDEXED = (Kind.TRANSCRIPT, Kind.EARLIER_REPORT, Kind.BRIEFING)
_LINES = (StepRole.OUTPUT, StepRole.STDERR)


class PassageSpan(Struct, frozen=True, array_like=True, gc=False):
    """`chars` characters from `start`, in what the documents `first` to `last` say together."""

    kind: str
    first: int
    last: int
    start: int
    chars: int


class _OutputSoFar(Struct, frozen=True):
    """The key of an event that tells a call's output from its start, as a later one may again."""

    call_id: str


class Batch(Struct, frozen=True):
    """The passages of one task between two positions, each with its words and further words."""

    task_id: str
    start: int
    end: int
    size: int
    passages: list[tuple[PassageSpan, str, str]]


def read_batches(wanted: list[tuple[Path, int, int]], parent_pid: int) -> list[Batch]:
    """Read from the start of each (pack, start, end) in turn, until there is enough."""
    if os.getpid() != parent_pid:
        os.setpriority(os.PRIO_PROCESS, 0, max(10, os.nice(0)))
    batches, room = [], BATCH_BYTES
    for path, start, end in wanted:
        try:
            pack = load_pack(path, path.stem, repair=False)
            title = pack.notes.receipt.title if pack.notes.receipt else ""
            batches.append(_read_batch(Reader(pack), title, start, end, room))
        except TaskError:  # it is forgotten or too damaged to read, which is for verify to say
            batches.append(Batch(path.stem, start, end, 0, []))
        if (room := room - batches[-1].size) <= 0:
            break
    return batches


def said_by(reader: Reader, event: Document, interpreter: Interpreter) -> tuple[str, object]:
    """What an event says, and a key that it shares with any neighbour that it runs on from."""
    if event.entry.chars is None:
        return "", None
    steps = [step for step in steps_of(reader, event, interpreter) if step.role not in _SILENT]
    text = COLOUR_CODES.sub("", _without_base64("\n".join(map(_said_in, steps))))
    match steps:
        case [Step(role=role)] if role in _LINES:
            return f"{text}\n", role
        case [*_, Step(role=StepRole.TOOL_RESULT, key=str(key), retells=True)]:
            return text, _OutputSoFar(key)
        case [Step(role=role, key=key, fragment=True)] if role is not StepRole.TOOL_CALL:
            return text, (role, key)
    return text, None


def _without_base64(text: str) -> str:
    has_long_word = max(map(len, text.split()), default=0) >= _BASE64_CHARS  # a quicker test
    return _BASE64.sub(" ", text) if has_long_word else text


def _said_in(step: Step) -> str:
    is_json = step.role in (StepRole.TOOL_CALL, StepRole.UNKNOWN)
    value = parse_object(step.text.encode(errors="replace")) if is_json else None
    said = without_briefing(step.text) if value is None else "\n".join(_strings(value))
    return f"{step.name}\n{said}" if step.name and step.name not in said else said


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


@contextlib.contextmanager
def _skipping_damage(task_id: str) -> Iterator[None]:
    """A damaged document should not hide the others."""
    try:
        yield
    except TaskError:
        log.exception("cannot index a document of %s", task_id)


def _read_batch(reader: Reader, title: str, start: int, end: int, room: int) -> Batch:
    passages: list[tuple[PassageSpan, str, str]] = []
    run: list[tuple[int, str]] = []
    outputs: dict[_OutputSoFar, tuple[int, str]] = {}
    outgrown: set[int] = set()
    interpreter, run_key, size, position = interpreter_for(reader), None, 0, start
    for document in reader.documents(start // DOCUMENT):
        if position >= end or size >= room:
            break
        entry, offset = document.entry, position % DOCUMENT
        position = min(end, (document.ordinal + 1) * DOCUMENT)
        with _skipping_damage(reader.task_id):
            if entry.is_event:
                size += entry.size + _OVERLAP_CHARS
                text, key = said_by(reader, document, interpreter)
                if text and (key is None or key != run_key):
                    passages += _passages(Kind.EVENT, run)
                    run, run_key = [], key
                run += [(document.ordinal, text)] if text else []
                if isinstance(key, _OutputSoFar):
                    if key in outputs and text.startswith(outputs[key][1]):
                        outgrown.add(outputs[key][0])
                    outputs[key], run_key = (document.ordinal, text), None
            elif entry.chars and entry.kind not in _UNINDEXED:
                count = min(BATCH_BYTES, position - document.ordinal * DOCUMENT - offset)
                text = reader.text(document, offset, count + _OVERLAP_CHARS)
                label = entry.path or (title if entry.kind is Kind.PROMPT else "")
                pieces = [(document.ordinal, text)]
                passages += _passages(entry.kind, pieces, offset, "" if offset else label)
                size += len(text) + _PASSAGE_CHARS
                if offset + count < entry.chars:
                    position = document.ordinal * DOCUMENT + offset + count
                    break
    else:
        position = end
    passages += _passages(Kind.EVENT, run)
    kept = [passage for passage in passages if passage[0].first not in outgrown]
    return Batch(reader.task_id, start, position, size, kept)


def _passages(
    kind: Kind, pieces: list[tuple[int, str]], skipped: int = 0, label: str = ""
) -> list[tuple[PassageSpan, str, str]]:
    text = "".join(piece for _, piece in pieces)
    starts = [0, *accumulate(len(piece) for _, piece in pieces[:-1])]
    found = []
    for start, end in _windows(text):
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        inside = skipped + start - starts[first]
        place = PassageSpan(kind.value, pieces[first][0], pieces[last][0], inside, end - start)
        words = well_formed(_without_base64(text[start:end])).replace("\0", " ")
        if words.strip() or label:
            further = " ".join((inner_words(words), inner_words(label), in_pairs(label)))
            found.append((place, in_pairs(words), further))
        label = ""
    return found


def _windows(text: str) -> Iterator[tuple[int, int]]:
    """They overlap, so that no phrase falls between two, and they end between words if they can."""
    start = 0
    while len(text) - start > _PASSAGE_CHARS:
        end = _gap_before(text, start + _PASSAGE_CHARS)
        yield start, end
        start = _gap_before(text, end - _OVERLAP_CHARS)
    if text:
        yield start, len(text)


def _gap_before(text: str, position: int) -> int:
    gaps = (text.rfind(gap, position - _OVERLAP_CHARS, position) for gap in " \n")
    return max(gaps) + 1 or position
