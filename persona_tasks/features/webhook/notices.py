"""The catalogue's outbox of webhook calls."""

from msgspec import Struct

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract import ids

DISTILLED = "distilled"  # in place of a status: the task has yielded proposals


class Notice(Struct, frozen=True):
    notice_id: str
    task_id: str
    status: str
    attempts: int
    due_at: int
    occurred_at: int


def add(db: Db, task_id: str, status: str, occasion: str = "") -> None:
    """The same news has the same id, so that a receiver can tell a repeat."""
    notice_id = f"msg_{ids.digest(task_id, status, occasion)[:32]}"
    now = ids.now()
    values = (notice_id, task_id, status, now, now)
    db.execute("INSERT OR IGNORE INTO notices VALUES (?, ?, ?, 0, ?, ?)", values)


def earliest(db: Db, limit: int) -> list[Notice]:
    found = db.execute("SELECT * FROM notices ORDER BY due_at LIMIT ?", (limit,))
    return [Notice(*row) for row in found]


def postpone(db: Db, notice_id: str, due_at: int) -> None:
    query = "UPDATE notices SET attempts = attempts + 1, due_at = ? WHERE notice_id = ?"
    db.execute(query, (due_at, notice_id))


def remove(db: Db, notice_id: str) -> None:
    db.execute("DELETE FROM notices WHERE notice_id = ?", (notice_id,))
