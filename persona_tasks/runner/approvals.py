"""Requests for permission, as files in a run's folder, where they outlive any daemon.

An answer renames the request, and its deadline removes it, so exactly one of the two counts.
"""

import os
from enum import StrEnum
from pathlib import Path

import msgspec

from persona_tasks.contract.approvals import Approval
from persona_tasks.runner.folder import RunFolder, content

_OPEN = ".open"


class Decision(StrEnum):
    """Each is the suffix of an answered request."""

    DENIED = ".denied"
    ALLOWED = ".allowed"
    ALLOWED_FOR_TASK = ".allowed-for-task"

    @classmethod
    def of(cls, *, allow: bool, rest_of_task: bool) -> "Decision":
        return (cls.ALLOWED_FOR_TASK if rest_of_task else cls.ALLOWED) if allow else cls.DENIED


def post(folder: RunFolder, approval: Approval) -> None:
    folder.approvals.mkdir(mode=0o700, exist_ok=True)
    draft = _path(folder, approval.approval_id, ".draft")
    draft.touch(0o600)
    draft.write_bytes(msgspec.json.encode(approval))
    draft.rename(draft.with_suffix(_OPEN))


def is_open(folder: RunFolder, approval_id: str) -> bool:
    return _path(folder, approval_id, _OPEN).exists()


def withdraw(folder: RunFolder, approval_id: str) -> Decision | None:
    """End the request, and return its answer if one came first."""
    _path(folder, approval_id, _OPEN).unlink(missing_ok=True)
    if decision := answer_of(folder, approval_id):
        _path(folder, approval_id, decision).unlink(missing_ok=True)
    return decision


def answer_of(folder: RunFolder, approval_id: str) -> Decision | None:
    return next((each for each in Decision if _path(folder, approval_id, each).exists()), None)


def open_ids(folder: RunFolder) -> set[str]:
    names = os.listdir(folder.approvals) if folder.approvals.is_dir() else []
    return {name.removesuffix(_OPEN) for name in names if name.endswith(_OPEN)}


def read(folder: RunFolder, approval_id: str) -> Approval | None:
    try:
        found = msgspec.json.decode(content(_path(folder, approval_id, _OPEN)), type=Approval)
    except (msgspec.DecodeError, UnicodeError):
        return None
    return found if (found.approval_id, found.task_id) == (approval_id, folder.path.name) else None


def is_waiting(folder: RunFolder) -> bool:
    """Whether the run waits for a person, which spends none of its deadline."""
    asked = (read(folder, approval_id) for approval_id in open_ids(folder))
    return any(approval and not approval.has_expired() for approval in asked)


def answer(folder: RunFolder, approval_id: str, decision: Decision) -> bool:
    """False if the request is no longer open."""
    path = _path(folder, approval_id, _OPEN)
    try:
        path.rename(path.with_suffix(decision))
    except FileNotFoundError:
        return False
    return True


def _path(folder: RunFolder, approval_id: str, suffix: str) -> Path:
    return folder.approvals / f"{approval_id}{suffix}"
