"""Cuts a task into passages: what its documents say, some 2,000 characters at a time."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

from msgspec import Struct, structs

from persona_tasks.archive.pack.file import Pack, load_pack
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.steps import Step, StepRole, parse_object, well_formed
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.terms import Kind, Origin
from persona_tasks.features.search.words import inner_words, plain_width, spaced
from persona_tasks.system.text import COLOUR_CODES, without_briefing

log = logging.getLogger(__name__)

# A position in a task is a document's ordinal times this, plus a character offset within it.
DOCUMENT = 2**31
BATCH_BYTES = 2 * MIB

_PASSAGE_CHARS, _OVERLAP_CHARS = 2000, 100
_PARSED_PER_CHAR = 8  # so many bytes of JSON take as long to parse as a character to index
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
    message: int  # the ordinal at which its message, file or run of lines begins
    at: int
    is_echo: bool = False  # an event says the same, so it is found only by its kind


Passage = tuple[PassageSpan, str, str]  # with its words, and further words that find it
Stretch = tuple[Path, int, int]  # a pack, and two positions in it
_Piece = tuple[int, str, int]  # a document's ordinal, what it says, and when


class _OutputSoFar(Struct, frozen=True):
    """The key of an event that tells a call's output from its start, as a later one may again."""

    call_id: str


class Batch(Struct, frozen=True):
    """The passages of one task between two positions. `size` measures the work of indexing them."""

    task_id: str
    start: int
    end: int
    size: int
    passages: list[Passage]


def read_batches(wanted: Iterable[Stretch], room: int = BATCH_BYTES) -> Iterator[Batch]:
    """Read each stretch in turn, until their sizes reach `room`."""
    for path, start, end in wanted:
        while start < end and room > 0:
            try:
                batch = _read_batch(load_pack(path, path.stem, repair=False), start, end)
            except TaskError:  # it is forgotten or too damaged to read, which is for verify to say
                batch = Batch(path.stem, start, end, 0, [])
            yield batch
            start, room = batch.end, room - batch.size


def first_batches(wanted: list[Stretch]) -> list[Batch]:
    return list(read_batches(wanted))


def telling_steps(reader: Reader, event: Document, interpreter: Interpreter) -> list[Step]:
    if event.entry.chars is None:
        return []
    return [step for step in steps_of(reader, event, interpreter) if step.role not in _SILENT]


def said_by(steps: list[Step]) -> tuple[str, object]:
    """What an event says, and a key that it shares with any neighbour that it runs on from."""
    text = _without_base64("\n".join(map(_said_in, steps)))
    text = COLOUR_CODES.sub("", text) if "\x1b" in text else text
    match steps:
        case [Step(role=role)] if role in _LINES:
            return f"{text}\n", role
        case [*_, Step(role=StepRole.TOOL_RESULT, key=str(key), retells=True)]:
            return text, _OutputSoFar(key)
        case [Step(role=role, key=key, fragment=True)] if role is not StepRole.TOOL_CALL:
            return text, (role, key)
    return text, None


def runs_on(key: object) -> bool:
    """Whether neighbours with this key hold further parts of the same text."""
    return key is not None and not isinstance(key, _OutputSoFar)


def _without_base64(text: str) -> str:
    """The pattern is slow, so it gets only the lines that have a long word."""
    if len(text) < _BASE64_CHARS or max(map(len, text.split()), default=0) < _BASE64_CHARS:
        return text
    if "\n" in text:
        return "\n".join(map(_without_base64, text.split("\n")))
    return _BASE64.sub(" ", text)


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


