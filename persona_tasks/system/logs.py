"""The daemon's log. It holds ids and places in the code, never task text."""

import logging
import sqlite3
import traceback
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from persona_tasks.contract.errors import TaskError

_MAX_LOG_BYTES = 1024 * 1024


class _Formatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return _describe(ei[1])


class _PrivateFile(RotatingFileHandler):
    def _open(self) -> Any:
        Path(self.baseFilename).touch(0o600)
        return super()._open()


def log_to(path: Path, *, also_stderr: bool) -> None:
    logging.raiseExceptions = False  # a full disk is reported to callers, not to the log
    handlers: list[logging.Handler] = [_PrivateFile(path, maxBytes=_MAX_LOG_BYTES, backupCount=1)]
    if also_stderr:
        handlers.append(logging.StreamHandler())
    for handler in handlers:
        handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=handlers)
    logging.getLogger("persona_tasks").setLevel(logging.INFO)


def cause_of(error: BaseException) -> str:
    """An exception without its message, which may quote a worker or name its file."""
    detail = ""
    if isinstance(error, BaseExceptionGroup):
        return cause_of(error.exceptions[0])
    if isinstance(error, TaskError):
        detail = error.code
    elif isinstance(error, OSError):
        detail = error.strerror or ""
    elif isinstance(error, sqlite3.Error):
        detail = str(error)
    return f"{type(error).__name__} {detail}".strip()


def _describe(error: BaseException) -> str:
    """The tracebacks of an exception and of those that led to it."""
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    frames = "".join(traceback.format_tb(error.__traceback__))
    return "\n".join([frames + cause_of(error), *map(_describe, filter(None, inner))])
