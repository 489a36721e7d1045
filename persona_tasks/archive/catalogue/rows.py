"""The catalogue's task table."""

import msgspec
from msgspec import Struct

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError, foreign_cursor
from persona_tasks.contract.terms import (
    EMPTIED,
    CaptureState,
    CheckState,
    Origin,
    PatchState,
    Provenance,
    Status,
    StopReason,
)

_SERVES_LEARNING = "origin = 'learning' AND worker != 'replay'"  # the others hold imported lessons
_HAS_ENDED = "status IN ('completed', 'failed', 'cancelled', 'unknown')"
_HAS_BAD_CHECK = "check_state IN ('failed', 'broken')"

# Conditions for `newest_where`. No task meets two of them.
TO_REVIEW = f"patch_state = 'pending' AND +{_HAS_ENDED} AND NOT coalesce({_HAS_BAD_CHECK}, FALSE)"
WITH_FAILED_CHECK = f"""
{_HAS_BAD_CHECK} AND +{_HAS_ENDED} AND origin != 'learning'
AND (patch_state = 'pending' OR (coalesce(patch_state, 'empty') = 'empty' AND updated_at >= ?))
"""
AT_WORK = """
status IN ('queued', 'prepared', 'starting', 'running')
AND task_id NOT IN (SELECT value FROM json_each(?))
"""


class TaskRow(Struct, frozen=True, kw_only=True):
    task_id: str
    request_key: str
    session_id: str
    parent_session_id: str | None
    origin: Origin
    provenance: Provenance
    worker: str
    created_at: int
    updated_at: int
    status: Status = Status.QUEUED
    stop_reason: StopReason | None = None
    error_code: Code | None = None
    cancel_requested_at: int | None = None
    capture: CaptureState = CaptureState.OPEN
    capture_error: Code | None = None
    sealed: bool = False
    pack_bytes: int = 0
    used_bytes: int = 0
    largest_bytes: int = 0
    document_count: int = 0
    event_count: int = 0
    run_bytes: int = 0
    held: bool = False
    shares_history: bool = False
    project: str | None = None
    patch_state: PatchState | None = None
    check_state: CheckState | None = None


class Sums(Struct, frozen=True):
    tasks: int
    used_bytes: int
    stored_bytes: int


class Selection(Struct, frozen=True, kw_only=True):
    """Tasks that meet all of these. A project is given by its key."""

    status: Status | None = None
    worker: str | None = None
    origin: Origin | None = None
    project: str | None = None
    since: int | None = None
    until: int | None = None
    with_imports: bool = True
    with_learning: bool = True  # the tasks that only serve a trial or a distillation
    imports_project: str | None = None  # imported sessions of other projects are left out

    def as_sql(self) -> tuple[str, list[object]]:
        wanted = {
            "status = ?": self.status,
            "worker = ?": self.worker,
            "origin = ?": self.origin,
            "project = ?": self.project,
            "created_at >= ?": self.since,
            "created_at < ?": self.until,
            "(origin != 'import' OR project = nullif(?, ''))": self.imports_project,
        }
        given = {test: value for test, value in wanted.items() if value is not None}
        # Spelt out, or SQLite would not use the partial indexes.
        part = "origin = 'import'" if self.origin is Origin.IMPORT else "TRUE"
        part = part if self.with_imports else "origin != 'import'"
        part = part if self.with_learning else f"{part} AND NOT ({_SERVES_LEARNING})"
        return " AND ".join([part, *given]), list(given.values())


def select(db: Db, clause: str, *values: object) -> list[TaskRow]:
    found = [dict(row) for row in db.execute(f"SELECT * FROM tasks {clause}", values)]
    return msgspec.convert(found, list[TaskRow], strict=False)


def find(db: Db, task_id: str) -> TaskRow | None:
    return next(iter(select(db, "WHERE task_id = ?", task_id)), None)


def get(db: Db, task_id: str) -> TaskRow:
    row = find(db, task_id)
    if row is None:
        raise TaskError(Code.NOT_FOUND, f"There is no task {task_id}. List the tasks to see ids.")
    return row


def with_request_key(db: Db, request_key: str) -> TaskRow | None:
    return next(iter(select(db, "WHERE request_key = ?", request_key)), None)


def with_session(db: Db, session_id: str) -> TaskRow | None:
    return next(iter(select(db, "WHERE session_id = ?", session_id)), None)


def unsettled(db: Db) -> list[TaskRow]:
    """Tasks that may still gain events, oldest first."""
    return select(db, "WHERE capture IN ('open', 'halted') ORDER BY number")


def with_run_folder(db: Db, updated_before: int) -> list[TaskRow]:
    return select(db, "WHERE run_bytes > 0 AND updated_at <= ? AND sealed", updated_before)


def newest(db: Db, limit: int, after_task_id: str | None, among: Selection) -> list[TaskRow]:
    """Imported sessions go by their own start, and all else by its arrival."""
    order = ["created_at", "number"] if among.origin is Origin.IMPORT else ["number"]
    condition, values = among.as_sql()
    if after_task_id is not None:
        if find(db, after_task_id) is None:
            raise foreign_cursor()
        columns = ", ".join(order)
        condition += f" AND ({columns}) < (SELECT {columns} FROM tasks WHERE task_id = ?)"
        values.append(after_task_id)
    clause = f"WHERE {condition} ORDER BY {' DESC, '.join(order)} DESC LIMIT ?"
    return select(db, clause, *values, limit)


