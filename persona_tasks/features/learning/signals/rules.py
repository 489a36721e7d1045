"""The rules that catch signals in a task's events and in a person's words. They cost no tokens."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from persona_tasks.archive.catalogue.rows import TaskRow
from persona_tasks.archive.pack.layout import CheckNote
from persona_tasks.archive.pack.reader import Document, Reader
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import CheckState, Status
from persona_tasks.features.learning.contract.records import Evidence
from persona_tasks.features.learning.contract.terms import EvidenceKind, SignalKind
from persona_tasks.features.learning.evidence import sha256_of
from persona_tasks.features.learning.masking import masked
from persona_tasks.features.learning.signals import failed_commands
from persona_tasks.system.text import BRIEFING_START

_LAST_EVENTS, _LAST_BYTES = 2000, 4 * MIB
_PART_EVENTS, _PART_BYTES = 5000, 8 * MIB
_CITED_CHARS, _CITATIONS = 2000, 3
_LOOP = 3

_MISUSE = re.compile(
    r"(?:invalid|unknown|unexpected|missing required) (?:tool|argument|parameter|input|propert)"
    r"|InputValidationError|no such tool",
    re.I,
)
_SAID = {
    SignalKind.CORRECTION: (
        r"^no[,.!]|\b(?:that|this|it)(?:['’]s| is| was) (?:wrong|incorrect|not (?:right|correct))"
        r"|\byou(?:['’]re| are| were) wrong"
        r"|\byou (?:forgot|misunderstood|should(?:n['’]t| not)? have)"
        r"|\bI (?:already )?told you|\bnot what I (?:asked|meant|said|wanted)|^wrong\b"
        r"|(?<!对)不对|[搞弄说写做]错了|你错了|不是这样|不是这个意思|我说过|你忘了|^错了"
    ),
    SignalKind.PREFERENCE: (
        r"\bI (?:prefer|would rather|['’]d rather)|\bfrom now on\b|\bplease (?:always|never)\b"
        r"|我(?:更喜欢|习惯|偏好)|以后(?:都|请|别|不要)|从现在起"
    ),
    SignalKind.REINFORCEMENT: (
        r"^(?:perfect|exactly|excellent)\b|\b(?:well done|good job|great (?:job|work))\b"
        r"|\bthat(?:['’]s| is) (?:exactly |just )?(?:right|perfect|what I wanted)|\bthat worked\b"
        r"|太好了|干得好|做得好|完美|就是这样|没错|正是我要的"
    ),
}
_SAID_PATTERNS = {kind: re.compile(pattern, re.I | re.M) for kind, pattern in _SAID.items()}
_REMEMBER = re.compile(
    r"\s*(?:(?:please )?remember(?: this\s*[:：]|\s*[:：]| that (?!.*[?？]))"
    r"|请?记住(?:[:：,，]|这[条点][:：]))\s*(\S.*)",
    re.I | re.S,
)
_REFLECT = re.compile(
    r"\s*(?:(?:please )?reflect(?: on (?:this|that))?|请?(?:反思|复盘)(?:一下)?)[.!。！\s]*", re.I
)


class Sighting(NamedTuple):
    """`summary` is in our own words, and names the calls concerned."""

    kind: SignalKind
    summary: str
    evidence: tuple[Evidence, ...]


def in_message(text: str) -> Iterator[tuple[SignalKind, int]]:
    """Each kind that the words suggest, and where."""
    for kind, pattern in _SAID_PATTERNS.items():
        if found := pattern.search(text):
            yield kind, found.start()


def to_remember(text: str) -> str | None:
    """What a message that starts with "remember:" asks to be kept."""
    found = _REMEMBER.fullmatch(text)
    return found[1].strip() if found else None


def asks_to_reflect(text: str) -> bool:
    return _REFLECT.fullmatch(text) is not None


@dataclass
class _Seen:
    """How often something happened, and the last events that show it."""

    count: int = 0
    events: deque[Document] = field(default_factory=lambda: deque(maxlen=_CITATIONS))
    calls: deque[Step] = field(default_factory=lambda: deque(maxlen=_CITATIONS))

    def add(self, event: Document, call: Step | None) -> None:
        self.count += 1
        self.events.append(event)
        if call and (call.name, call.text) not in ((e.name, e.text) for e in self.calls):
            self.calls.append(call)

    def naming_calls(self, summary: str) -> str:
        names = (masked(failed_commands.name_of(call)) for call in self.calls)
        listed = ", ".join(f"`{name}`" for name in names if name)
        return f"{summary}: {listed}." if listed else f"{summary}."


class Watch:
    """Reads one ended task, a part at a time, so that a flood holds up nothing else."""

    def __init__(self, reader: Reader) -> None:
        self._interpreter = interpreter_for(reader)
        self._after_seq = 0
        self._failed, self._misused = _Seen(), _Seen()
        self._retried, self._looped = _Seen(), _Seen()
        self._complaints: deque[Document] = deque(maxlen=2)
        self._last: deque[Document] = deque(maxlen=1)
        self._open_calls: dict[str | None, tuple[Step, Document]] = {}
        self._recent: deque[int] = deque(maxlen=_LOOP)  # calls, by their hashes
        self._failed_calls: set[int] = set()

    def read_on(self, reader: Reader) -> bool:
        """Read the next part, and say whether it was the last."""
        size = 0
        for event in islice(reader.events(self._after_seq), _PART_EVENTS):
            for step in steps_of(reader, event, self._interpreter) if event.entry.chars else ():
                self._see(step, event)
            self._after_seq += 1
            if (size := size + event.entry.size) > _PART_BYTES:
                break
        return next(reader.events(self._after_seq), None) is None

    def sightings(self, reader: Reader, row: TaskRow) -> Iterator[Sighting]:
        def cite(*documents: Document) -> tuple[Evidence, ...]:
            return tuple(citation(reader, each) for each in documents[-_CITATIONS:])

        failed = self._failed
        if row.status is Status.FAILED:
            summary = f"The task failed ({row.error_code or row.stop_reason})."
            if failed.count:
                summary += failed.naming_calls(" So did calls in it")
            cause = [*list(failed.events)[-1:], *self._complaints] or [*self._last]
            yield Sighting(SignalKind.FAILURE, summary, cite(*cause or [reader.document(0)]))
        elif failed.count:
            summary = "A call failed" if failed.count == 1 else f"{failed.count} calls failed"
            yield Sighting(SignalKind.FAILURE, failed.naming_calls(summary), cite(*failed.events))
        for kind, summary, seen in (
            (SignalKind.TOOL_MISUSE, "A tool refused its arguments", self._misused),
            (SignalKind.RETRY, "A call that had failed was made again, unchanged", self._retried),
            (SignalKind.LOOP, f"The same call was made {_LOOP} times in a row", self._looped),
        ):
            if seen.count:
                yield Sighting(kind, seen.naming_calls(summary), cite(*seen.events))

    def _see(self, step: Step, event: Document) -> None:
        if step.role is StepRole.TOOL_CALL:  # it may be told again, with fuller arguments
            self._open_calls[step.key] = (step, event)
        elif step.role is StepRole.TOOL_RESULT and not step.fragment:
            self._see_result(step, event)
        elif BRIEFING_START in step.text:
            return
        elif step.role in (StepRole.ERROR, StepRole.STDERR):
            self._complaints.append(event)
        elif step.role in (StepRole.MESSAGE, StepRole.OUTPUT, StepRole.NOTICE, StepRole.ENDING):
            self._last.append(event)

    def _see_result(self, result: Step, event: Document) -> None:
        call, asked = self._open_calls.pop(result.key, (None, event))
        has_failed = failed_commands.has_failed(call, result)
        if has_failed:
            is_misuse = result.failed and _MISUSE.search(result.text[:2000])
            (self._misused if is_misuse else self._failed).add(event, call)
        if call is None:
            return
        same = hash((call.name, call.text))
        self._recent.append(same)
        if same in self._failed_calls and has_failed:
            self._retried.add(asked, call)
        if self._recent.count(same) == _LOOP:
            self._looped.add(asked, call)
        if has_failed:
            self._failed_calls.add(same)


def in_check(reader: Reader, check: CheckNote | None) -> list[Sighting]:
    if check is None or check.state is not CheckState.FAILED:
        return []
    summary = f"The task's check failed with exit code {check.exit_code}."
    return [Sighting(SignalKind.FAILURE, summary, check_evidence(reader, check))]


def check_evidence(reader: Reader, check: CheckNote) -> tuple[Evidence, ...]:
    """The end of its output. A silent check leaves only the prompt to cite."""
    output = reader.document(check.ordinal or 0)
    return (citation(reader, output if output.entry.chars else reader.document(0)),)


def last_events(reader: Reader) -> Iterator[Document]:
    events = deque(reader.events(max(0, reader.totals.events - _LAST_EVENTS)))
    size = sum(event.entry.size for event in events)
    while size > _LAST_BYTES and len(events) > 1:
        size -= events.popleft().entry.size
    return iter(events)


def citation(reader: Reader, document: Document) -> Evidence:
    """A long event's end, where errors are."""
    end = document.entry.chars or 0
    start = max(0, end - _CITED_CHARS)
    return Evidence(
        kind=EvidenceKind.ARCHIVE,
        task_id=reader.task_id,
        document_id=reader.id_of(document),
        start=start,
        end=end,
        sha256=sha256_of(reader.text(document, start, end - start)),
        method="rule",
    )
