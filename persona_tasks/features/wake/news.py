"""The catalogue's table of what each conversation has yet to hear."""

from collections.abc import Iterable

from persona_tasks.archive.catalogue.database import Db

Item = tuple[str, str]  # a task's id, and the occasion


def add(db: Db, task_id: str, occasion: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO news SELECT task_id, ?, NULL FROM tasks "
        "WHERE task_id = ? AND parent_session_id IS NOT NULL",
        (occasion, task_id),
    )


def told_by(db: Db, session_id: str, teller: str | None) -> list[Item]:
    """Oldest first. With None, what is untold."""
    found = db.execute(
        "SELECT task_id, occasion FROM news CROSS JOIN tasks USING (task_id) "
        "WHERE told_by IS ? AND parent_session_id = ? AND status != 'revoked' ORDER BY news.rowid",
        (teller, session_id),
    )
    return list(map(tuple, found))


def is_told(db: Db, item: Item) -> bool:
    query = "SELECT 1 FROM news WHERE task_id = ? AND occasion = ? AND told_by IS NOT NULL"
    return db.execute(query, item).fetchone() is not None


def note_told(db: Db, items: Iterable[Item], teller: str) -> None:
    db.executemany(
        "INSERT INTO news VALUES (?, ?, ?) ON CONFLICT (task_id, occasion) "
        "DO UPDATE SET told_by = excluded.told_by WHERE told_by IS NULL",
        [(*item, teller) for item in items],
    )


def latest_under_way(db: Db, session_id: str) -> int | None:
    """When the newest of a conversation's tasks that have not ended was made."""
    (at,) = db.execute(
        "SELECT max(created_at) FROM tasks INDEXED BY tasks_unsettled "
        "WHERE capture IN ('open', 'halted') AND parent_session_id = ? "
        "AND (capture = 'open' OR status = 'running')",
        (session_id,),
    ).fetchone()
    return None if at is None else int(at)


def concerns(db: Db, session_id: str) -> bool:
    return bool(told_by(db, session_id, None) or latest_under_way(db, session_id))
