"""Failures: a stable code, and a message that says what to do and holds no task text."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Literal

from msgspec import Struct


class Code(StrEnum):
    INVALID = "TASK_INVALID"
    ACTION_INVALID = "TASK_ACTION_INVALID"
    NOT_FOUND = "TASK_NOT_FOUND"
    DOCUMENT_NOT_FOUND = "TASK_DOCUMENT_NOT_FOUND"
    PAGE = "TASK_PAGE"
    CURSOR = "TASK_CURSOR"
    REQUEST_CONFLICT = "TASK_REQUEST_CONFLICT"
    SOURCE_CHANGED = "TASK_SOURCE_CHANGED"
    SOURCE_REVOKED = "TASK_SOURCE_REVOKED"
    MATERIAL_BINARY = "TASK_MATERIAL_BINARY"
    RECEIPT_CAPACITY = "TASK_RECEIPT_CAPACITY"
    ARCHIVE_CAPACITY = "TASK_ARCHIVE_CAPACITY"
    CAPACITY = "TASK_CAPACITY"
    SPOOL_CAPACITY = "TASK_SPOOL_CAPACITY"
    DOCUMENT_CAPACITY = "TASK_DOCUMENT_CAPACITY"
    QUEUE_CAPACITY = "TASK_QUEUE_CAPACITY"
    LIMITS = "TASK_LIMITS"
    LIMITS_BELOW_USAGE = "TASK_LIMITS_BELOW_USAGE"
    WORKSPACE = "TASK_WORKSPACE"
    ARTIFACT_PATH = "TASK_ARTIFACT_PATH"
    ARTIFACT_CHANGED = "TASK_ARTIFACT_CHANGED"
    HOST_UNAVAILABLE = "TASK_HOST_UNAVAILABLE"
    NOT_STARTED = "TASK_NOT_STARTED"
    RESUME_UNAVAILABLE = "TASK_RESUME_UNAVAILABLE"
    WRITER_LOCKED = "TASK_WRITER_LOCKED"
    FORBIDDEN = "TASK_FORBIDDEN"
    STORAGE = "TASK_STORAGE"
    INTERNAL = "TASK_INTERNAL"
    LEARN_INVALID_ARGUMENT = "LEARN_INVALID_ARGUMENT"
    LEARN_NOT_FOUND = "LEARN_NOT_FOUND"
    LEARN_SCOPE_MISMATCH = "LEARN_SCOPE_MISMATCH"
    LEARN_INVALID_TRANSITION = "LEARN_INVALID_TRANSITION"
    LEARN_EVIDENCE_REQUIRED = "LEARN_EVIDENCE_REQUIRED"
    LEARN_RELATION_CYCLE = "LEARN_RELATION_CYCLE"
    LEARN_VERSION_CONFLICT = "LEARN_VERSION_CONFLICT"
    LEARN_OWNER_REQUIRED = "LEARN_OWNER_REQUIRED"
    LEARN_FORGOTTEN = "LEARN_FORGOTTEN"
    LEARN_STORAGE_ERROR = "LEARN_STORAGE_ERROR"


# What learning's actions call the failures that they share with the rest.
LEARNING_CODES = {
    Code.INVALID: Code.LEARN_INVALID_ARGUMENT,
    Code.ACTION_INVALID: Code.LEARN_INVALID_ARGUMENT,
    Code.NOT_FOUND: Code.LEARN_NOT_FOUND,
    Code.DOCUMENT_NOT_FOUND: Code.LEARN_NOT_FOUND,
    Code.ARTIFACT_PATH: Code.LEARN_NOT_FOUND,
    Code.SOURCE_REVOKED: Code.LEARN_FORGOTTEN,
    Code.STORAGE: Code.LEARN_STORAGE_ERROR,
}


class Failure(Struct, frozen=True):
    """The body of every failed call."""

    status: Literal["error"]
    code: Code
    message: str


class TaskError(Exception):
    """A refused or failed call. `code` is a string such as "TASK_NOT_FOUND"."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def failure(self) -> Failure:
        return Failure("error", self.code, self.message)


@contextmanager
def in_learning_codes() -> Iterator[None]:
    try:
        yield
    except TaskError as error:
        if error.code not in LEARNING_CODES:
            raise
        raise TaskError(LEARNING_CODES[error.code], error.message) from error


def storage_error(cause: Exception) -> TaskError:
    """Report a failed file or database call, leaving out the path, which may be task text."""
    if getattr(cause, "sqlite_errorname", None) == "SQLITE_ERROR":  # the disk has its own codes
        return TaskError(
            Code.INTERNAL,
            f"SQLite refused a statement ({cause}). Run `persona-tasks verify`, and check that "
            "your SQLite is 3.34 or newer.",
        )
    reason = cause.strerror if isinstance(cause, OSError) else str(cause)
    return TaskError(
        Code.STORAGE,
        f"The archive's disk refused an operation ({reason}). "
        "Free some space or repair the disk, then try again.",
    )


def newer_format(what: str, found: int, known: int) -> TaskError:
    return TaskError(
        Code.STORAGE,
        f"{what} has format {found}, and this release reads {known}. Upgrade persona-tasks.",
    )


def foreign_cursor() -> TaskError:
    return TaskError(Code.CURSOR, "That cursor is not from this list. Leave it out to start again.")


def daemon_stopped() -> TaskError:
    return TaskError(
        Code.HOST_UNAVAILABLE,
        "The owner stopped the daemon. Queued tasks are kept, and the next call starts it again.",
    )
