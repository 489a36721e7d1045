"""The rules that catch signals in a task's events and in a person's words. They cost no tokens."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from persona_tasks.archive.reader import Document, Reader
from persona_tasks.archive.rows import TaskRow
from persona_tasks.capture.interpreting import interpreter_for, steps_of
from persona_tasks.contract.learning.records import Evidence
from persona_tasks.contract.learning.terms import EvidenceKind, SignalKind
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import Status
from persona_tasks.events.steps import Role, Step
from persona_tasks.learning.evidence import sha256_of
from persona_tasks.text import BRIEFING_START

_LAST_EVENTS, _LAST_BYTES = 2000, 4 * MIB
_CITED_CHARS, _CITATIONS = 2000, 3
_LOOP = 3

_BAD_EXIT = re.compile(r"\[exit code:? -?[1-9]\d*\]|^exit code:? [1-9]", re.I | re.M)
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
    """`summary` is in our own words."""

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


def in_task(reader: Reader, row: TaskRow) -> Iterator[Sighting]:
    """Only its last events are read, so that a flood costs no more than a short task."""
    watch, interpreter = _Watch(), interpreter_for(reader)
    for event in last_events(reader):
        for step in steps_of(reader, event, interpreter) if event.entry.chars else ():
            watch.see(step, event)

    def cite(*documents: Document) -> tuple[Evidence, ...]:
        return tuple(citation(reader, each) for each in documents[-_CITATIONS:])

    if row.status is Status.FAILED:
        how = row.error_code or row.stop_reason
        cause = [*watch.failed[-1:], *watch.complaints] or [*watch.last] or [reader.document(0)]
        yield Sighting(SignalKind.FAILURE, f"The task failed ({how}).", cite(*cause))
    elif watch.failed:
        summary = f"Commands or tool calls failed: {len(watch.failed)}."
        yield Sighting(SignalKind.FAILURE, summary, cite(*watch.failed))
    for kind, summary, documents in (
        (SignalKind.TOOL_MISUSE, "A tool refused its arguments.", watch.misused),
        (SignalKind.RETRY, "A call that had failed was made again, unchanged.", watch.retried),
        (SignalKind.LOOP, f"The same call was made {_LOOP} times in a row.", watch.looped),
    ):
        if documents:
            yield Sighting(kind, summary, cite(*documents))


@dataclass
class _Watch:
    failed: list[Document] = field(default_factory=list)
    misused: list[Document] = field(default_factory=list)
    retried: list[Document] = field(default_factory=list)
    looped: list[Document] = field(default_factory=list)
    complaints: deque[Document] = field(default_factory=lambda: deque(maxlen=2))
    last: deque[Document] = field(default_factory=lambda: deque(maxlen=1))
    _calls: dict[str | None, tuple[tuple[str, str], Document]] = field(default_factory=dict)
    _recent: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=_LOOP))
    _failed_calls: set[tuple[str, str]] = field(default_factory=set)

    def see(self, step: Step, event: Document) -> None:
        if step.role is Role.TOOL_CALL:  # it may be told again, with fuller arguments
            self._calls[step.key] = ((step.name, step.text), event)
        elif step.role is Role.TOOL_RESULT and not step.fragment:
            self._see_result(step, event)
        elif BRIEFING_START in step.text:
            return
        elif step.role in (Role.ERROR, Role.STDERR):
            self.complaints.append(event)
        elif step.role in (Role.MESSAGE, Role.OUTPUT, Role.NOTICE, Role.ENDING):
            self.last.append(event)

    def _see_result(self, step: Step, event: Document) -> None:
        has_failed = step.failed or _BAD_EXIT.search(step.text[-200:]) is not None
        if has_failed:
            is_misuse = step.failed and _MISUSE.search(step.text[:2000])
            (self.misused if is_misuse else self.failed).append(event)
        if step.key not in self._calls:
            return
        call, asked = self._calls.pop(step.key)
        self._recent.append(call)
        if call in self._failed_calls and has_failed:
            self.retried.append(asked)
        if self._recent.count(call) == _LOOP:
            self.looped.append(asked)
        if has_failed:
            self._failed_calls.add(call)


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
