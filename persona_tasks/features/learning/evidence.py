"""Turns citations into evidence, and checks later whether that is still as it was."""

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from msgspec import structs

from persona_tasks.archive import provenance
from persona_tasks.capture.ranges import read_range
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError, pruned
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.replies import extend
from persona_tasks.features.learning.contract.records import Evidence, Ring
from persona_tasks.features.learning.contract.replies import Checked
from persona_tasks.features.learning.contract.requests import Citation
from persona_tasks.features.learning.contract.terms import EvidenceKind, Integrity, Relation, Stance
from persona_tasks.features.learning.masking import masked
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import RINGS
from persona_tasks.runner.files import open_in_workspace
from persona_tasks.system.text import BRIEFING_END, BRIEFING_START

MAX_CITED_CHARS = 8000
EXCERPT_CHARS = 500

_MAX_FILE_BYTES = 64 * MIB
_SHORTEST_COPY = 20  # a shorter text may be in a briefing by chance


def excerpt_of(text: str) -> str:
    return masked(text[: 2 * EXCERPT_CHARS])[:EXCERPT_CHARS]


def sha256_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def statement_of(text: str, ref: str, stance: Stance) -> Evidence:
    """A person's words that the daemon received itself."""
    kind, excerpt = EvidenceKind.USER_STATEMENT, excerpt_of(text)
    return Evidence(kind=kind, ref=ref, excerpt=excerpt, sha256=sha256_of(text), stance=stance)


def of_ring(ring_id: str) -> Evidence:
    return Evidence(kind=EvidenceKind.EXPERIMENT, ref=ring_id, sha256=sha256_of(ring_id))


def of_ring_and_result(ring: Ring) -> tuple[Evidence, ...]:
    return of_ring(ring.ring_id), *(ring.result.evidence if ring.result else ())


def sources_of(evidence: Iterable[Evidence]) -> set[str]:
    """The nodes that these point into."""
    nodes = set()
    for each in evidence:
        if each.task_id or _is_ring(each):
            nodes.add(str(each.task_id or each.ref))
        elif each.kind is EvidenceKind.MEMORY and each.ref:
            nodes.add(provenance.record_node(each.ref))
    return nodes


def gather(
    store: LearningStore, citations: Iterable[Citation], relation: Relation = Relation.SUPPORTS
) -> tuple[Evidence, ...]:
    """Raises if a citation names something that the daemon can look up, and that is not there."""
    return tuple(
        structs.replace(
            _evidence(store, each),
            relation=each.relation or relation,
            method=each.method,
            rationale=masked(each.rationale),
        )
        for each in citations
    )


def check(store: LearningStore, evidence: Evidence) -> Checked:
    quote, sha256 = "", evidence.sha256
    try:
        if evidence.kind is EvidenceKind.ARCHIVE:
            quote = excerpt_of(_archived_text(store, evidence, is_masked=True))
            sha256 = sha256_of(_archived_text(store, evidence))
        elif _is_ring(evidence):
            store.read(RINGS.get, str(evidence.ref))
        elif sha256 and evidence.kind is not EvidenceKind.USER_STATEMENT:
            sha256 = _file_sha256(store, Path("/"), str(evidence.ref))
    except (TaskError, OSError):
        sha256 = None
    integrity = Integrity.INTACT if sha256 == evidence.sha256 else Integrity.SOURCE_CHANGED
    integrity = integrity if sha256 else Integrity.UNAVAILABLE
    return extend(evidence, Checked, integrity=integrity, quote=quote)


def is_intact_support(checked: Checked) -> bool:
    return checked.relation is Relation.SUPPORTS and checked.integrity is Integrity.INTACT