def newest_where(db: Db, limit: int, condition: str, *values: object) -> tuple[list[TaskRow], int]:
    """With the count of all that meet it."""
    (total,) = db.execute(f"SELECT count(*) FROM tasks WHERE {condition}", values).fetchone()
    return select(db, f"WHERE {condition} ORDER BY number DESC LIMIT ?", *values, limit), total


def latest_of_each(db: Db, column: str, limit: int) -> list[TaskRow]:
    live = "status NOT IN ('revoked', 'pruned')"
    latest = f"SELECT max(number) FROM tasks WHERE {live} GROUP BY {column}"
    return select(db, f"WHERE number IN ({latest}) ORDER BY number DESC LIMIT ?", limit)


def count(db: Db, among: Selection) -> int:
    if not among.with_imports and _is_only_by_status(among):
        left_out = [] if among.with_learning else serving_learning(db, among.status)
        return sums(db, among.status, is_imported=False).tasks - len(left_out)
    condition, values = among.as_sql()
    return int(db.execute(f"SELECT count(*) FROM tasks WHERE {condition}", values).fetchone()[0])


def _is_only_by_status(among: Selection) -> bool:
    return (among.worker, among.origin, among.project, among.since, among.until) == (None,) * 5


def serving_learning(db: Db, status: Status | None = None) -> set[str]:
    query = f"SELECT task_id FROM tasks WHERE {_SERVES_LEARNING} AND status = coalesce(?, status)"
    return {each for (each,) in db.execute(query, (status,))}


def ids_of(db: Db, among: Selection) -> set[str]:
    condition, values = among.as_sql()
    return {each for (each,) in db.execute(f"SELECT task_id FROM tasks WHERE {condition}", values)}


def without_project(db: Db) -> list[TaskRow]:
    return select(db, "WHERE project IS NULL AND status != 'revoked'")


def troubled(db: Db, since: int, limit: int) -> list[TaskRow]:
    """Tasks whose capture waits for the owner, then those that went wrong lately."""
    halted = [row for row in unsettled(db) if row.capture is CaptureState.HALTED]
    wrong = select(
        db,
        "WHERE status IN ('failed', 'unknown') AND updated_at >= ? AND capture NOT IN "
        "('open', 'halted') AND origin != 'import' ORDER BY number DESC LIMIT ?",
        since,
        limit,
    )
    return [*reversed(halted), *wrong][:limit]


def pack_sizes(db: Db) -> dict[str, int]:
    return dict(map(tuple, db.execute("SELECT task_id, pack_bytes FROM tasks")))


def document_counts(db: Db) -> dict[str, int]:
    query = "SELECT task_id, document_count FROM tasks WHERE status != 'pruned'"
    return dict(map(tuple, db.execute(query)))


def sums(db: Db, status: Status | None = None, *, is_imported: bool | None = None) -> Sums:
    found = db.execute(
        "SELECT sum(tasks), sum(used_bytes), sum(stored_bytes) FROM totals "
        "WHERE status = coalesce(?, status) AND is_imported = coalesce(?, is_imported)",
        (status, is_imported),
    ).fetchone()
    return Sums(*(value or 0 for value in found))


def held(db: Db, *, is_imported: bool = False) -> Sums:
    """What counts toward the budgets of delegations, or of imports."""
    every = sums(db, is_imported=is_imported)
    emptied = sum(sums(db, status, is_imported=is_imported).tasks for status in EMPTIED)
    return Sums(every.tasks - emptied, every.used_bytes, every.stored_bytes)


def sums_are_true(db: Db) -> bool:
    counted = (
        "SELECT status, origin = 'import', count(*), sum(used_bytes), sum(pack_bytes + run_bytes) "
        "FROM tasks GROUP BY 1, 2"
    )
    kept = "SELECT * FROM totals WHERE tasks OR used_bytes OR stored_bytes"
    differences = (f"{counted} EXCEPT {kept}", f"{kept} EXCEPT {counted}")
    return not any(db.execute(query).fetchone() for query in differences)


def largest(db: Db) -> tuple[int, int]:
    """The sizes of the largest task and the largest document, among delegations."""
    query = "SELECT max(used_bytes), max(largest_bytes) FROM tasks WHERE origin != 'import'"
    task, document = db.execute(query).fetchone()
    return task or 0, document or 0


def insert(db: Db, row: TaskRow) -> None:
    if with_request_key(db, row.request_key):  # after a restore, a request can have two tasks
        row = msgspec.structs.replace(row, request_key=row.task_id)
    columns = TaskRow.__struct_fields__
    db.execute(
        f"INSERT INTO tasks ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
        msgspec.structs.astuple(row),
    )


def update(db: Db, /, task_id: str, **changes: object) -> bool:
    """Change a task. One that is revoked or pruned is final, whatever was in progress for it."""
    assignments = ", ".join(f"{column} = ?" for column in changes)
    changed = db.execute(
        f"UPDATE tasks SET {assignments} WHERE task_id = ? AND status NOT IN ('revoked', 'pruned')",
        (*changes.values(), task_id),
    )
    return changed.rowcount > 0


def overwrite(db: Db, /, task_id: str, **changes: object) -> bool:
    """For a forget and for pruning, which alone may change a pruned task."""
    assignments = ", ".join(f"{column} = ?" for column in changes)
    query = f"UPDATE tasks SET {assignments} WHERE task_id = ? AND status != 'revoked'"
    return db.execute(query, (*changes.values(), task_id)).rowcount > 0
