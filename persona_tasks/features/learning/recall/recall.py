"""Chooses the lessons for one request, within a budget. It writes nothing."""

import json
from dataclasses import dataclass, field

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning import axes, views
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.replies import FilteredOut, IndexLine, Recalled
from persona_tasks.features.learning.contract.requests import Recall
from persona_tasks.features.learning.contract.terms import (
    Belief,
    Fit,
    Group,
    Integrity,
    LessonKind,
    Lifecycle,
    Load,
    Relation,
)
from persona_tasks.features.learning.lessons import links, similar, wording
from persona_tasks.features.learning.recall import quoting
from persona_tasks.features.learning.store import LearningStore
from persona_tasks.features.learning.tables import EVENTS, GOALS, LESSONS

RELEVANT_LESSONS, RELEVANT_TOKENS = 5, 700

_CANDIDATES, _EXAMINED = 50, 15  # read from the index; and of those, with evidence rechecked
_UNASKED = (Load.ALWAYS, Load.RELEVANT)
_IN_SCOPE = "(scope_id IS NULL OR scope_id IN (SELECT value FROM json_each(?)))"


@dataclass
class Choice:
    lessons: list[Recalled] = field(default_factory=list)
    filtered_out: FilteredOut = field(default_factory=FilteredOut)
    too_long_ids: list[str] = field(default_factory=list)


def choose(store: LearningStore, request: Recall, *, is_explicit: bool) -> Choice:
    """What always loads, then what is relevant. A lesson comes whole, or not at all."""
    always, matches, out_of_scope = store.read(_candidates, store, request, is_explicit)
    fitting = [each for each in matches if _may_fit(each, request)]
    chosen = {
        each.lesson_id: _recalled(store, each, request)
        for each in always
        if _may_fit(each, request)
    }
    incompatible = len(always) + len(matches) - len(chosen) - len(fitting)
    fits = list(Fit)
    fitting.sort(key=lambda each: fits.index(axes.fit(each, request.conditions)))
    examined = [(each, _recalled(store, each, request)) for each in fitting[:_EXAMINED]]
    examined.sort(key=lambda pair: fits.index(pair[1].fit))
    room, taken, too_long = RELEVANT_TOKENS, 0, []
    loaded = [(each, chosen[each.lesson_id]) for each in always if each.lesson_id in chosen]
    # Anyone may link a dispute, so its other side keeps to its own load and to this budget.
    for lesson, recalled in (*(pair for pair in loaded if pair[1].disputed_with), *examined):
        if taken == RELEVANT_LESSONS:
            break
        others = store.read(LESSONS.those_left, recalled.disputed_with)
        sides = [lesson, *(each for each in others if is_explicit or each.load in _UNASKED)]
        sides = [each for each in sides if each.lesson_id not in chosen]
        while (cost := sum(map(wording.tokens, sides))) > RELEVANT_TOKENS:
            too_long.append(max(sides, key=wording.tokens).lesson_id)
            sides = [each for each in sides if each.lesson_id != too_long[-1]]
        if cost <= room and taken + len(sides) <= RELEVANT_LESSONS:
            room, taken = room - cost, taken + len(sides)
            for side in sides:
                chosen[side.lesson_id] = (
                    recalled if side is lesson else _recalled(store, side, request)
                )
    over_budget = sum(each.lesson_id not in chosen for each in fitting)
    groups = list(Group)
    return Choice(
        sorted(chosen.values(), key=lambda each: groups.index(each.group)),
        FilteredOut(out_of_scope, incompatible, over_budget),
        list(dict.fromkeys(too_long))[:RELEVANT_LESSONS],
    )


def has_playbook(store: LearningStore) -> bool:
    return store.settings.playbook != "off" or store.actor.is_owner


def hints_on(store: LearningStore, request: Recall, record_ids: list[str]) -> list[Recalled]:
    """An excerpt is never recalled without the corrections that were published for it."""
    if not record_ids or store.settings.memory != "enforce":
        return []
    places = (None, *store.read(store.actor.places))
    clause = "WHERE json_extract(body, '$.corrects') = ? AND +lifecycle = 'current'"
    found = [hint for each in record_ids for hint in store.read(LESSONS.select, clause, each)]
    fitting = [each for each in found if each.scope_id in places and _may_fit(each, request)]
    return [_recalled(store, each, request) for each in fitting]


def index_lines(
    db: Db, store: LearningStore, request: Recall, start: int, limit: int
) -> list[IndexLine]:
    condition, values = _wanted(db, request)
    found = LESSONS.select(
        db,
        f"WHERE {condition} AND {_IN_SCOPE} AND load IN ('relevant', 'on_demand') "
        "ORDER BY number LIMIT ? OFFSET ?",
        *values,
        json.dumps(store.actor.places(db)),
        limit,
        start,
    )
    return [IndexLine(each.lesson_id, each.title, each.context) for each in found]


