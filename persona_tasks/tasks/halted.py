"""Finds the tasks whose output waits outside the archive, and so outside every backup."""

import contextlib
import sqlite3

from persona_tasks.archive.catalogue.database import Db, needs_salvage
from persona_tasks.contract.errors import Code
from persona_tasks.contract.replies import Finding
from persona_tasks.home import Home

_CAUSES = {
    Code.HOST_UNAVAILABLE: "its machine is away. Bring the machine back, or cancel the task.",
    Code.STORAGE: "the disk refused a write. Free some space, then run: {collect}",
    Code.SOURCE_CHANGED: "its pack or its spool is damaged. Run: persona-tasks verify",
}
_FULL_BUDGET = "a budget is full. Raise it with `persona-tasks limits`, then run: {collect}"


def halted_captures(db: Db) -> list[Finding]:
    found = db.execute(
        "SELECT task_id, capture_error FROM tasks WHERE capture = 'halted' ORDER BY number"
    )
    return [Finding(_problem(task_id, code), task_id) for task_id, code in found]


def halted_captures_in(home: Home) -> list[Finding]:
    """For a process that is not the home's writer. It works with or without a daemon."""
    if not home.catalogue.exists():
        return []
    try:
        with contextlib.closing(sqlite3.connect(home.catalogue)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            return halted_captures(db) if version else []  # a first start has yet to fill it
    except sqlite3.DatabaseError as error:
        raise needs_salvage(home.catalogue, str(error)) from error


def _problem(task_id: str, code: Code) -> str:
    cause = _CAUSES.get(code, _FULL_BUDGET).format(collect=f"persona-tasks collect {task_id}")
    return f"The capture of {task_id} is halted: {cause}"
