"""The catalogue's record of which machine has claimed which task."""

from collections.abc import Iterable

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Claimed


def find(db: Db, task_id: str) -> Claimed | None:
    row = db.execute("SELECT * FROM claims WHERE task_id = ?", (task_id,)).fetchone()
    return Claimed(*row[:4]) if row else None


def every(db: Db) -> list[Claimed]:
    return [Claimed(*row[:4]) for row in db.execute("SELECT * FROM claims")]


def add(db: Db, found: Iterable[Claimed]) -> None:
    """A machine must also erase a task that the catalogue lacks, since no forget could name it."""
    db.executemany(
        "INSERT OR IGNORE INTO claims VALUES (?1, ?2, ?3, ?4, "
        "NOT EXISTS (SELECT 1 FROM tasks WHERE task_id = ?1 AND status != 'revoked'))",
        [(each.task_id, each.claim_id, each.machine_id, each.machine_name) for each in found],
    )


def to_erase(db: Db, machine_id: str, limit: int) -> list[str]:
    query = "SELECT task_id FROM claims WHERE machine_id = ? AND is_forgotten LIMIT ?"
    return [task_id for (task_id,) in db.execute(query, (machine_id, limit))]


def note_erased(db: Db, machine_id: str, task_ids: Iterable[str]) -> None:
    query = "DELETE FROM claims WHERE task_id = ? AND machine_id = ? AND is_forgotten"
    db.executemany(query, [(task_id, machine_id) for task_id in task_ids])
