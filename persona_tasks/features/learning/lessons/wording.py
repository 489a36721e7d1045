"""What a lesson must say, where it applies, and how much room it takes."""

import json
import os
from collections import Counter, defaultdict
from typing import Any

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import projects
from persona_tasks.features.learning.contract.records import Evidence, Lesson
from persona_tasks.features.learning.contract.replies import Recalled
from persona_tasks.features.learning.contract.requests import Wording
from persona_tasks.features.learning.contract.terms import (
    Author,
    Fit,
    Group,
    LessonKind,
    Load,
    Scope,
)
from persona_tasks.features.learning.masking import masked
from persona_tasks.features.learning.recall import quoting
from persona_tasks.features.learning.store import Actor, Tx
from persona_tasks.features.learning.tables import EVIDENCE, LESSONS
from persona_tasks.system.projects import project_of, with_parents

MAX_ALWAYS = 1000
INFERRING = (Author.AGENT, Author.DISTILLER)

_RECALLED_TEXT = ("title", "statement", "steps", "why", "generalize", "invalidates_when")


def fields_of(wording: Wording, actor: Actor) -> dict[str, Any]:
    """The lesson's fields that a request sets."""
    given = {name: getattr(wording, name) for name in Wording.__struct_fields__}
    fields = {name: value for name, value in given.items() if value is not None}
    if actor.author in INFERRING:  # they may have copied a key from a worker's output
        fields |= {name: masked(value) for name, value in fields.items() if type(value) is str}
    project = fields.pop("project", None)
    if project and not actor.is_owner:
        raise TaskError(Code.LEARN_OWNER_REQUIRED, "Only the owner names a project. Leave it out.")
    if project or "scope" in fields:
        fields |= placed(fields.get("scope", Scope.PROJECT), actor, project)
    return fields


def maskable(wording: Wording, actor: Actor) -> dict[str, object]:
    """The fields that `fields_of` masks, by their names on the wire."""
    fields = structs.fields(Wording) if actor.author in INFERRING else ()
    return {field.encode_name: getattr(wording, field.name) for field in fields}


def placed(scope: Scope, actor: Actor, project: str | None = None) -> dict[str, Any]:
    if project and not os.path.isabs(project):
        raise TaskError(Code.INVALID, "Give the project's absolute path.")
    folder = project_of(os.path.realpath(project)) if project else actor.project
    scope_id = {Scope.PROJECT: folder, Scope.CONVERSATION: actor.conversation}.get(scope)
    if scope_id is None and scope is not Scope.GLOBAL:
        raise TaskError(
            Code.LEARN_SCOPE_MISMATCH, f"This call comes from no {scope}. Choose another scope."
        )
    return {"scope": scope, "scope_id": scope_id}


def places(project: str | None, conversation: str | None) -> list[str]:
    return [*projects.around(project), *filter(None, [conversation])]


def refuse_out_of_scope(lesson: Lesson, actor: Actor) -> None:
    in_reach = {None, actor.conversation, *projects.around(actor.folder or actor.project)}
    owning = {lesson.scope_id, _project(lesson) or lesson.scope_id}
    if actor.author is Author.AGENT and in_reach.isdisjoint(owning):
        raise TaskError(
            Code.LEARN_SCOPE_MISMATCH,
            f"{lesson.lesson_id} belongs to another {lesson.scope}. Change it from there.",
        )


def missing(lesson: Lesson) -> list[str]:
    """The fields, by their names on the wire, that it needs and lacks."""
    needed = {"title", "statement"}
    if lesson.kind is LessonKind.PROCEDURE and lesson.author in INFERRING:
        needed |= {"steps", "invalidates_when"}
    if lesson.load is Load.ALWAYS:
        needed |= {"why", "generalize"}
    fields = (field for field in structs.fields(Lesson) if field.name in needed)
    return [field.encode_name for field in fields if not getattr(lesson, field.name).strip()]


def refuse_incomplete(lesson: Lesson) -> None:
    if lacking := missing(lesson):
        raise TaskError(
            Code.INVALID,
            f"This {lesson.kind}, with load {lesson.load}, needs {' and '.join(lacking)}.",
            *lacking,
        )


def tokens(lesson: Lesson) -> int:
    """Of its own words."""
    conditions = (*lesson.match.items(), *lesson.revalidate_on.items())
    text = "".join([*(getattr(lesson, name) for name in _RECALLED_TEXT), *map("".join, conditions)])
    return quoting.tokens(text)


def tokens_sent(db: Db, lessons: list[Lesson]) -> int:
    """The most that one conversation gets of these lessons, ids, labels and citations included."""
    clause = "WHERE lesson_id IN (SELECT value FROM json_each(?))"
    cited = defaultdict(list)
    for each in EVIDENCE.select(db, clause, json.dumps([each.lesson_id for each in lessons])):
        cited[each.lesson_id].append(quoting.pointer(each.evidence))
    costs: dict[Scope, Counter[str | None]] = defaultdict(Counter)
    for lesson in lessons:
        line = _longest_line(lesson, cited[lesson.lesson_id])
        costs[lesson.scope][_project(lesson) or lesson.scope_id] += quoting.tokens(line)
    own = costs[Scope.PROJECT]
    in_projects = (sum(own[each] for each in with_parents(project)) for project in own)
    in_conversation = max(costs[Scope.CONVERSATION].values(), default=0)
    return costs[Scope.GLOBAL].total() + max(in_projects, default=0) + in_conversation


def _project(lesson: Lesson) -> str | None:
    return project_of(str(lesson.scope_id)) if lesson.scope is Scope.PROJECT else None


def _may_meet(one: str | None, other: str | None) -> bool:
    """Whether some folder gets the lessons of both projects. None stands for any."""
    if one is None or other is None:
        return True
    return one in with_parents(other) or other in with_parents(one)


def _longest_line(lesson: Lesson, citations: list[Evidence]) -> str:
    """Its group, fit, citation and caveats depend on the request and on the day."""
    recalled = Recalled(
        **{name: getattr(lesson, name) for name in quoting.AS_STORED},
        group=max(Group, key=len),
        fit=max(Fit, key=len),
        conditions=lesson.match | lesson.revalidate_on,
        caveats=["unverifiable"],
        citation=max(citations, key=lambda each: len(quoting.line_of(each)), default=None),
    )
    return f"{quoting.line_of(recalled)}\n"


def always_loaded(db: Db) -> list[Lesson]:
    return LESSONS.select(db, "WHERE lifecycle = 'current' AND load = 'always' ORDER BY number")


def has_room(tx: Tx, lesson: Lesson) -> bool:
    if lesson.load is not Load.ALWAYS:
        return True
    others = [each for each in always_loaded(tx.db) if each.lesson_id != lesson.lesson_id]
    project = _project(lesson)
    beside = [each for each in others if _may_meet(project, _project(each))]
    used = tokens_sent(tx.db, [lesson, *beside])
    return len(others) < MAX_ALWAYS and used <= tx.settings.always_tokens


def refuse_overflow(tx: Tx, lesson: Lesson) -> None:
    if not has_room(tx, lesson):
        raise TaskError(
            Code.INVALID,
            f"With {lesson.lesson_id}, what always loads would exceed {MAX_ALWAYS:,} lessons or "
            f"{tx.settings.always_tokens:,} tokens. Retire one, load this one when relevant, or "
            "raise learning.always_tokens.",
        )
