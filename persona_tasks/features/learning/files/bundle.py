"""The JSON bundle: all of learning's records, as they are stored."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw, structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.wire import Shape, convert
from persona_tasks.features.learning import tables
from persona_tasks.features.learning.contract.records import (
    Cited,
    Evidence,
    Goal,
    Lesson,
    LessonEvent,
    Link,
    Reflection,
    Ring,
    Signal,
    Use,
)
from persona_tasks.features.learning.contract.terms import Belief, Lifecycle, LinkType, Scope
from persona_tasks.features.learning.files import entries
from persona_tasks.features.learning.files.entries import Contents, File, FileEntry
from persona_tasks.features.learning.lessons import uses
from persona_tasks.system.text import counted

FORMAT, VERSION = "persona-tasks-lessons", 1


class Bundle(Shape, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    lessons: list[Lesson]
    evidence: list[Cited]
    links: list[Link]
    events: list[LessonEvent]
    uses: list[Use]
    goals: list[Goal]
    rings: list[Ring]
    reflections: list[Reflection]
    signals: list[Signal]


class _Label(Shape, frozen=True):
    format: Any = None
    version: Any = None


class _Imported(Shape, frozen=True):
    lessons: list[Raw]
    links: list[Link] = []


class _States(Shape, frozen=True):
    """What the file claims. It can keep a lesson out, and is never stored."""

    lesson_id: str
    lifecycle: Lifecycle = Lifecycle.PROPOSED
    belief: Belief = Belief.UNASSESSED
    scope: Scope = Scope.GLOBAL
    headers: dict[str, str] = {}


def gather(db: Db) -> Bundle:
    order = "ORDER BY number"
    lessons = tables.LESSONS.select(db, order)
    links = db.execute("SELECT lesson_id, link, other_lesson_id FROM links")
    return Bundle(
        lessons=lessons,
        evidence=tables.EVIDENCE.select(db, order),
        links=[Link(one, LinkType(kind), other) for one, kind, other in links],
        events=tables.EVENTS.select(db, order),
        uses=[use for each in lessons for use in uses.of_lesson(db, each.lesson_id)],
        goals=tables.GOALS.select(db, order),
        rings=tables.RINGS.select(db, order),
        reflections=tables.REFLECTIONS.select(db, order),
        signals=tables.SIGNALS.select(db, order),
    )


def with_excerpts(bundle: Bundle, excerpt_of: Callable[[Evidence], str]) -> Bundle:
    def quoted(evidence: Evidence) -> Evidence:
        return structs.replace(evidence, excerpt=excerpt_of(evidence))

    def within(record: Any) -> Any:
        return record and structs.replace(record, evidence=tuple(map(quoted, record.evidence)))

    return structs.replace(
        bundle,
        evidence=[structs.replace(e, evidence=quoted(e.evidence)) for e in bundle.evidence],
        rings=[structs.replace(each, result=within(each.result)) for each in bundle.rings],
        signals=list(map(within, bundle.signals)),
    )


def write(bundle: Bundle) -> str:
    """One record a line, so that a lesson is easy to find and to take out."""
    parts = []
    for name, value in structs.asdict(bundle).items():
        if isinstance(value, list):
            records = ",".join(f"\n  {msgspec.json.encode(each).decode()}" for each in value)
            parts.append(f'"{name}": [{records}\n]')
        else:
            parts.append(f'"{name}": {msgspec.json.encode(value).decode()}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


def read(file: File) -> Contents:
    text = file.text.removeprefix("\ufeff")
    try:
        label = msgspec.json.decode(text, type=_Label)
        if label.format != FORMAT:
            raise file.refusal(1, f'This is no bundle, since its "format" is not "{FORMAT}".')
        if label.version != VERSION:
            problem = f"This release reads bundles of version {VERSION}. Upgrade persona-tasks."
            raise file.refusal(1, problem)
        found = msgspec.json.decode(text, type=_Imported)
        if len(found.lessons) > entries.MAX_ENTRIES:
            raise file.refusal(1, f"An import takes {entries.MAX_ENTRIES:,} lessons at most.")
        lessons = list(_entries(file, found.lessons))
    except (msgspec.DecodeError, RecursionError) as error:
        byte = str(error).partition("(byte ")[2].rstrip(")")
        line = text.encode().count(b"\n", 0, int(byte or 0)) + 1
        raise file.refusal(line, f"This is no valid bundle ({str(error)[:200]}).") from None
    contents = Contents(links=found.links)
    for entry, stands in lessons:
        (contents.entries if stands else contents.retired).append(entry)
    if contents.retired:
        retired = counted(len(contents.retired), "rejected, retired or refuted lesson")
        contents.notes.append(f"Not proposed: {retired}.")
    contents.notes.append(
        "Beliefs, evidence, events, uses, goals, rings, reflections and signals are not imported. "
        "They stay in the archived bundle."
    )
    return contents


def _entries(file: File, lessons: list[Raw]) -> Iterator[tuple[FileEntry, bool]]:
    """Each lesson, and whether it still stood where it came from."""
    end, line = 0, 1
    for raw in lessons:
        text = bytes(raw).decode()
        start = file.text.index(text, end)
        line += file.text.count("\n", end, start)
        end, said = start + len(text), msgspec.json.decode(raw, type=Any)
        states = convert(said, _States, f"{file.name}, line {line}")
        entry = FileEntry(
            file,
            line,
            (start, end),
            entries.checked_words(file, line, said),
            entries.checked_headers(file, line, states.headers),
            (entries.checked_id(file, line, states.lesson_id),),
            was_scoped=states.scope is not Scope.GLOBAL,
        )
        is_open = states.lifecycle in (Lifecycle.PROPOSED, Lifecycle.CURRENT)
        yield entry, is_open and states.belief is not Belief.REFUTED
        line += text.count("\n")
