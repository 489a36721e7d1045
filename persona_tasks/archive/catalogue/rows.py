"""The catalogue's task table."""

import msgspec
from msgspec import Struct

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.contract.errors import Code, TaskError, foreign_cursor
from persona_tasks.contract.terms import CaptureState, Origin, Provenance, Status, StopReason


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


class Sums(Struct, frozen=True):
    tasks: int
    used_bytes: int
    stored_bytes: int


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


def newest(
    db: Db, limit: int, after_task_id: str | None, status: Status | None, worker: str | None = None
) -> list[TaskRow]:
    conditions, values = ["TRUE"], []
    if after_task_id is not None:
        if find(db, after_task_id) is None:
            raise foreign_cursor()
        conditions.append("number < (SELECT number FROM tasks WHERE task_id = ?)")
        values.append(after_task_id)
    for column, wanted in (("status", status), ("worker", worker)):
        if wanted is not None:
            conditions.append(f"{column} = ?")
            values.append(wanted)
    clause = f"WHERE {' AND '.join(conditions)} ORDER BY number DESC LIMIT ?"
    return select(db, clause, *values, limit)


def count(db: Db, status: Status | None, worker: str | None) -> int:
    if worker is None:
        return sums(db, status).tasks
    query = "SELECT count(*) FROM tasks WHERE worker = ? AND status = coalesce(?, status)"
    return int(db.execute(query, (worker, status)).fetchone()[0])


def troubled(db: Db, since: int, limit: int) -> list[TaskRow]:
    """Tasks whose capture waits for the owner, then those that went wrong lately."""
    halted = [row for row in unsettled(db) if row.capture is CaptureState.HALTED]
    wrong = select(
        db,
        "WHERE status IN ('failed', 'unknown') AND updated_at >= ? AND capture NOT IN "
        "('open', 'halted') ORDER BY number DESC LIMIT ?",
        since,
        limit,
    )
    return [*reversed(halted), *wrong][:limit]


def pack_sizes(db: Db) -> dict[str, int]:
    return dict(map(tuple, db.execute("SELECT task_id, pack_bytes FROM tasks")))


def document_counts(db: Db) -> dict[str, int]:
    return dict(map(tuple, db.execute("SELECT task_id, document_count FROM tasks")))


def sums(db: Db, status: Status | None = None) -> Sums:
    found = db.execute(
        "SELECT sum(tasks), sum(used_bytes), sum(stored_bytes) FROM totals "
        "WHERE status = coalesce(?, status)",
        (status,),
    ).fetchone()
    return Sums(*(value or 0 for value in found))


def sums_are_true(db: Db) -> bool:
    counted = (
        "SELECT status, count(*), sum(used_bytes), sum(pack_bytes + run_bytes) FROM tasks "
        "GROUP BY status"
    )
    kept = "SELECT * FROM totals WHERE tasks OR used_bytes OR stored_bytes"
    differences = (f"{counted} EXCEPT {kept}", f"{kept} EXCEPT {counted}")
    return not any(db.execute(query).fetchone() for query in differences)


def largest(db: Db) -> tuple[int, int]:
    """The sizes of the largest task and the largest document."""
    task, document = db.execute("SELECT max(used_bytes), max(largest_bytes) FROM tasks").fetchone()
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
    """Change a task. A revoked one is final, whatever was still in progress for it."""
    assignments = ", ".join(f"{column} = ?" for column in changes)
    changed = db.execute(
        f"UPDATE tasks SET {assignments} WHERE task_id = ? AND status != 'revoked'",
        (*changes.values(), task_id),
    )
    return changed.rowcount > 0
