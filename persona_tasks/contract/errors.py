"""Failures: a stable code, and a message that says what to do and holds no task text."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import StrEnum
from typing import Literal

from msgspec import Struct


class Code(StrEnum):
    INVALID = "TASK_INVALID"  # a wrong argument or setting
    ACTION_INVALID = "TASK_ACTION_INVALID"  # there is no such action
    NOT_FOUND = "TASK_NOT_FOUND"  # there is no such id
    DOCUMENT_NOT_FOUND = "TASK_DOCUMENT_NOT_FOUND"  # the task has no such document
    PAGE = "TASK_PAGE"  # an offset past the end, or a reply that cannot fit `reply_bytes`
    CURSOR = "TASK_CURSOR"  # a cursor from another list
    REQUEST_CONFLICT = "TASK_REQUEST_CONFLICT"  # the call id was used with other arguments
    SOURCE_CHANGED = "TASK_SOURCE_CHANGED"  # the SHA-256 differs, or the pack is damaged
    SOURCE_REVOKED = "TASK_SOURCE_REVOKED"  # the material is forgotten
    PRUNED = "TASK_PRUNED"  # the task was pruned, and this part of it was not kept
    MATERIAL_BINARY = "TASK_MATERIAL_BINARY"  # the document is not text
    RECEIPT_CAPACITY = "TASK_RECEIPT_CAPACITY"  # the budget `maxTasks` is used up
    ARCHIVE_CAPACITY = "TASK_ARCHIVE_CAPACITY"  # the budget `maxArchiveBytes` is used up
    CAPACITY = "TASK_CAPACITY"  # the budget `maxTaskBytes` is used up
    SPOOL_CAPACITY = "TASK_SPOOL_CAPACITY"  # output past `spool_bytes`, or past a fixed limit
    DOCUMENT_CAPACITY = "TASK_DOCUMENT_CAPACITY"  # a document past `maxDocumentBytes`
    IMPORT_CAPACITY = "TASK_IMPORT_CAPACITY"  # `maxImportTasks` or `maxImportBytes` is used up
    QUEUE_CAPACITY = "TASK_QUEUE_CAPACITY"  # `max_queued` tasks are waiting
    LIMITS = "TASK_LIMITS"  # a budget out of range
    LIMITS_BELOW_USAGE = "TASK_LIMITS_BELOW_USAGE"  # a budget below what is stored
    WORKSPACE = "TASK_WORKSPACE"  # a folder that is missing or not allowed
    ARTIFACT_PATH = "TASK_ARTIFACT_PATH"  # a file that is missing or not allowed
    ARTIFACT_CHANGED = "TASK_ARTIFACT_CHANGED"  # the file changed while it was copied
    # the worker cannot run, or its runner or the daemon was lost
    HOST_UNAVAILABLE = "TASK_HOST_UNAVAILABLE"
    NOT_STARTED = "TASK_NOT_STARTED"  # no worker ever started, so it is safe to delegate again
    RESUME_UNAVAILABLE = "TASK_RESUME_UNAVAILABLE"  # the task cannot be continued
    NOT_DELIVERED = "TASK_NOT_DELIVERED"  # the task takes no message, or no more
    PROVIDER_LIMIT = "TASK_PROVIDER_LIMIT"  # the model's provider refused for a rate or usage limit
    APPLY_CONFLICT = "TASK_APPLY_CONFLICT"  # the files have changed where the patch does
    APPLY_REFUSED = "TASK_APPLY_REFUSED"  # there is no patch, or it may not be applied or discarded
    WRITER_LOCKED = "TASK_WRITER_LOCKED"  # another daemon has the home
    FORBIDDEN = "TASK_FORBIDDEN"  # the caller may not do this
    STORAGE = "TASK_STORAGE"  # the disk refused
    INTERNAL = "TASK_INTERNAL"  # a fault in the daemon, recorded in `daemon.log`
    # a wrong or missing field, or no room to load always
    LEARN_INVALID_ARGUMENT = "LEARN_INVALID_ARGUMENT"
    LEARN_NOT_FOUND = "LEARN_NOT_FOUND"  # there is no such record or citation
    # the lesson belongs to another project or conversation
    LEARN_SCOPE_MISMATCH = "LEARN_SCOPE_MISMATCH"
    # the state does not allow it, or a distillation may not start yet
    LEARN_INVALID_TRANSITION = "LEARN_INVALID_TRANSITION"
    LEARN_EVIDENCE_REQUIRED = "LEARN_EVIDENCE_REQUIRED"  # the evidence is missing or not new
    LEARN_RELATION_CYCLE = "LEARN_RELATION_CYCLE"  # the link leads back to itself
    LEARN_VERSION_CONFLICT = "LEARN_VERSION_CONFLICT"  # it has changed since you looked
    LEARN_OWNER_REQUIRED = "LEARN_OWNER_REQUIRED"  # only the owner may
    LEARN_FORGOTTEN = "LEARN_FORGOTTEN"  # the record or its source was forgotten
    LEARN_STORAGE_ERROR = "LEARN_STORAGE_ERROR"  # the disk refused


class Failure(Struct, frozen=True):
    """The body of every failed call."""

    status: Literal["error"]
    code: Code
    message: str


class TaskError(Exception):
    """A refused or failed call. `code` is a string such as "TASK_NOT_FOUND"."""

    def __init__(self, code: Code, message: str, *arguments: str) -> None:
        super().__init__(code, message)
        self.arguments = arguments  # the wrong ones, which a form marks; known only in the daemon
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def failure(self) -> Failure:
        return Failure("error", self.code, self.message)


@contextmanager
def renaming(codes: Mapping[Code, Code]) -> Iterator[None]:
    """Report failures under a feature's own codes."""
    try:
        yield
    except TaskError as error:
        if error.code not in codes:
            raise
        raise TaskError(codes[error.code], error.message, *error.arguments) from error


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


def pruned(task_id: str) -> TaskError:
    return TaskError(
        Code.PRUNED,
        f"{task_id} was pruned. Only its excerpts and the ranges that are cited can still be read.",
    )


def foreign_cursor() -> TaskError:
    return TaskError(Code.CURSOR, "That cursor is not from this list. Leave it out to start again.")


def daemon_stopped() -> TaskError:
    return TaskError(
        Code.HOST_UNAVAILABLE,
        "The owner stopped the daemon. Queued tasks are kept, and the next call starts it again.",
    )
