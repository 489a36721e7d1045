"""An import: its files become a task, and its new entries proposals that cite them."""

import contextlib
import hashlib
import os
from pathlib import Path

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.whole import FIRST_FILE_ORDINAL, HeldFile
from persona_tasks.contract import ids
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.requests import NewTask
from persona_tasks.contract.terms import CaptureState, Origin, StopReason
from persona_tasks.features.learning import evidence
from persona_tasks.features.learning.contract.records import Evidence
from persona_tasks.features.learning.contract.terms import EvidenceKind, LinkType, Scope
from persona_tasks.features.learning.contract.transfer import Imported, ImportedEntry
from persona_tasks.features.learning.files import bundle, evo_memory, planning, skill
from persona_tasks.features.learning.files.entries import MAX_ENTRIES, WORDS, Contents, FileEntry
from persona_tasks.features.learning.files.planning import PlannedEntry
from persona_tasks.features.learning.files.sources import Source
from persona_tasks.features.learning.lessons import lessons, links, wording
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.settings import Settings
from persona_tasks.system.text import counted
from persona_tasks.tasks.intake import Order, draft_receipt
from persona_tasks.tasks.states import Move
from persona_tasks.tasks.tracker import change

WORKER = "import"

_STORED = (*WORDS, "lesson_id", "scope", "scope_id", "headers")
_REASON = "Imported."


def parse(source: Source, path: Path) -> Contents:
    if source.format == "skill":
        folder = path if path.is_dir() else path.parent
        contents = skill.read(source.files[0], folder.name, is_alone=folder != path)
    elif source.format == "bundle":
        contents = bundle.read(source.files[0])
    else:
        contents = evo_memory.read(source.files)
    if len(contents.entries) > MAX_ENTRIES:
        raise TaskError(Code.INVALID, f"An import takes {MAX_ENTRIES:,} lessons at most. Split it.")
    if source.format == "evo-memory" and not contents.entries:
        raise source.files[0].refusal(
            1, "There is no lesson. One is a heading, `name: value` lines, `---` and its text."
        )
    return contents


def sha256_of(source: Source) -> str:
    return ids.digest([(f.name, hashlib.sha256(f.content).hexdigest()) for f in source.files])


def commit(
    store: LearningStore,
    settings: Settings,
    name: str,
    source: Source,
    contents: Contents,
    project: str | None,
) -> tuple[str, list[PlannedEntry]]:
    """Store the files as a completed task together with all its lessons, or nothing at all."""
    request = NewTask(f"Hold the files of the import from {name}.", f"Import {name}"[:128])
    order = Order(request, Caller(), Origin.LEARNING, recording=os.devnull)
    receipt = structs.replace(draft_receipt(order, settings, store.archive), worker=WORKER)
    task_id = receipt.task_id
    files = [HeldFile(f.name, f.fingerprint, f.content) for f in source.files]
    ordinals = {f: ordinal for ordinal, f in enumerate(source.files, FIRST_FILE_ORDINAL)}

    def add_lessons(db: Db) -> list[PlannedEntry]:
        tx = store.tx(db)
        steps = planning.plan(db, contents, project)  # another write may have come between
        for step in steps:
            if step.is_new:
                document_id = ids.document_id(task_id, ordinals[step.entry.file])
                _propose(tx, step, _citation(task_id, document_id, step.entry))
        _link(tx, contents, steps)
        held = [each for e in (*contents.entries, *contents.retired) for each in e.lesson_ids]
        provenance.expose(db, task_id, [*held, *(step.lesson.lesson_id for step in steps)])
        change(db, task_id, Move.PREPARE)
        change(db, task_id, Move.START)
        ended = {"stop_reason": StopReason.END_TURN, "capture": CaptureState.COMPLETE}
        change(db, task_id, Move.COMPLETE, **ended)
        return steps

    with store.writing():
        return task_id, store.archive.create_whole(receipt, request.prompt, files, add_lessons)


def report(
    source: Source, contents: Contents, steps: list[PlannedEntry], task_id: str | None
) -> Imported:
    drafts = set() if task_id else {step.lesson.lesson_id for step in steps if step.is_new}
    items = [
        ImportedEntry(
            file=step.entry.file.name,
            line=step.entry.line,
            title=step.entry.words.get("title", ""),
            load=step.lesson.load,
            is_new=step.is_new,
            lesson_id=None if step.lesson.lesson_id in drafts else step.lesson.lesson_id,
            supersedes=step.predecessor.lesson_id if step.predecessor else None,
            missing=wording.missing(step.lesson),
        )
        for step in steps
    ]
    notes = [*source.notes, *contents.notes]
    new = [step for step in steps if step.is_new]
    if widened := sum(s.entry.was_scoped and s.lesson.scope is Scope.GLOBAL for s in new):
        notes.append(f"{counted(widened, 'lesson')} of a narrower scope would apply everywhere.")
    return Imported(source.format, sha256_of(source), task_id, items, notes)


def _citation(task_id: str, document_id: str, entry: FileEntry) -> Evidence:
    start, end = entry.span[0], min(entry.span[1], entry.span[0] + evidence.MAX_CITED_CHARS)
    return Evidence(
        kind=EvidenceKind.ARCHIVE,
        task_id=task_id,
        document_id=document_id,
        start=start,
        end=end,
        sha256=evidence.sha256_of(entry.file.text[start:end]),
    )


def _propose(tx: Tx, step: PlannedEntry, citation: Evidence) -> None:
    fields = {name: getattr(step.lesson, name) for name in _STORED}
    lesson = lessons.add(tx, fields, [citation], sources=[e.lesson_id for e in step.origins])
    if step.predecessor:
        links.add(tx, lesson, LinkType.SUPERSEDES, step.predecessor, _REASON)


def _link(tx: Tx, contents: Contents, steps: list[PlannedEntry]) -> None:
    """Only among the new lessons: a file must not put one that is in use into dispute."""
    new = {each: s.lesson.lesson_id for s in steps if s.is_new for each in s.entry.lesson_ids}
    for link in contents.links:
        if link.lesson_id in new and link.other_lesson_id in new:
            one = LESSONS.get(tx.db, new[link.lesson_id])
            other = LESSONS.get(tx.db, new[link.other_lesson_id])
            with contextlib.suppress(TaskError):  # a cycle, or a proposal that is to be superseded
                links.add(tx, one, link.link, other, _REASON)
