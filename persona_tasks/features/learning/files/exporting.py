"""An export: which lessons go, as which files, and putting those on disk."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.drafts import drafting
from persona_tasks.features.learning import axes, evidence
from persona_tasks.features.learning.contract.records import Evidence, Lesson
from persona_tasks.features.learning.contract.replies import Statistics
from persona_tasks.features.learning.contract.terms import Scope
from persona_tasks.features.learning.contract.transfer import Export, Exported
from persona_tasks.features.learning.files import bundle, evo_memory, skill
from persona_tasks.features.learning.files.bundle import Bundle
from persona_tasks.features.learning.lessons import health, wording
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.home import Home
from persona_tasks.system.disk import sync_folder, write_new

_CHOICES = ("lesson_ids", "track", "project")
_OPTIONS = {"evo-memory": _CHOICES, "skill": (*_CHOICES, "description"), "bundle": ("excerpts",)}


def export(store: LearningStore, request: Export, target: Path) -> Exported:
    for name in (*_CHOICES, "description", "excerpts"):
        if getattr(request, name) and name not in _OPTIONS[request.format]:
            option = name.replace("_", " ")
            problem = f"The format {request.format} takes no {option}. Leave it out."
            raise TaskError(Code.INVALID, problem)

    def excerpt_of(cited: Evidence) -> str:
        return (cited.excerpt or evidence.check(store, cited).quote) if request.excerpts else ""

    stored, statistics = store.read(_at_one_instant)
    everything = bundle.with_excerpts(stored, excerpt_of)
    if request.format == "bundle":
        lessons, files = everything.lessons, {target: bundle.write(everything)}
    elif request.format == "skill":
        lessons = _chosen(store, everything.lessons, request)
        files = {target / "SKILL.md": skill.write(target.name, request.description, lessons)}
    else:
        lessons = _chosen(store, everything.lessons, request)
        named = evo_memory.write(lessons) | _records(everything, lessons, statistics, request)
        files = {target / name: text for name, text in named.items()}
    _save(files, store.archive.home, force=request.force)
    return Exported(list(map(str, files)), [each.lesson_id for each in lessons])


def _at_one_instant(db: Db) -> tuple[Bundle, Statistics]:
    db.execute("BEGIN")
    try:
        return bundle.gather(db), health.statistics(db, ids.now())
    finally:
        db.execute("ROLLBACK")


def _chosen(store: LearningStore, lessons: list[Lesson], request: Export) -> list[Lesson]:
    """Whoever reads these files will follow them, so they hold only advice that stands."""
    for lesson_id in request.lesson_ids:
        if not _is_exportable(store.read(LESSONS.get, lesson_id)):
            raise TaskError(
                Code.INVALID,
                f"{lesson_id} is not current, is refuted, or is one conversation's. Leave it out.",
            )
    project = wording.placed(Scope.PROJECT, store.actor, request.project) if request.project else {}
    places = (None, *wording.places(project.get("scope_id"), None))
    return [
        each
        for each in filter(_is_exportable, lessons)
        if (each.lesson_id in request.lesson_ids or not request.lesson_ids)
        and request.track in (None, each.track)
        and (each.scope_id in places or not project)
    ]


def _is_exportable(lesson: Lesson) -> bool:
    return axes.stands(lesson) and lesson.scope is not Scope.CONVERSATION


def _records(
    everything: Bundle, lessons: list[Lesson], statistics: Statistics, request: Export
) -> dict[str, str]:
    def as_lines(records: Iterable[object]) -> str:
        return msgspec.json.Encoder().encode_lines(records).decode()

    chosen = {each.lesson_id for each in lessons}
    root = request.project and os.path.realpath(request.project)
    waiting = [
        each
        for each in everything.signals
        if each.state in axes.SIGNAL and (not root or root in wording.places(each.project, None))
    ]
    return {
        "pending.jsonl": as_lines(waiting),
        "stats/citation-log.jsonl": as_lines(u for u in everything.uses if u.lesson_id in chosen),
        "summary.json": msgspec.json.format(msgspec.json.encode(statistics).decode()) + "\n",
    }


def _save(files: dict[Path, str], home: Home, *, force: bool) -> None:
    """Every file is written aside before the first one takes its name."""
    for path in files:
        _refuse_unfit(path, home, force=force)
    try:
        with contextlib.ExitStack() as stack:
            drafts = {}
            for path, text in files.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = stack.enter_context(drafting(path.parent, home))
                write_new(drafts[path], [text.encode()])
            for path, draft in drafts.items():
                if not force:  # a rename would replace what has appeared meanwhile
                    path.touch(0o600, exist_ok=False)
                draft.rename(path)
                sync_folder(path.parent)
    except OSError as error:
        problem = f"Cannot write {path} ({error.strerror}). Choose another place."
        raise TaskError(Code.STORAGE, problem) from None


def _refuse_unfit(path: Path, home: Home, *, force: bool) -> None:
    if home.holds(path):
        problem = "A forget would miss an export inside the home folder. Choose a path outside."
        raise TaskError(Code.INVALID, problem)
    if os.path.isdir(path):
        raise TaskError(Code.INVALID, f"{path} is a folder. Give the file another name.")
    if os.path.lexists(path) and not force:
        raise TaskError(Code.INVALID, f"{path} exists. Choose another place, or add --force.")
