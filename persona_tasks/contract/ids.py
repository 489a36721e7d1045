"""Identifiers, and the clock that stamps them."""

import hashlib
import re
import secrets
import time

import msgspec

TASK_ID = r"task-[0-9a-f]{32}"
DOCUMENT_ID = r"doc-[0-9a-f]{32}"
RECORD_ID = r"record-[0-9a-f]{32}"
SHA256 = r"[0-9a-f]{64}"


def now() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000


def mint(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(16)}"


def is_task_id(text: str) -> bool:
    return re.fullmatch(TASK_ID, text) is not None


def short(record_id: str) -> str:
    """As lists show it. Commands take it for a task or a lesson."""
    return record_id.partition("-")[2][:8]


def digest(*parts: object) -> str:
    """An opaque, unambiguous name for a tuple of JSON values."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def document_id(task_id: str, ordinal: int) -> str:
    """A document's id is derived, so finding a document needs no table of ids."""
    return f"doc-{task_id[5:29]}{ordinal:08x}"


def ordinal_of(task_id: str, doc_id: str) -> int | None:
    """The document's place in the task, or None if the id belongs to another task."""
    ordinal = int(doc_id[-8:], 16)
    return ordinal if document_id(task_id, ordinal) == doc_id else None