def _read_batch(pack: Pack, start: int, end: int) -> Batch:
    reader, receipt = Reader(pack), pack.notes.receipt
    is_replay = receipt is not None and receipt.origin is Origin.REPLAY
    events, of_files = (
        _Events(reader, interpreter_for(reader, is_replay=is_replay)),
        list[Passage](),
    )
    size, position = 0, start
    for document in reader.documents(start // DOCUMENT):
        if position >= end or size >= BATCH_BYTES:
            break
        entry, offset = document.entry, position % DOCUMENT
        position = min(end, (document.ordinal + 1) * DOCUMENT)
        try:
            if entry.is_event:
                size += events.add(document) + entry.size // _PARSED_PER_CHAR + _OVERLAP_CHARS
            elif entry.chars and entry.kind not in _UNINDEXED:
                count = min(BATCH_BYTES, position - document.ordinal * DOCUMENT - offset)
                text = reader.text(document, offset, count + _OVERLAP_CHARS)
                label = entry.path or (
                    receipt.title if receipt and entry.kind is Kind.PROMPT else ""
                )
                pieces = [(document.ordinal, text, entry.created_at)]
                found = _passages(entry.kind, pieces, offset, "" if offset else label)
                of_files += map(_as_echo, found) if pack.notes.imported else found
                size += len(text) + _PASSAGE_CHARS
                if offset + count < entry.chars:
                    position = document.ordinal * DOCUMENT + offset + count
                    break
        except TaskError:  # a damaged document should not hide the others
            log.exception("cannot index a document of %s", reader.task_id)
    else:
        position = end
    if pack.notes.imported and receipt:  # with each batch, since a session can get a new title
        of_files += _title_passage(reader, receipt)
    return Batch(reader.task_id, start, position, size, [*of_files, *events.passages()])


class _Events:
    """Joins the events that run on from each other, and drops output that is told again."""

    def __init__(self, reader: Reader, interpreter: Interpreter) -> None:
        self._reader, self._interpreter = reader, interpreter
        self._runs: dict[int, list[_Piece]] = {}  # by their first ordinals
        self._open_key: object = None
        self._outputs: dict[_OutputSoFar, tuple[int, str]] = {}

    def add(self, event: Document) -> int:
        """Returns how many characters it says."""
        steps = telling_steps(self._reader, event, self._interpreter)
        text, key = said_by(steps) if steps else ("", None)
        if not text:
            return 0
        piece = (event.ordinal, text, steps[0].at or event.entry.created_at)
        if key is not None and key == self._open_key:
            next(reversed(self._runs.values())).append(piece)
        else:
            self._runs[event.ordinal], self._open_key = [piece], key
        if isinstance(key, _OutputSoFar):
            if key in self._outputs and text.startswith(self._outputs[key][1]):
                del self._runs[self._outputs[key][0]]
            self._outputs[key], self._open_key = (event.ordinal, text), None
        return len(text)

    def passages(self) -> Iterator[Passage]:
        for run in self._runs.values():
            yield from _passages(Kind.EVENT, run)


def _as_echo(passage: Passage) -> Passage:
    return structs.replace(passage[0], is_echo=True), *passage[1:]


def _title_passage(reader: Reader, receipt: Receipt) -> list[Passage]:
    document = reader.document(0)
    opening = reader.text(document, 0, _PASSAGE_CHARS)
    if " ".join(opening.split()).startswith(receipt.title.removesuffix("…")):
        return []
    place = PassageSpan(Kind.PROMPT.value, 0, 0, 0, len(opening), 0, document.entry.created_at)
    return [(place, "", _further_words("", receipt.title))]


def _passages(kind: Kind, pieces: list[_Piece], skipped: int = 0, label: str = "") -> list[Passage]:
    text = "".join(piece[1] for piece in pieces)
    starts = [0, *accumulate(len(piece[1]) for piece in pieces[:-1])]
    found = []
    for start, end in _windows(text):
        first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
        where = (pieces[first][0], pieces[last][0], skipped + start - starts[first], end - start)
        place = PassageSpan(kind.value, *where, pieces[0][0], pieces[first][2])
        # What a file holds is valid text, and what an event says has no base64.
        words = text[start:end]
        words = well_formed(words) if kind is Kind.EVENT else _without_base64(words)
        words = plain_width(words).replace("\0", " ")
        if label or not words.isspace():
            found.append((place, spaced(words), _further_words(words, label)))
        label = ""
    return found


def _further_words(words: str, label: str) -> str:
    label = plain_width(label)
    return (
        f"{inner_words(words)} {inner_words(label)} {spaced(label)}"
        if label
        else inner_words(words)
    )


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
