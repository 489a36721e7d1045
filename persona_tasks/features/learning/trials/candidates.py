"""Makes a candidate: a whole new text for one target, from a lesson or an investigation."""

import os
import re
from pathlib import Path

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue import excerpts
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning import axes
from persona_tasks.features.learning.contract.records import Lesson, Signal
from persona_tasks.features.learning.contract.terms import SignalState, Target
from persona_tasks.features.learning.contract.trials import (
    MAX_GUIDANCE_BYTES,
    Candidate,
    CreateCandidate,
    Guidance,
)
from persona_tasks.features.learning.files import skill
from persona_tasks.features.learning.settings import Learning
from persona_tasks.features.learning.signals import signals
from persona_tasks.features.learning.store import LearningStore, Tx
from persona_tasks.features.learning.tables import LESSONS, SIGNALS
from persona_tasks.features.learning.trials import guidance
from persona_tasks.features.learning.trials.tables import CANDIDATES, UNFORGOTTEN
from persona_tasks.system.paths import real
from persona_tasks.system.text import as_utf8

_NAMES = {Guidance.SKILL: "SKILL.md", Guidance.AGENTS: "AGENTS.md"}
_MAX_HINT_CHARS = 600  # so that it fits recall's budget in any language


def mode_of(settings: Learning, target: Guidance) -> str:
    mode = settings.memory if target is Guidance.MEMORY else settings.files
    return mode if settings.enabled else "off"


def refuse_off(settings: Learning, target: Guidance) -> None:
    if mode_of(settings, target) == "off":
        key = "memory" if target is Guidance.MEMORY else "files"
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION,
            f'Such changes are off. Set {key} to "shadow" or "enforce" under [learning] in '
            "config.toml, and restart.",
        )


def allowed_folder(store: LearningStore, path: Path) -> Path:
    """The folder in `publish_folders` that holds this path, whose links are resolved."""
    home = store.archive.home.path
    roots = [real(home / os.path.expanduser(each)) for each in store.settings.publish_folders]
    holding = [root for root in roots if root in path.parents]
    if not holding or path.is_relative_to(home):
        raise TaskError(
            Code.LEARN_SCOPE_MISMATCH,
            f"The file is {path}, outside learning.publish_folders. Add its folder in config.toml.",
        )
    return max(holding, key=lambda root: len(root.parts))


def create(store: LearningStore, request: CreateCandidate) -> Candidate:
    refuse_off(store.settings, request.target)
    created_at = ids.now()  # before the lesson is read, so that any edit of it is a later one
    origin = store.read(origin_of, request.lesson_id, request.signal_id)
    path = project = base = None
    if request.target is Guidance.MEMORY:
        if request.path or not request.memory_id:
            raise TaskError(
                Code.INVALID, "A hint needs the memoryId that it corrects, and no path."
            )
        project = origin.project if isinstance(origin, Signal) else None
    else:
        if request.factual or request.memory_id:
            raise TaskError(
                Code.INVALID, "factual and memoryId are for hints. A file needs a trial."
            )
        path, project = _place(store, request.target, request.path or "")
        base = guidance.read(Path(path))
    text = request.text if request.text is not None else _promoted(origin, request, base)
    _refuse_unfit(request, text, base)
    origins_title = origin.title if isinstance(origin, Lesson) else origin.summary[:200]
    candidate = Candidate(
        candidate_id=ids.mint("candidate"),
        target=request.target,
        title=request.title or origins_title,
        plan=request.plan,
        lesson_id=request.lesson_id,
        signal_id=request.signal_id,
        path=path,
        project=project,
        memory_id=request.memory_id,
        memory_version=request.memory_version,
        factual=request.factual,
        base_text=base,
        text=text,
        sha256=str(guidance.version_of(text)),
        followed_if=request.followed_if,
        created_at=created_at,
    )
    return store.write(_store, candidate)


def present_text(store: LearningStore, target: Guidance, path: str) -> str | None:
    """Only of a file that a candidate could change."""
    if target not in _NAMES:
        raise TaskError(Code.INVALID, "A hint has no file. Give skill or agents as the target.")
    refuse_off(store.settings, target)
    return guidance.read(Path(_place(store, target, path)[0]))


