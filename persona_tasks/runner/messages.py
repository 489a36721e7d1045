"""The files by which a run gets its messages, and tells of its activity. Each appears whole."""

import os
from collections.abc import Container
from pathlib import Path

import msgspec

from persona_tasks.contract.activity import Activity, Message
from persona_tasks.runner.folder import RunFolder, content
from persona_tasks.system.disk import TEMPORARY_SUFFIX


def post(folder: RunFolder, message: Message) -> None:
    """A repeat is harmless, since a runner takes each number once and is never started again."""
    path = folder.inbox / str(message.number)
    if not path.exists():
        folder.inbox.mkdir(mode=0o700, exist_ok=True)
        _put(path, msgspec.json.encode(message))


def posted(folder: RunFolder, *, but: Container[int]) -> list[Message]:
    """In the order in which they were sent."""
    names = os.listdir(folder.inbox) if folder.inbox.is_dir() else []
    found = []
    for number in sorted(int(name) for name in names if name.isdecimal()):
        if number not in but and (stored := content(folder.inbox / str(number))):
            found.append(msgspec.json.decode(stored, type=Message))
    return found


def write_activity(folder: RunFolder, activity: Activity) -> None:
    _put(folder.activity, msgspec.json.encode(activity))


def read_activity(folder: RunFolder) -> Activity:
    try:
        return msgspec.json.decode(content(folder.activity) or b"{}", type=Activity)
    except (msgspec.DecodeError, UnicodeError):  # after a power cut
        return Activity()


def _put(path: Path, data: bytes) -> None:
    draft = path.with_suffix(TEMPORARY_SUFFIX)
    draft.touch(0o600)
    draft.write_bytes(data)
    draft.rename(path)
