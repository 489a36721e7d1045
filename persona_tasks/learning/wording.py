"""What a lesson must say, where it applies, and how much room it takes."""

import os
from pathlib import PurePath
from typing import Any

from msgspec import structs

from persona_tasks.archive.catalogue import Db
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.learning.records import Lesson
from persona_tasks.contract.learning.requests import Wording
from persona_tasks.contract.learning.terms import Author, LessonKind, Load, Scope
from persona_tasks.learning.desk import Actor, Tx
from persona_tasks.learning.evidence import masked
from persona_tasks.learning.tables import LESSONS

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


def placed(scope: Scope, actor: Actor, project: str | None = None) -> dict[str, Any]:
    if project and not os.path.isabs(project):
        raise TaskError(Code.INVALID, "Give the project's absolute path.")
    folder = os.path.realpath(project) if project else actor.project
    scope_id = {Scope.PROJECT: folder, Scope.CONVERSATION: actor.conversation}.get(scope)
    if scope_id is None and scope is not Scope.GLOBAL:
        raise TaskError(
            Code.LEARN_SCOPE_MISMATCH, f"This call comes from no {scope}. Choose another scope."
        )
    return {"scope": scope, "scope_id": scope_id}


def places(project: str | None, conversation: str | None) -> list[str]:
    """The scope ids whose lessons apply there. A project includes the folders within it."""
    folders = [project, *map(str, PurePath(project).parents)] if project else []
    return [*folders, *filter(None, [conversation])]


def refuse_out_of_scope(lesson: Lesson, actor: Actor) -> None:
    in_reach = (None, *places(actor.project, actor.conversation))
    if actor.author is Author.AGENT and lesson.scope_id not in in_reach:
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
        )


def tokens(lesson: Lesson) -> int:
    """An estimate: four ASCII characters, or one other, make a token."""
    conditions = (*lesson.match.items(), *lesson.revalidate_on.items())
    text = "".join([*(getattr(lesson, name) for name in _RECALLED_TEXT), *map("".join, conditions)])
    plain = len(text.encode("ascii", "ignore"))
    return len(text) - plain + (plain + 3) // 4


def always_loaded(db: Db) -> list[Lesson]:
    return LESSONS.select(db, "WHERE lifecycle = 'current' AND load = 'always' ORDER BY number")


def has_room(tx: Tx, lesson: Lesson) -> bool:
    if lesson.load is not Load.ALWAYS:
        return True
    others = [each for each in always_loaded(tx.db) if each.lesson_id != lesson.lesson_id]
    used = sum(map(tokens, (lesson, *others)))
    return len(others) < MAX_ALWAYS and used <= tx.settings.always_tokens


def refuse_overflow(tx: Tx, lesson: Lesson) -> None:
    if not has_room(tx, lesson):
        raise TaskError(
            Code.INVALID,
            f"With {lesson.lesson_id}, what always loads would exceed {MAX_ALWAYS:,} lessons or "
            f"{tx.settings.always_tokens:,} tokens. Retire one, load this one when relevant, or "
            "raise learning.always_tokens.",
        )
