"""The index of lessons' words, and what it finds: matches, near-duplicates and likely conflicts."""

import re
from typing import Any

from persona_tasks.archive.catalogue import Db
from persona_tasks.contract.learning.records import Lesson
from persona_tasks.learning.tables import LESSONS
from persona_tasks.search.words import in_pairs, inner_words, parse_query

_DUPLICATE, _SAME_SUBJECT = 0.8, 0.35
_NEIGHBOURS = 20
_COMPARED_CHARS = 2000
_NEGATION = re.compile(r"\b(?:not|no|never|avoid|without|cannot)\b|n['’]t\b|[不别勿禁无没]", re.I)


def index(db: Db, lesson: Lesson) -> None:
    fields = (lesson.title, lesson.statement, lesson.steps, lesson.context, lesson.generalize)
    text = "\n".join((*fields, *lesson.tags))
    db.execute(
        "REPLACE INTO lesson_words (rowid, words) SELECT number, ? FROM lessons WHERE id = ?",
        (words_of(text), lesson.lesson_id),
    )


def words_of(text: str) -> str:
    return f"{in_pairs(text)} {inner_words(text)}"


def expression(query: str) -> str:
    """For FTS5: any of the query's words. It is empty if there are none."""
    return " OR ".join(term.expression for term in parse_query(query).terms)


def best(db: Db, query: str, limit: int, condition: str, *values: object) -> list[Lesson]:
    """The lessons that meet `condition`, by BM25."""
    if not (wanted := expression(query)):
        return []
    found = db.execute(
        "SELECT id FROM lesson_words CROSS JOIN lessons ON number = lesson_words.rowid "
        f"WHERE lesson_words MATCH ? AND {condition} ORDER BY bm25(lesson_words) LIMIT ?",
        (wanted, *values, limit),
    )
    return LESSONS.those_left(db, [lesson_id for (lesson_id,) in found])


def neighbours(db: Db, lesson: Lesson, limit: int = _NEIGHBOURS) -> list[Lesson]:
    query = f"{lesson.statement[:_COMPARED_CHARS]} {lesson.title}"
    return best(
        db, query, limit, "lifecycle IN ('proposed', 'current') AND id != ?", lesson.lesson_id
    )


def lookalikes(db: Db, lesson: Lesson) -> tuple[list[Lesson], list[Lesson]]:
    """Near-duplicates, and lessons on the same subject of which only one says "not"."""
    duplicates, conflicts, own = [], [], _bigrams(lesson.statement)
    for other in neighbours(db, lesson):
        theirs = _bigrams(other.statement)
        likeness = len(own & theirs) / (len(own | theirs) or 1)
        if likeness >= _SAME_SUBJECT and _denies(lesson) != _denies(other):
            conflicts.append(other)
        elif likeness >= _DUPLICATE:
            duplicates.append(other)
    return duplicates, conflicts


def _bigrams(text: str) -> set[str]:
    plain = " ".join(text[:_COMPARED_CHARS].casefold().split())
    return {plain[n : n + 2] for n in range(len(plain) - 1)}


def _denies(lesson: Lesson) -> bool:
    return _NEGATION.search(lesson.statement[:_COMPARED_CHARS]) is not None


def best_apart(
    db: Db, query: str, limit: int, wanted: tuple[Any, ...], here: tuple[Any, ...]
) -> tuple[list[Lesson], int]:
    """The best lessons that are `wanted` and `here`, and how many more matches are only wanted.

    Each is a condition followed by its values.
    """
    found = best(db, query, limit, f"{wanted[0]} AND {here[0]}", *wanted[1:], *here[1:])
    others = best(db, query, limit, f"{wanted[0]} AND NOT {here[0]}", *wanted[1:], *here[1:])
    return found, len(others)
