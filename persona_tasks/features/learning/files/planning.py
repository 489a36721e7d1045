"""Decides what each entry of an import would become. It writes nothing.

An entry is recognised by comparing words with words. A hash of them, in an id or the ledger,
could confirm a forgotten lesson, and would bar the same words from a new source.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json, to_json
from persona_tasks.features.learning import forgetting
from persona_tasks.features.learning.contract.records import Lesson, LessonEvent
from persona_tasks.features.learning.contract.terms import Author, Belief, Lifecycle, Scope
from persona_tasks.features.learning.files.entries import (
    WIRE_NAMES,
    WORDS,
    Contents,
    FileEntry,
    one_line,
)
from persona_tasks.features.learning.tables import EVENTS, LESSONS

_NAMED_IN_REFUSAL = 5

Words = tuple[object, ...]


@dataclass(frozen=True)
class PlannedEntry:
    entry: FileEntry
    lesson: Lesson  # a draft if it is new; else the one that says the same
    is_new: bool
    origins: tuple[Lesson, ...] = ()  # those here that the entry was exported from

    @property
    def predecessor(self) -> Lesson | None:
        is_edit = self.is_new and len(self.entry.lesson_ids) == len(self.origins) == 1
        is_current = is_edit and self.origins[0].lifecycle is Lifecycle.CURRENT
        return self.origins[0] if is_current else None


def plan(db: Db, contents: Contents, project: str | None) -> list[PlannedEntry]:
    stored = {each.lesson_id: each for each in LESSONS.select(db, "ORDER BY number")}
    _refuse_unusable_ids(db, [*contents.entries, *contents.retired], stored)
    known = defaultdict(list)
    for lesson, words in _every_wording(db, stored):
        known[words].append(lesson)
    steps = []
    for entry in contents.entries:
        origins = tuple(stored[each] for each in entry.lesson_ids if each in stored)
        draft = _draft(entry, origins, project)
        words = _words(to_json(draft))
        same = [each for each in known[words] if each.lesson_id in entry.lesson_ids]
        same += [each for each in known[words] if each.scope_id == draft.scope_id]
        if entry.is_as_exported and len(origins) == len(entry.lesson_ids):
            same = [*origins, *same]
        if not same:
            known[words].append(draft)
        steps.append(PlannedEntry(entry, same[0] if same else draft, not same, origins))
    return steps


def _draft(entry: FileEntry, origins: tuple[Lesson, ...], project: str | None) -> Lesson:
    """It keeps an id that is free here, so that a later forget bars this file."""
    keeps_id = len(entry.lesson_ids) == 1 and not origins
    fields: dict[str, Any] = {"title": "", "statement": "", **entry.words}
    draft = Lesson(
        lesson_id=entry.lesson_ids[0] if keeps_id else ids.mint("lesson"),
        belief=Belief.UNASSESSED,
        author=Author.IMPORT,
        headers=entry.headers,
        created_at=0,
        **fields,
    )
    if project:
        return structs.replace(draft, scope=Scope.PROJECT, scope_id=project)
    if len({each.scope_id for each in origins}) == 1:
        return structs.replace(draft, scope=origins[0].scope, scope_id=origins[0].scope_id)
    return draft


def _refuse_unusable_ids(db: Db, entries: list[FileEntry], stored: dict[str, Lesson]) -> None:
    """A file with a forgotten lesson is refused whole, or the archive would hold that again."""
    seen: dict[str, FileEntry] = {}
    for entry in entries:
        for lesson_id in entry.lesson_ids:
            if seen.setdefault(lesson_id, entry) is not entry:
                problem = f"{seen[lesson_id].place} has the same id. Take it out of the copy."
                raise entry.file.refusal(entry.line, problem)
    forgotten = [
        f"{entry.place} ({lesson_id})"
        for lesson_id, entry in seen.items()
        if lesson_id not in stored and forgetting.is_or_was_lesson(db, lesson_id)
    ]
    if forgotten:
        more = len(forgotten) - _NAMED_IN_REFUSAL
        named = "; ".join(forgotten[:_NAMED_IN_REFUSAL]) + (f"; {more:,} more" * (more > 0))
        raise TaskError(
            Code.LEARN_FORGOTTEN, f"Forgotten for good: {named}. Take that out, or export anew."
        )


def _every_wording(db: Db, stored: dict[str, Lesson]) -> Iterator[tuple[Lesson, Words]]:
    """Earlier versions too, so that editing a lesson does not make its file new again."""
    edits: dict[str, list[LessonEvent]] = defaultdict(list)
    changed = "json_extract(body, '$.type') IN ('edited', 'scope_changed', 'revalidated')"
    for event in EVENTS.select(db, f"WHERE {changed} ORDER BY number DESC"):
        edits[event.lesson_id].append(event)
    for lesson in stored.values():
        fields = to_json(lesson)
        yield lesson, _words(fields)
        for event in edits[lesson.lesson_id]:
            fields |= event.before
            # With the scope that it had then, since that is where its file was imported.
            yield structs.replace(lesson, scope_id=fields["scopeId"]), _words(fields)


def _words(fields: Json) -> Words:
    """Spacing and line ends make no difference."""

    def plain(value: Any) -> object:
        if isinstance(value, str):
            return one_line(value)
        return tuple(sorted(value.items()) if isinstance(value, dict) else value)

    return tuple(plain(fields[WIRE_NAMES[name]]) for name in WORDS)
