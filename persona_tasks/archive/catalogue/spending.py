"""The catalogue's table of what tasks used and cost. It follows their endings."""

from msgspec import Struct

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract import ids
from persona_tasks.contract.records import Usage

_PROJECT_CHARS = 10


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
    project = receipt.workspace and ids.digest(receipt.workspace)[:_PROJECT_CHARS]
    task = (receipt.task_id, notes.ended_at or receipt.created_at)
    db.execute("DELETE FROM spending WHERE task_id = ?", (receipt.task_id,))
    for model, used in (
        ending.usage_by_model or {ending.model or "": ending.usage or Usage()}
    ).items():
        _insert(db, (*task, model or None, project), used)


def note_unended(db: Db, task_id: str, at: int, used: Usage) -> None:
    """For a task that was forgotten as it ran."""
    if not db.execute("SELECT 1 FROM spending WHERE task_id = ?", (task_id,)).fetchone():
        _insert(db, (task_id, at, None, None), used)


def _insert(db: Db, whose: tuple[str, int, str | None, str | None], used: Usage) -> None:
    counts = (used.input_tokens, used.output_tokens)
    values = (*whose, *counts, used.cached_input_tokens, used.cache_write_tokens, used.cost_usd)
    db.execute("INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)


def since(db: Db, at: int) -> list[Spent]:
    """Oldest first. A replay spends nothing."""
    found = db.execute(
        f"SELECT {', '.join(Spent.__struct_fields__)} FROM spending JOIN tasks USING (task_id) "
        "WHERE ended_at >= ? AND origin != 'replay' ORDER BY ended_at",
        (at,),
    )
    return [Spent(*row) for row in found]


def unnoted(db: Db, at: int) -> list[str]:
    """Tasks that ended since then, under a release without this table."""
    found = db.execute(
        "SELECT task_id FROM tasks WHERE sealed AND status != 'revoked' AND updated_at >= ? "
        "AND task_id NOT IN (SELECT task_id FROM spending)",
        (at,),
    )
    return [task_id for (task_id,) in found]
