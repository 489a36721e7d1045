"""What marks a file as a backup. docs/reference/storage.md has the format."""

import tarfile
from typing import IO

import msgspec

from persona_tasks.contract.wire import Shape

VERSION = 1
FORMAT = "persona-tasks backup"
LABEL_NAME = "backup.json"
TRAILER_MAGIC = b"PTASKSUM"
BLOCK_BYTES = 1024 * 1024


class Label(Shape, frozen=True):
    format: str
    version: int
    catalogue_version: int = 0
    release: str = ""
    created_at: int = 0
    home: str = ""  # a digest of its path


def open_labelled(file: IO[bytes]) -> tuple[tarfile.TarFile, Label] | None:
    """None if the file does not begin as a backup does."""
    try:
        tar = tarfile.TarFile(fileobj=file)
        first = tar.next()
        if first is None or first.name != LABEL_NAME or not first.isreg():
            return None
        label = msgspec.json.decode(content(tar, first).read(BLOCK_BYTES), type=Label)
    except (tarfile.TarError, msgspec.MsgspecError, UnicodeError):
        return None
    return (tar, label) if label.format == FORMAT else None


def content(tar: tarfile.TarFile, member: tarfile.TarInfo | str) -> IO[bytes]:
    found = tar.extractfile(member)
    assert found is not None
    return found
