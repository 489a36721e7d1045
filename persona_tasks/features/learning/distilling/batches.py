"""What a distillation reads: notes and results, never transcripts, and no more than fits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.wire import Json, Shape, to_json
from persona_tasks.features.learning import evidence, views
from persona_tasks.features.learning.contract.records import Lesson, Ring, Signal
from persona_tasks.features.learning.contract.terms import DistilMode
from persona_tasks.features.learning.lessons import similar
from persona_tasks.features.learning.recall import quoting
from persona_tasks.features.learning.signals import signals
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import (
    DISTILLATIONS,
    LESSONS,
    REFLECTIONS,
    RINGS,
    SIGNALS,
    WAITING_CHANGES,
)

WAITING_SIGNALS = "state IN ('open', 'investigated')"
# A ring that only says that it went well teaches nothing, until the owner has checked it.
TEACHING_RINGS = (
    "(state = 'failed' OR state = 'completed' AND (validity != 'unknown' "
    "OR json_extract(body, '$.review.assumptionBroke')))"
)
WAITING_RINGS = f"{TEACHING_RINGS} AND distilled_at IS NULL"

_MOST_ITEMS = 200
_BACKFILLED = 5  # each comes to derive from all the others, so forgetting one takes them all
_TEXT_CHARS = 1000


@dataclass
class DistillationInput:
    items: list[Json] = field(default_factory=list)
    sources: set[str] = field(default_factory=set)

    @property
    def input_ids(self) -> tuple[str, ...]:
        return tuple(item["id"] for item in self.items)


def gather(store: LearningStore, mode: DistilMode, max_chars: int) -> DistillationInput:
    batch, taken = DistillationInput(), set()
    for item, sources in _inputs(store, mode):
        if item["id"] not in taken:
            max_chars -= len(quoting.line_of(item)) + 1
            if max_chars < 0 and batch.items:
                break
            taken.add(item["id"])
            batch.items.append(item)
            batch.sources |= {item["id"], *sources}
    return batch


def _inputs(store: LearningStore, mode: DistilMode) -> Iterator[tuple[Json, Iterable[str]]]:
    """Each item, and what it quotes besides its own record."""
    if mode is DistilMode.CONFLICTS:
        yield from ((_lesson(each), ()) for each in store.read(_to_compare))
        return
    if mode is DistilMode.BACKFILL:
        for lesson in store.read(_without_case_summary):
            checked = [each for _, each in views.checked_evidence(store, lesson.lesson_id)]
            quoted = [each for each in checked if each.quote][:2]
            item = _lesson(lesson) | {"quotes": [each.quote for each in quoted]}
            yield item, evidence.sources_of(quoted)
        return
    is_full = mode is DistilMode.FULL
    order = f"ORDER BY number {'DESC' if is_full else 'ASC'} LIMIT {_MOST_ITEMS}"
    wanted = "state NOT IN ('closed', 'void')" if is_full else WAITING_SIGNALS
    for signal in signals.void_changed(
        store, store.read(SIGNALS.select, f"WHERE {wanted} {order}")
    ):
        yield _signal(store, signal), ()
    wanted = TEACHING_RINGS if is_full else WAITING_RINGS
    for ring in store.read(RINGS.select, f"WHERE {wanted} {order}"):
        latest = "WHERE goal_id = ? ORDER BY number DESC LIMIT 1"
        reflections = store.read(REFLECTIONS.select, latest, ring.goal_id)
        item = _ring(ring) | {"goalReflections": list(map(_said, reflections))}
        yield item, [each.reflection_id for each in reflections]


def _signal(store: LearningStore, signal: Signal) -> Json:
    checked = [evidence.check(store, each) for each in signal.evidence[:3]]
    item = _said(signal, "kind", "summary", "detail", "investigation")
    return {"id": signal.signal_id, **item, "quotes": [e.quote or e.excerpt for e in checked]}


def _ring(ring: Ring) -> Json:
    item = _said(ring, "task", "doneWhen", "assumption", "track", "state", "validity", "review")
    result = _said(ring.result, "summary", "findings", "risks") if ring.result else {}
    return {"id": ring.ring_id, **item, **result}


def _lesson(lesson: Lesson) -> Json:
    item = _said(lesson, "kind", "title", "match")
    return {"id": lesson.lesson_id, **item, "statement": lesson.statement[:_TEXT_CHARS]}


def _said(record: Shape, *names: str) -> Json:
    """The named fields, or all of them, that are not empty."""
    return {k: v for k, v in to_json(record).items() if v and (k in names or not names)}


def _without_case_summary(db: Db) -> list[Lesson]:
    return LESSONS.select(
        db,
        "WHERE lifecycle = 'current' AND json_extract(body, '$.caseSummary') = '' "
        f"AND id NOT IN (SELECT lesson_id FROM changes WHERE {WAITING_CHANGES}) "
        "ORDER BY number DESC LIMIT ?",
        _BACKFILLED,
    )


def _to_compare(db: Db) -> list[Lesson]:
    """Each beside those most like it, starting with those that no scan has seen."""
    scans = [each for each in DISTILLATIONS.select(db) if each.mode is DistilMode.CONFLICTS]
    seen = {lesson_id for scan in scans if not scan.failed for lesson_id in scan.input_ids}
    newest = db.execute("SELECT id FROM lessons WHERE lifecycle = 'current' ORDER BY number DESC")
    current = [lesson_id for (lesson_id,) in newest]
    first = sorted(current, key=seen.__contains__)[: _MOST_ITEMS // 4]
    found = LESSONS.those_left(db, first) if len(current) > 1 else []
    return [each for lesson in found for each in (lesson, *similar.neighbours(db, lesson, 3))]
