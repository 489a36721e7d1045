"""Learning's records in the catalogue. A row is one record as JSON, under its id."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec

from persona_tasks.archive import provenance
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Shape
from persona_tasks.features.learning.contract import records
from persona_tasks.features.learning.contract.requests import Listing

R = TypeVar("R", bound=Shape)


def id_of(record: Shape) -> str:
    return str(getattr(record, record.__struct_fields__[0]))


def refuse_forgotten(db: Db, node: str) -> None:
    if db.execute("SELECT 1 FROM tombstones WHERE node = ?", (node,)).fetchone():
        raise TaskError(Code.LEARN_FORGOTTEN, f"{node} was forgotten for good. Go on without it.")


class Table(Generic[R]):
    def __init__(self, name: str, shape: type[R]) -> None:
        self.name = name
        self._noun = shape.__name__.lower()
        self.decode = msgspec.json.Decoder(shape).decode

    def select(self, db: Db, clause: str = "", *values: object) -> list[R]:
        found = db.execute(f"SELECT body FROM {self.name} {clause}", values)
        return [self.decode(body) for (body,) in found]

    def count(self, db: Db, clause: str = "", *values: object) -> int:
        return int(db.execute(f"SELECT count(*) FROM {self.name} {clause}", values).fetchone()[0])

    def find(self, db: Db, record_id: str) -> R | None:
        return next(iter(self.select(db, "WHERE id = ?", record_id)), None)

    def get(self, db: Db, record_id: str) -> R:
        if record := self.find(db, record_id):
            return record
        refuse_forgotten(db, record_id)
        raise TaskError(
            Code.LEARN_NOT_FOUND, f"There is no {self._noun} {record_id!r}. Check the id."
        )

    def require(self, db: Db, record_id: str | None) -> None:
        """Refuse an optional id that names nothing."""
        if record_id:
            self.get(db, record_id)

    def those_left(self, db: Db, record_ids: Iterable[str]) -> list[R]:
        return [record for each in record_ids if (record := self.find(db, each))]

    def page(
        self, db: Db, /, listing: Listing, condition: str = "TRUE", *values: object, **equal: object
    ) -> tuple[list[R], str | None]:
        """Newest first. A column in `equal` whose value is None selects everything."""
        wanted = {column: value for column, value in equal.items() if value is not None}
        conditions = " AND ".join([condition, *(f"{column} = ?" for column in wanted)])
        found = db.execute(
            f"SELECT number, body FROM {self.name} WHERE {conditions} AND number < ? "
            "ORDER BY number DESC LIMIT ?",
            (*values, *wanted.values(), int(listing.cursor or 10**15), listing.limit + 1),
        ).fetchall()
        shown = found[: listing.limit]
        cursor = str(shown[-1]["number"]) if len(found) > len(shown) else None
        return [self.decode(row["body"]) for row in shown], cursor

    def put(self, db: Db, record: R, sources: Iterable[str] = ()) -> R:
        """Add or replace it. Forgetting any of `sources` will erase it."""
        provenance.link(db, sources, id_of(record))
        db.execute(
            f"INSERT INTO {self.name} (id, body) VALUES (?, ?) "
            "ON CONFLICT (id) DO UPDATE SET body = excluded.body",
            (id_of(record), msgspec.json.encode(record).decode()),
        )
        return record

    def delete(self, db: Db, record_id: str) -> None:
        db.execute(f"DELETE FROM {self.name} WHERE id = ?", (record_id,))


GOALS = Table("goals", records.Goal)
REFLECTIONS = Table("reflections", records.Reflection)
RINGS = Table("rings", records.Ring)
SIGNALS = Table("signals", records.Signal)
LESSONS = Table("lessons", records.Lesson)
EVIDENCE = Table("evidence", records.Cited)
EVENTS = Table("events", records.LessonEvent)
CHANGES = Table("changes", records.Change)
DISTILLATIONS = Table("distillations", records.Distillation)
FORGET_REQUESTS = Table("forget_requests", records.ForgetRequest)


def cited_by(db: Db, lesson_id: str) -> list[records.Cited]:
    return EVIDENCE.select(db, "WHERE lesson_id = ?", lesson_id)


WAITING_CHANGES = "json_extract(body, '$.isRejected') IS NOT 1"  # a condition
