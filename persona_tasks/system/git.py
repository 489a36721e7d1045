"""Runs the system's git, on repositories of our own."""

import os
import subprocess
from pathlib import Path
from typing import IO

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.system.paths import system_program

_SECONDS = 300
_NO_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_CONFIG_PARAMETERS": "'core.protectNTFS=false' 'core.protectHFS=false'",
}


def program() -> str:
    if found := system_program("git"):
        return found
    raise TaskError(
        Code.HOST_UNAVAILABLE,
        "Copies and checks need git in /usr/bin or /usr/local/bin. Install it.",
    )


class BareRepository:
    """A new, empty one. Neither the user's settings nor a project's reach it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        for name in ("objects", "refs", "info"):
            (path / name).mkdir(parents=True, exist_ok=True)
        (path / "HEAD").write_text("ref: refs/heads/main\n")
        (path / "config").write_text("[core]\nbare = true\n")

    def output(self, *arguments: str, given: bytes = b"") -> bytes:
        return self.run(*arguments, given=given).stdout

    def run(
        self,
        *arguments: str,
        given: bytes | IO[bytes] = b"",
        into: IO[bytes] | int = subprocess.PIPE,
        may_fail: bool = False,
    ) -> "subprocess.CompletedProcess[bytes]":
        try:
            return subprocess.run(
                [program(), "--git-dir=.", *arguments],
                cwd=self.path,
                env=_NO_SETTINGS,
                input=given if isinstance(given, bytes) else None,
                stdin=None if isinstance(given, bytes) else given,
                stdout=into,
                stderr=subprocess.DEVNULL,  # it would quote the task's files
                timeout=_SECONDS,
                check=not may_fail,
            )
        except subprocess.SubprocessError:
            raise TaskError(
                Code.STORAGE, f"`git {arguments[0]}` failed on the task's patch. Is the disk full?"
            ) from None


def quoted(path: str) -> bytes:
    """As git's own files spell a name, whatever it holds."""
    escaped = os.fsencode(path).replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    return b'"%b"' % escaped
