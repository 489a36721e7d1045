"""A little disk space held back, so that cancel and forget work when the disk is full."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from persona_tasks.contract.limits import KIB, MIB
from persona_tasks.system.jobs import attempt

T = TypeVar("T")

_RESERVE_BYTES = 2 * MIB
_STEP_BYTES = 128 * KIB


class Reserve:
    def __init__(self, path: Path) -> None:
        self._path = path

    def refill(self) -> None:
        with attempt("refilling the disk reserve"):
            missing = _RESERVE_BYTES - self._size()
            if missing > 0 and shutil.disk_usage(self._path.parent).free > 2 * missing:
                self._path.touch(0o600)
                with self._path.open("ab") as file:
                    file.write(os.urandom(missing))  # zeros would take no room if compressed

    def backing(self, write: Callable[[], T], *, to_forget: bool = False) -> T:
        """Run `write`, again and with more room each time the disk is full.

        The last half of the reserve is only for forgetting, which wins the space back.
        """
        while True:
            try:
                return write()
            except (OSError, sqlite3.OperationalError) as error:
                size = self._size()
                if not is_disk_full(error) or size <= (0 if to_forget else _RESERVE_BYTES // 2):
                    raise
                os.truncate(self._path, max(0, size - _STEP_BYTES))

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0


def is_disk_full(error: Exception) -> bool:
    if isinstance(error, sqlite3.Error):
        # SQLite reports a quota, and a WAL index that cannot grow, as I/O errors.
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
