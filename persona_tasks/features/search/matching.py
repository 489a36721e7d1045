"""Finds a query's terms in text as it was written. The index knows no positions in it."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from persona_tasks.features.search.words import TOKENIZER, Term, is_cjk, plain_width

_MATCHES_PER_TERM = 50
_WORD_START = r"(?-i:(?<![A-Za-z0-9])|(?<=[a-z0-9])(?=[A-Z]))"
# One letter for one, so that offsets stay as they are.
_WITHOUT_ACCENTS = {
    code: unicodedata.normalize("NFD", chr(code))[0]
    for code in (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))
}


class Match(NamedTuple):
    start: int
    end: int
    term: Term


class Matcher:
    def __init__(self, terms: list[Term]) -> None:
        self._stems = _stems(word for term in terms for word in term.words)
        self._patterns = {
            term: re.compile(r"[\W_]*".join(map(self._pattern, term.words)), re.IGNORECASE)
            for term in terms
        }

    def find(self, text: str) -> list[Match]:
        """Patterns find words that begin alike, and their stems then decide."""
        plain = plain_width(text).translate(_WITHOUT_ACCENTS)
        candidates = [
            (term, found)
            for term, pattern in self._patterns.items()
            for found in islice(pattern.finditer(plain), _MATCHES_PER_TERM)
        ]
        stems = _stems(word for _, found in candidates for word in found.groups())
        return [
            Match(*found.span(), term)
            for term, found in candidates
            if list(map(stems.get, found.groups())) == list(map(self._stems.get, term.words))
        ]

    def _pattern(self, word: str) -> str:
        if is_cjk(word):
            return f"({word})"
        stem = self._stems.get(word, word)
        if len(stem) > 2 and stem[-1] in "ie":  # as the stems of "try" and "hoping" do
            stem = stem[:-1]
        whole = re.escape(word.translate(_WITHOUT_ACCENTS))
        return f"{_WORD_START}((?:{whole}|{re.escape(stem)})(?-i:[a-z]*))"


def _stems(words: Iterable[str]) -> dict[str, str]:
    listed = list(set(words))
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE words USING fts5(word, tokenize = '{TOKENIZER}')")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
        db.executemany("INSERT INTO words (rowid, word) VALUES (?, ?)", enumerate(listed))
        # The stemmer works on bytes, and can cut a letter in two.
        found = db.execute("SELECT doc, CAST(term AS BLOB) FROM stems")
        return {listed[number]: stem.decode(errors="ignore") for number, stem in found}
