"""The index of lessons' words, and what it finds: matches, near-duplicates and likely conflicts."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, islice

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning.contract.records import Lesson
from persona_tasks.features.learning.tables import LESSONS
from persona_tasks.features.search.words import CJK_RUN, Term, inner_words, is_cjk, terms_in

_DUPLICATE, _SAME_SUBJECT = 0.8, 0.35
_NEIGHBOURS, _LOOKED_UP = 20, 200
_FEWEST_TERMS, _MOST_MATCHES = 32, 1000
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
    return f"{_in_pairs(text)} {inner_words(text)}"


def expression(query: str) -> str:
    """For FTS5: any of the query's words. It is empty if there are none."""
    return " OR ".join(map(_expression_of, terms_in(query)))


def _in_pairs(text: str) -> str:
    """Chinese, Japanese and Korean need no spaces, so each character is indexed with its next."""

    def pairs(run: re.Match[str]) -> str:
        characters = run[0]
        return f" {' '.join(map(str.__add__, characters, characters[1:]))} {characters[-1]} "

    return text if text.isascii() else CJK_RUN.sub(pairs, text)


def _expression_of(term: Term) -> str:
    tokens = _in_pairs(" ".join(term.words)).split()
    if is_cjk(last := term.words[-1]):
        # In the text the run may go on, so that its last character starts a pair.
        return f'"{" ".join(tokens[:-1])}"' if len(last) > 1 else f'"{" ".join(tokens)}"*'
    return f'"{" ".join(tokens)}"'


def rarest(db: Db, table: str, query: str) -> str:
    """As `expression`, with only the terms that are rarest in that index, wherever they stand.

    Common terms say little about a long prompt, and each of their matches has to be ranked.
    """
    terms = list(map(_expression_of, terms_in(query)))
    if len(terms) <= _FEWEST_TERMS:
        return " OR ".join(terms)
    counting = f"SELECT count(*) FROM (SELECT 1 FROM {table}(?) LIMIT {_MOST_MATCHES})"
    counts = {term: db.execute(counting, (term,)).fetchone()[0] for term in terms}
    found = sorted(filter(counts.get, terms), key=counts.__getitem__)
    affordable = bisect_right(list(accumulate(counts[term] for term in found)), _MOST_MATCHES)
    return " OR ".join(found[: max(affordable, _FEWEST_TERMS)])


def ranked(db: Db, query: str, condition: str, *values: object) -> Iterator[tuple[str, str | None]]:
    """The id and scope id of each match that meets `condition`, best first by BM25."""
    if not (wanted := rarest(db, "lesson_words", query)):
        return
    order = "SELECT rowid FROM lesson_words WHERE lesson_words MATCH ? ORDER BY bm25(lesson_words)"
    with closing(db.execute(order, (wanted,))) as matches:
        # A common word matches most lessons, and only the best need to be looked up.
        while numbers := [number for (number,) in matches.fetchmany(_LOOKED_UP)]:
            yield from db.execute(
                "SELECT lessons.id, scope_id FROM json_each(?) AS place "
                f"CROSS JOIN lessons ON number = place.value WHERE {condition} ORDER BY place.key",
                (json.dumps(numbers), *values),
            ).fetchall()


def neighbours(db: Db, lesson: Lesson, limit: int = _NEIGHBOURS) -> list[Lesson]:
    query = f"{lesson.statement[:_COMPARED_CHARS]} {lesson.title}"
    found = ranked(db, query, "lifecycle IN ('proposed', 'current')")
    others = (lesson_id for lesson_id, _ in found if lesson_id != lesson.lesson_id)
    return LESSONS.those_left(db, islice(others, limit))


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
