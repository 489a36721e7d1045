"""How the lessons are doing. All of it is advice: nothing retires itself."""

from collections import Counter
from collections.abc import Iterator

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning import axes, views
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.contract.replies import (
    Advice,
    Advised,
    Conflict,
    Passes,
    PassRate,
    Statistics,
    Stats,
    Week,
)
from persona_tasks.features.learning.contract.terms import Lifecycle, Load, RingState, SignalState
from persona_tasks.features.learning.lessons import uses, wording
from persona_tasks.features.learning.tables import DISTILLATIONS, LESSONS

_PASSES = "count(*), count(*) FILTER (WHERE check_state = 'passed')"
_IS_CHECKED = """
check_state IN ('passed', 'failed') AND status IN ('completed', 'pruned') AND origin != 'learning'
"""
_DAY_MS = 86_400_000
_WEEK_MS = 7 * _DAY_MS
_WEEKS = 12
_ENOUGH = 3
_UNUSED_DAYS, _FRESH_DAYS = 90, 30


def advice(db: Db, now: int) -> list[Advised]:
    counted, unused = uses.stats(db), Stats()
    return [
        Advised(lesson.lesson_id, lesson.title, each, stats)
        for lesson in LESSONS.select(db, "WHERE lifecycle = 'current' ORDER BY number")
        for stats in [counted.get(lesson.lesson_id, unused)]
        for each in _advice(lesson, stats, now)
    ]


def conflicts(db: Db) -> list[Conflict]:
    """Linked pairs, then those that only a scan suspects. A settled pair is left out."""
    linked = db.execute("SELECT lesson_id, other_lesson_id FROM links WHERE link = 'contradicts'")
    scans: dict[frozenset[str], str | None] = {frozenset(pair): None for pair in linked}
    for run in DISTILLATIONS.select(db, "ORDER BY number DESC"):
        for pair in run.conflicts:
            scans.setdefault(frozenset(pair), run.task_id)
    found = []
    for both, task_id in scans.items():
        standing = filter(axes.stands, LESSONS.those_left(db, both))
        sides = sorted(standing, key=lambda each: each.created_at)
        if len(sides) == 2:
            found.append(Conflict(views.brief(sides[0]), views.brief(sides[1]), task_id))
    return found


def pass_rates(db: Db) -> list[PassRate]:
    """Of each lesson in use that a checked task was briefed with."""
    checked, passed = db.execute(f"SELECT {_PASSES} FROM tasks WHERE {_IS_CHECKED}").fetchone()
    found = db.execute(
        f"SELECT id, json_extract(body, '$.title'), {_PASSES} FROM lessons "
        "CROSS JOIN exposures ON lesson_id = id CROSS JOIN tasks USING (task_id) "
        f"WHERE lifecycle = 'current' AND {_IS_CHECKED} GROUP BY id ORDER BY count(*) DESC"
    )
    return [
        PassRate(lesson_id, title, Passes(good, shown), Passes(passed - good, checked - shown))
        for lesson_id, title, shown, good in found
    ]


def statistics(db: Db, now: int) -> Statistics:
    def counts(table: str, column: str) -> list[tuple[str, int]]:
        return db.execute(f"SELECT {column}, count(*) FROM {table} GROUP BY {column}").fetchall()

    shown, adopted = db.execute(
        "SELECT count(shown_at) FILTER (WHERE NOT shadow), count(adopted_at) FROM uses"
    ).fetchone()
    weeks = _weeks(db, now)
    mistakes = sum(week.corrections + week.failures for week in weeks)
    repeats = sum(week.repeats for week in weeks)
    return Statistics(
        lessons={Lifecycle(state): count for state, count in counts("lessons", "lifecycle")},
        signals={SignalState(state): count for state, count in counts("signals", "state")},
        rings={RingState(state): count for state, count in counts("rings", "state")},
        shown=shown,
        adopted=adopted,
        repeat_mistake_rate=round(repeats / mistakes, 2) if mistakes else None,
        always_tokens=wording.tokens_sent(db, wording.always_loaded(db)),
        weeks=weeks,
    )


def _advice(lesson: Lesson, stats: Stats, now: int) -> Iterator[Advice]:
    def days_since(*times: int | None) -> float:
        return (now - max(filter(None, (lesson.accepted_at, lesson.created_at, *times)))) / _DAY_MS

    if stats.failed >= _ENOUGH and not stats.succeeded:
        yield "always_failed"
    if lesson.load is Load.ALWAYS:  # a rule that is needed once a year is still needed
        if days_since(lesson.last_validated_at) > _FRESH_DAYS:
            yield "check_freshness"
    elif stats.shown >= _ENOUGH and not stats.adopted:
        yield "never_adopted"
    elif days_since(stats.last_adopted_at) > _UNUSED_DAYS:
        yield "long_unused"


def _weeks(db: Db, now: int) -> list[Week]:
    """The last one ends now."""
    start = now + 1 - _WEEKS * _WEEK_MS

    def by_week(table: str, column: str, condition: str) -> Counter[int]:
        query = f"SELECT ({column} - ?1) / ?2 FROM {table} WHERE {column} >= ?1 AND {condition}"
        return Counter(week for (week,) in db.execute(query, (start, _WEEK_MS)))

    def signals(condition: str) -> Counter[int]:
        return by_week("signals", "created_at", f"state != 'void' AND {condition}")

    in_play = "json_extract(body, '$.lessonsInPlay') != '{}'"
    columns = (
        signals("kind = 'correction'"),
        signals("kind = 'failure'"),
        signals(f"kind IN ('correction', 'failure') AND {in_play}"),
        by_week("uses", "shown_at", "NOT shadow"),
        by_week("uses", "adopted_at", "TRUE"),
    )
    return [Week(start + n * _WEEK_MS, *(each[n] for each in columns)) for n in range(_WEEKS)]
