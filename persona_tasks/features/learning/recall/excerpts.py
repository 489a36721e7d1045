"""Finds the excerpts that the persona retained. The index is in memory, so it leaves no trace."""

import contextlib
import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator

from persona_tasks.archive.catalogue import excerpts
from persona_tasks.archive.store import Archive
from persona_tasks.capture.ranges import read_excerpt
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.learning.contract.replies import RecalledExcerpt
from persona_tasks.features.learning.lessons.similar import rarest, words_of
from persona_tasks.features.search.words import TOKENIZER

log = logging.getLogger(__name__)

_FEED_PAGE = 200
_SHOWN_CHARS = 400


class ExcerptIndex:
    """It follows the feed, from its start at the first recall."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._lock = threading.Lock()
        self._cursor: str | None = None
        self._records: list[tuple[str, str]] = []  # record and task, by rowid
        self._db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._db.execute(
            f"CREATE VIRTUAL TABLE words USING fts5(text, content = '', tokenize = '{TOKENIZER}')"
        )

    def best(self, query: str, limit: int) -> list[RecalledExcerpt]:
        found: list[RecalledExcerpt] = []
        if not query:
            return found
        with self._lock:
            self._catch_up()
            if wanted := rarest(self._db, "words", query):
                ranked = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank"
                for (number,) in self._db.execute(ranked, (wanted,)).fetchall():
                    record_id, task_id = self._records[number]
                    with self._unless_unreadable(task_id):
                        found.append(self._read(record_id, task_id, _SHOWN_CHARS))
                    if len(found) == limit:
                        break
        return found

    def those_left(self, record_ids: Iterable[str]) -> list[RecalledExcerpt]:
        found = []
        for record_id in record_ids:
            _, task_id = self._archive.catalogue.read(excerpts.find, record_id)
            if task_id:
                with self._unless_unreadable(task_id):
                    found.append(self._read(record_id, task_id, _SHOWN_CHARS))
        return found

    @contextlib.contextmanager
    def _unless_unreadable(self, task_id: str) -> Iterator[None]:
        """Recall goes on without an excerpt that is forgotten or damaged."""
        try:
            yield
        except TaskError as error:
            if error.code is not Code.SOURCE_REVOKED:
                log.exception("cannot read an excerpt of %s", task_id)

    def _catch_up(self) -> None:
        read = self._archive.catalogue.read
        while (page := read(excerpts.page, self._cursor, _FEED_PAGE))[0]:
            for record_id, task_id in page[0]:
                if task_id:
                    with self._unless_unreadable(task_id):
                        self._add(record_id, task_id)
            self._cursor = page[1]

    def _add(self, record_id: str, task_id: str) -> None:
        values = (len(self._records), words_of(self._read(record_id, task_id, None).text))
        self._db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", values)
        self._records.append((record_id, task_id))

    def _read(self, record_id: str, task_id: str, max_chars: int | None) -> RecalledExcerpt:
        task = self._archive.task(task_id)
        span = task.retained_span(record_id)
        document, text = read_excerpt(task, span, max_chars)
        assert text is not None
        is_cut = len(text) < span.end - span.start
        return RecalledExcerpt(record_id, task_id, document.document_id, span.start, text, is_cut)
