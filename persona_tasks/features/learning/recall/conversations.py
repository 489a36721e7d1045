"""What recall has put into each conversation, so that nothing is sent twice and nothing is lost."""

from collections.abc import Iterable

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.features.learning.contract.replies import Recalled
from persona_tasks.features.learning.store import Tx
from persona_tasks.features.learning.tables import refuse_forgotten

MATCHED = "matched"  # an item that says that a message has been used as a query


def item_of(lesson: Recalled) -> str:
    return f"{lesson.lesson_id}:{lesson.version}:{lesson.fit}"


def note(tx: Tx, conversation: str, items: Iterable[str]) -> None:
    refuse_forgotten(tx.db, conversation)
    pairs = [(conversation, item) for item in items]
    tx.db.executemany("REPLACE INTO recalled (conversation, item) VALUES (?, ?)", pairs)


def note_compaction(tx: Tx, conversation: str) -> None:
    tx.db.execute("UPDATE recalled SET in_context = 0 WHERE conversation = ?", (conversation,))


def in_context(db: Db, conversation: str | None) -> set[str]:
    query = "SELECT item FROM recalled WHERE conversation = ? AND in_context"
    return {item for (item,) in db.execute(query, (conversation,))}


def record_ids(db: Db, conversation: str | None) -> list[str]:
    """Those from before a compaction too, since its summary may hold their words."""
    query = "SELECT item FROM recalled WHERE conversation = ? AND item GLOB 'record-*'"
    return [item for (item,) in db.execute(query, (conversation,))]
