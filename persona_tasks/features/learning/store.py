"""One actor's access to learning: who acts, what their words came from, and how a write commits."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Concatenate, ParamSpec, TypeVar

import msgspec

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import Archive, source_forgotten
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Shape
from persona_tasks.features.learning import projects
from persona_tasks.features.learning.contract.terms import Author
from persona_tasks.features.learning.settings import Learning
from persona_tasks.features.learning.tables import id_of, refuse_forgotten
from persona_tasks.system.projects import project_of

P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound=Shape)


@dataclass(frozen=True)
class Actor:
    author: Author
    sources: frozenset[str] = frozenset()  # forgetting one erases what this actor wrote
    conversation: str | None = None  # a node, as are `sources` and `message`
    message: str | None = None  # the latest that a person wrote there
    folder: str | None = None  # where it works
    project: str | None = None  # that folder's
    reads_files: bool = False  # whether the daemon may check a file that it cites
    call_key: str | None = None  # the same for a repeat of the host's call

    @property
    def is_owner(self) -> bool:
        return self.author is Author.OWNER

    def places(self, db: Db) -> list[str]:
        """The scope ids whose lessons apply to it."""
        conversations = [self.conversation] if self.conversation else []
        return [*projects.scopes_at(db, self.folder or self.project), *conversations]


@dataclass(frozen=True)
class Tx:
    """One transaction. Nothing may open a pack during it, since that can need the catalogue."""

    db: Db
    actor: Actor
    settings: Learning
    now: int

    def by(self, **changes: Any) -> "Tx":
        """The same transaction, with an actor that differs in these fields."""
        return replace(self, actor=replace(self.actor, **changes))

    def drawing_on(self, nodes: Iterable[str]) -> "Tx":
        """The same transaction, whose words may come from these as well."""
        return self.by(sources=self.actor.sources.union(nodes))

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        self.db.execute("SAVEPOINT part")
        try:
            yield
        except TaskError:
            self.db.execute("ROLLBACK TO part")
            self.db.execute("RELEASE part")
            raise
        self.db.execute("RELEASE part")


@dataclass(frozen=True)
class LearningStore:
    """Its methods block."""

    archive: Archive
    settings: Learning
    actor: Actor

    def read(self, query: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        self.follow_ledger()
        return self.archive.catalogue.read(query, *args, **kwargs)

    def write(
        self, change: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with self.writing():
            return self.archive.catalogue.write(lambda db: change(self.tx(db), *args, **kwargs))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around a transaction: explains to the caller why the catalogue refused it."""
        self.follow_ledger()
        try:
            yield
        except sqlite3.IntegrityError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_CONSTRAINT_TRIGGER:
                raise
            raise source_forgotten() from None
        except UnicodeEncodeError:
            raise TaskError(
                Code.INVALID, "A cited file or the project has a path that is not UTF-8. Rename it."
            ) from None

    def once(self, request: object, shape: type[S], change: Callable[[Tx], S]) -> S:
        """Write, unless the host's call is a repeat. The reply must hold ids and states only."""
        if self.actor.call_key is None:
            return self.write(change)
        key = ids.digest(self.actor.call_key, request)

        def first_time(tx: Tx) -> S:
            query = "SELECT record_id, reply FROM learning_calls WHERE request_key = ?"
            if earlier := tx.db.execute(query, (key,)).fetchone():
                refuse_forgotten(tx.db, earlier["record_id"])
                return msgspec.json.decode(earlier["reply"], type=shape)
            reply = change(tx)
            values = (key, id_of(reply), msgspec.json.encode(reply).decode())
            tx.db.execute("INSERT INTO learning_calls VALUES (?, ?, ?)", values)
            return reply

        return self.write(first_time)

    def in_project(self, folder: str | None) -> "LearningStore":
        """The same actor, at work in this folder."""
        project = folder and project_of(folder)
        return replace(self, actor=replace(self.actor, folder=folder, project=project))

    def tx(self, db: Db) -> Tx:
        return Tx(db, self.actor, self.settings, ids.now())

    def follow_ledger(self) -> None:
        """On a full disk, a forget can be in the ledger while its rows are still here."""
        if self.archive.tombstones.catalogue_is_behind:
            self.archive.tombstones.catch_up()
