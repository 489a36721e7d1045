"""A patch as it is stored: a diff for people and git, and the bases that a merge needs.

The bases are a tar file. It holds each changed file's earlier version under `old/`, and `about`.
"""

import io
import json
import os
import tarfile
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import msgspec
from msgspec import Struct

from persona_tasks.system import git
from persona_tasks.system.git import BareRepository

_OLD, _ABOUT = "old/", "about"


class Version(NamedTuple):
    mode: int  # git's
    content: bytes  # of a link, its target


class About(Struct, frozen=True):
    prefix: str  # the workspace's path from where the diff's paths start
    redacted: list[str]  # the paths whose changes lost a secret
    redactions: int
    left_out: list[str]  # for the card
    already_there: list[str]  # as in the copy's manifest


class Patch(Struct, frozen=True):
    diff: bytes
    bases: bytes


class BasesWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._tar = tarfile.TarFile(fileobj=file, mode="w")

    def add(self, path: str, version: Version) -> None:
        self._add(_OLD + path, version.content, {"comment": f"{version.mode:o}"})

    def finish(self, about: About) -> None:
        self._add(_ABOUT, json.dumps(msgspec.to_builtins(about)).encode(), {})
        self._tar.close()

    def _add(self, name: str, content: bytes, headers: dict[str, str]) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.pax_headers = len(content), headers
        self._tar.addfile(member, io.BytesIO(content))


def about(bases: IO[bytes]) -> About:
    with tarfile.TarFile(fileobj=bases) as tar:
        return msgspec.convert(json.loads(_content(tar, tar.getmember(_ABOUT))), About)


def old_versions(bases: IO[bytes]) -> Iterator[tuple[str, Version]]:
    with tarfile.TarFile(fileobj=bases) as tar:
        for member in tar:
            if member.name != _ABOUT:
                mode = int(member.pax_headers["comment"], 8)
                yield member.name.removeprefix(_OLD), Version(mode, _content(tar, member))


def commit(repository: BareRepository, name: str, files: Iterable[tuple[str, Version]]) -> None:
    """Make a branch that holds just these files."""
    with (repository.path / "importing").open("w+b") as stream:
        stream.write(b"commit refs/heads/%b\ncommitter <> 0 +0000\ndata 0\n" % os.fsencode(name))
        for path, (mode, content) in files:
            stream.write(b"M %o inline %b\ndata %d\n" % (mode, git.quoted(path), len(content)))
            stream.writelines((content, b"\n"))
        stream.seek(0)
        repository.run("fast-import", "--quiet", given=stream)


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(member)
    return file.read() if file else b""