def origin_of(db: Db, lesson_id: str | None, signal_id: str | None) -> Lesson | Signal:
    """Raises unless it is an accepted lesson, or an investigation that blames the guidance."""
    if bool(lesson_id) == bool(signal_id):
        raise TaskError(Code.INVALID, "Start from either a lessonId or a signalId.")
    if lesson_id:
        lesson = LESSONS.get(db, lesson_id)
        if not axes.stands(lesson):
            raise TaskError(
                Code.LEARN_INVALID_TRANSITION,
                f"{lesson_id} is {lesson.lifecycle} and {lesson.belief}. Use an accepted lesson "
                "that is not refuted.",
            )
        return lesson
    signal = SIGNALS.get(db, str(signal_id))
    if signal.triage and signal.triage.target is Target.META:
        raise TaskError(Code.LEARN_INVALID_TRANSITION, "Meta signals are only collected.")
    if not signal.investigation or signal.state not in (SignalState.INVESTIGATED, SignalState.USED):
        raise TaskError(
            Code.LEARN_INVALID_TRANSITION,
            f"{signal_id} needs an investigation that finds wrong or missing guidance.",
        )
    return signal


def _store(tx: Tx, candidate: Candidate) -> Candidate:
    sources = set(filter(None, (candidate.lesson_id, candidate.signal_id)))
    if candidate.signal_id:
        signals.use(tx, candidate.signal_id)
    if candidate.memory_id:
        sources.add(provenance.record_node(candidate.memory_id))
        is_ours = candidate.memory_id.startswith("record-")
        if is_ours and not excerpts.find(tx.db, candidate.memory_id)[0]:
            raise TaskError(Code.NOT_FOUND, "No retained excerpt has that memoryId. Check it.")
    # Its text holds whatever was published to the file before.
    clause = f"WHERE path = ? AND stage = 'applied' AND {UNFORGOTTEN}"
    sources |= {each.candidate_id for each in CANDIDATES.select(tx.db, clause, candidate.path)}
    return CANDIDATES.put(tx.db, candidate, sources)


def _place(store: LearningStore, target: Guidance, named: str) -> tuple[str, str]:
    """The file, and the project whose agents load it."""
    name, given = _NAMES[target], Path(named)
    if not given.is_absolute() or given.name != name:
        raise TaskError(Code.INVALID, f"Give the absolute path of a file named {name}.")
    path = real(given)
    if as_utf8(str(path)) != str(path):
        raise TaskError(Code.INVALID, f"{given} leads to a path that is not UTF-8. Rename that.")
    root = allowed_folder(store, path)
    if target is Guidance.AGENTS:
        return str(path), str(real(given.parent))
    hidden = [each for each in path.parents if each.name.startswith(".") and root in each.parents]
    return str(path), str(hidden[0].parent if hidden else root)


def _promoted(origin: Lesson | Signal, request: CreateCandidate, base: str | None) -> str:
    """Without a text of the owner's, the lesson is added to the file as a rule."""
    if isinstance(origin, Signal):
        raise TaskError(Code.INVALID, "A candidate from an investigation needs its text.")
    body = "\n\n".join(filter(None, (origin.statement.strip(), origin.steps.strip())))
    if request.target is Guidance.MEMORY:
        return body
    if base is None and request.target is Guidance.SKILL:
        front = {
            "name": Path(str(request.path)).parent.name,
            "description": (origin.context or origin.title)[:1024],
            "metadata": {"lessons": origin.lesson_id},
        }
        base = skill.front_matter(front)
    gap = "" if not base else "\n" if base.endswith("\n") else "\n\n"
    added = f"{gap}## {' '.join(origin.title.split())}\n\n{body}\n"
    return (base or "") + (re.sub(r"\r?\n", "\r\n", added) if "\r\n" in (base or "") else added)


def _refuse_unfit(request: CreateCandidate, text: str, base: str | None) -> None:
    if not text.strip() or text == base:
        raise TaskError(Code.INVALID, "The text is blank, or the same as the file's. Change it.")
    if len(text.encode()) > MAX_GUIDANCE_BYTES:
        raise TaskError(Code.INVALID, "The text is over 256 KiB. Shorten it.")
    if request.target is Guidance.MEMORY and len(text) > _MAX_HINT_CHARS:
        raise TaskError(
            Code.INVALID, f"A hint has at most {_MAX_HINT_CHARS} characters. Shorten it."
        )
