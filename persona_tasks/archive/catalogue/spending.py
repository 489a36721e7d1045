"""The catalogue's table of what tasks used and cost. It follows their endings."""

from msgspec import Struct

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.rows import Selection
from persona_tasks.archive.pack.layout import Notes, Share
from persona_tasks.contract.records import Usage


class Spent(Struct, frozen=True):
    task_id: str
    worker: str
    ended_at: int
    model: str | None
    project: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_input_tokens: int
    cache_write_tokens: int
    cost_usd: float | None


def note(db: Db, notes: Notes) -> None:
    """For a task that is not forgotten."""
    receipt, ending = notes.receipt, notes.ending
    if not (receipt and ending):
        return
    at = notes.ended_at or receipt.created_at
    by_model = ending.usage_by_model or {ending.model or "": ending.usage or Usage()}
    parts = notes.imported.spent if notes.imported else None
    db.execute("DELETE FROM spending WHERE task_id = ?", (receipt.task_id,))
    for part in parts or (Share(at, model or None, used) for model, used in by_model.items()):
        _insert(db, receipt.task_id, part)


def note_unended(db: Db, task_id: str, at: int, used: Usage) -> None:
    """For a task that was forgotten as it ran."""
    if not db.execute("SELECT 1 FROM spending WHERE task_id = ?", (task_id,)).fetchone():
        _insert(db, task_id, Share(at, None, used))


def _insert(db: Db, task_id: str, part: Share) -> None:
    used = part.usage
    counts = (used.input_tokens, used.output_tokens)
    of_cache = (used.cached_input_tokens, used.cache_write_tokens)
    values = (task_id, part.at, part.model, *counts, *of_cache, used.cost_usd)
    db.execute("INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)


def since(db: Db, at: int, among: Selection) -> list[Spent]:
    """Oldest first. A replay spends nothing."""
    condition, values = among.as_sql()
    found = db.execute(
        f"SELECT {', '.join(Spent.__struct_fields__)} FROM spending JOIN tasks USING (task_id) "
        f"WHERE ended_at >= ? AND origin != 'replay' AND {condition} ORDER BY ended_at",
        (at, *values),
    )
    return [Spent(*row) for row in found]


def every(db: Db) -> list[tuple[object, ...]]:
    return list(map(tuple, db.execute("SELECT * FROM spending")))


def carry_over(db: Db, earlier: list[tuple[object, ...]]) -> None:
    """In a salvage: the figures of tasks that have no pack any more."""
    noted = {task_id for (task_id,) in db.execute("SELECT task_id FROM spending")}
    missing = [row for row in earlier if row[0] not in noted]
    db.executemany("INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?)", missing)


def unnoted(db: Db, at: int) -> list[str]:
    """Tasks that ended since then, under a release without this table."""
    found = db.execute(
        "SELECT task_id FROM tasks WHERE sealed AND status NOT IN ('revoked', 'pruned') "
        "AND updated_at >= ? "
        "AND task_id NOT IN (SELECT task_id FROM spending)",
        (at,),
    )
    return [task_id for (task_id,) in found]