def _candidates(
    db: Db, store: LearningStore, request: Recall, is_explicit: bool
) -> tuple[list[Lesson], list[Lesson], int]:
    """What always loads here, the best matches here, and a count of either kind elsewhere."""
    places = store.actor.places(db)
    everywhere = [each for each in wording.always_loaded(db) if _passes_filters(each, request)]
    always = [each for each in everywhere if each.scope_id in (None, *places)]
    condition, values = _wanted(db, request)
    condition += " AND NOT (load = 'always' AND lifecycle = 'current')"
    if store.settings.memory != "enforce":
        condition += " AND json_extract(body, '$.corrects') IS NULL"
    if not has_playbook(store):
        condition += " AND json_extract(body, '$.corrects') NOT NULL"
    if not is_explicit:
        condition += " AND load IN ('always', 'relevant')"
    here, elsewhere = [], len(everywhere) - len(always)
    for lesson_id, scope_id in similar.ranked(db, request.query, condition, *values):
        if scope_id is not None and scope_id not in places:
            elsewhere += 1
            continue
        here.append(lesson_id)
        if len(here) == _CANDIDATES:
            break
    return always, LESSONS.those_left(db, here), elsewhere


def _wanted(db: Db, request: Recall) -> tuple[str, list[object]]:
    """A proposal is recalled only within its own goal."""
    GOALS.require(db, request.goal_id)
    condition = "(? OR lifecycle = 'current' OR (lifecycle = 'proposed' AND goal_id = ?))"
    condition += " AND kind = coalesce(?, kind) AND track = coalesce(?, track)"
    return condition, [request.history, request.goal_id, request.kind, request.track]


def _passes_filters(lesson: Lesson, request: Recall) -> bool:
    return request.kind in (None, lesson.kind) and request.track in (None, lesson.track)


def _may_fit(lesson: Lesson, request: Recall) -> bool:
    return axes.fit(lesson, request.conditions) is not Fit.INCOMPATIBLE


def _recalled(store: LearningStore, lesson: Lesson, request: Recall) -> Recalled:
    checked = views.checked_evidence(store, lesson.lesson_id)
    since = lesson.last_validated_at or 0
    changed = any(e.integrity is Integrity.SOURCE_CHANGED and at >= since for at, e in checked)
    fit = axes.fit(lesson, request.conditions, source_changed=changed)
    is_in_dispute = lesson.belief in (Belief.CONTESTED, Belief.NOT_APPLICABLE)
    opponents = store.read(links.opponents, lesson) if is_in_dispute else []
    is_refuted = lesson.belief is Belief.REFUTED
    wanted = Relation.CONTRADICTS if is_refuted else Relation.SUPPORTS
    cited = [
        each if at == lesson.created_at else structs.replace(each, ref=None, locator="")
        for at, each in checked  # a later `ref` or `locator` is free text that nobody accepted
        if each.relation is wanted
    ]
    citation = min(cited, key=lambda each: each.integrity is not Integrity.INTACT, default=None)
    return Recalled(
        **{name: getattr(lesson, name) for name in quoting.AS_STORED},
        group=_group(lesson, fit, is_opposed=bool(opponents)),
        fit=fit,
        conditions=lesson.match | lesson.revalidate_on,
        caveats=views.caveats(lesson, [each for _, each in checked]),
        refuted_because=store.read(_refutation, lesson.lesson_id) if is_refuted else "",
        disputed_with=[each.lesson_id for each in opponents],
        citation=citation and quoting.pointer(citation),
    )


def _group(lesson: Lesson, fit: Fit, *, is_opposed: bool) -> Group:
    if lesson.belief is Belief.REFUTED:
        return Group.RULED_OUT
    if is_opposed or lesson.belief is Belief.CONTESTED:
        return Group.DISPUTED
    if fit is Fit.NEEDS_REVALIDATION or lesson.belief is Belief.INCONCLUSIVE:
        return Group.NEEDS_RECHECKING
    is_rule = lesson.kind in (LessonKind.CONSTRAINT, LessonKind.DECISION)
    return Group.CONSTRAINTS if is_rule and lesson.lifecycle is Lifecycle.CURRENT else Group.ADVICE


def _refutation(db: Db, lesson_id: str) -> str:
    clause = "WHERE lesson_id = ? AND json_extract(body, '$.after.belief') = 'refuted'"
    found = EVENTS.select(db, f"{clause} ORDER BY number DESC LIMIT 1", lesson_id)
    return found[0].reason if found else ""