def _evidence(store: LearningStore, cited: Citation) -> Evidence:
    if cited.kind is EvidenceKind.ARCHIVE:
        return _from_archive(store, cited)
    if cited.task_id or cited.document_id:
        raise TaskError(
            Code.INVALID, f"A citation of kind {cited.kind} names no task. Leave out its kind."
        )
    ref, sha256 = cited.ref, None
    if cited.kind is EvidenceKind.USER_STATEMENT:
        ref = ref or store.actor.message or ids.mint("statement")
    if ref is None:
        raise TaskError(Code.INVALID, f"A citation of kind {cited.kind} needs its `ref`.")
    if cited.kind is EvidenceKind.EXPERIMENT and ref.startswith("ring-"):
        return of_ring(store.read(RINGS.get, ref).ring_id)
    if cited.kind is EvidenceKind.FILE and store.actor.reads_files:
        root = Path(store.actor.folder or "/")
        sha256, ref = _file_sha256(store, root, ref), os.path.realpath(root / ref)
    is_statement = cited.kind is EvidenceKind.USER_STATEMENT
    return Evidence(
        kind=cited.kind,
        ref=ref,
        locator=cited.locator,
        revision=cited.revision,
        sha256=sha256,
        excerpt=masked(cited.excerpt),
        stance=(cited.stance or Stance.OBSERVATION) if is_statement else None,
    )


def _from_archive(store: LearningStore, cited: Citation) -> Evidence:
    if not (cited.task_id and cited.document_id):
        raise TaskError(
            Code.INVALID, "Cite {taskId, documentId, from, to}, or another source by kind and ref."
        )
    task = store.archive.task(cited.task_id)
    start = cited.start or 0
    chars = read_range(task, cited.document_id, start, 0).document.chars or 0
    end = min(chars, start + MAX_CITED_CHARS) if cited.end is None else cited.end
    if start >= chars or end > chars:
        raise TaskError(
            Code.NOT_FOUND,
            f"{cited.document_id} has {chars:,} characters of text. Cite a range within them.",
        )
    if not 0 < end - start <= MAX_CITED_CHARS:
        raise TaskError(Code.INVALID, f"Cite a range of 1 to {MAX_CITED_CHARS:,} characters.")
    pointer = Evidence(
        kind=cited.kind, task_id=cited.task_id, document_id=cited.document_id, start=start, end=end
    )
    text = _archived_text(store, pointer)
    if task.remains.notes.kept is not None:
        if len(text) < end - start:
            raise pruned(task.task_id)
    elif _repeats(text, task.briefing(), is_briefing=cited.document_id == task.briefing_id):
        raise TaskError(
            Code.LEARN_EVIDENCE_REQUIRED,
            "That text came from recall, so it is no new evidence. Cite what the worker did.",
        )
    return structs.replace(pointer, sha256=sha256_of(text))


def _repeats(text: str, briefing: str, *, is_briefing: bool) -> bool:
    is_copy = len(text.strip()) >= _SHORTEST_COPY and text.strip() in briefing
    return is_briefing or is_copy or BRIEFING_START in text or BRIEFING_END in text


def _archived_text(store: LearningStore, pointer: Evidence, *, is_masked: bool = False) -> str:
    task, start = store.archive.task(str(pointer.task_id)), pointer.start or 0
    where = (str(pointer.document_id), start, (pointer.end or 0) - start)
    return read_range(task, *where, is_masked=is_masked).text or ""


def _is_ring(evidence: Evidence) -> bool:
    return evidence.kind is EvidenceKind.EXPERIMENT and evidence.sha256 is not None


def _file_sha256(store: LearningStore, root: Path, path: str) -> str:
    try:
        fd, _ = open_in_workspace(root, path, store.archive.home)
    except TaskError:
        raise TaskError(
            Code.NOT_FOUND, "A cited file is not a regular file in your workspace. Check its ref."
        ) from None
    with open(fd, "rb") as file:
        found = os.fstat(fd)
        if found.st_size > _MAX_FILE_BYTES:
            raise TaskError(Code.INVALID, "A cited file may be at most 64 MiB. Cite a smaller one.")
        known = _digest_of(found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns)
        if not known:
            known.append(hashlib.file_digest(file, "sha256").hexdigest())
        return known[0]


@functools.lru_cache(1024)
def _digest_of(*version: int) -> list[str]:
    """A place for the digest of one version of a file, so that each recall need not read it."""
    return []
