"""Reads a home's catalogue that is about to be replaced, and may be damaged."""

import contextlib
import sqlite3
from collections.abc import Callable
from typing import TypeVar

import msgspec

from persona_tasks.archive.catalogue.database import (
    VERSION,
)
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home

T = TypeVar("T")


def from_old(home: Home, query: Callable[..., T], *arguments: object) -> T | None:
    """What the old catalogue says, if it still can."""
    if not home.catalogue.exists():
        return None
    try:
        with contextlib.closing(sqlite3.connect(home.catalogue)) as db:
            db.row_factory = sqlite3.Row
            if db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise TaskError(Code.STORAGE, "The catalogue is newer. Upgrade persona-tasks.")
            return query(db, *arguments)
    except (sqlite3.DatabaseError, msgspec.MsgspecError, TypeError, ValueError):
        return None
