"""Starting this program's own processes, and ending others."""

import contextlib
import functools
import os
import re
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable
from itertools import dropwhile
from pathlib import Path

import psutil

from persona_tasks.system import variables

_GRACE_SECONDS = 1.0
_GIVE_UP_SECONDS = 10.0
_PYTHON_SECONDS = 60


def give_way(niceness: int) -> None:
    """Lower this process's priority. It must lead a session of its own.

    Linux may share the processor among sessions first, and only then among their processes.
    """
    os.setpriority(os.PRIO_PROCESS, 0, max(niceness, os.nice(0)))
    with contextlib.suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(niceness))


def own_command(home: Path, *arguments: str) -> list[str]:
    """This program, for another to run from any folder and with any PATH."""
    script = Path(sysconfig.get_path("scripts"), "persona-tasks")
    program = [str(script)] if script.exists() else [sys.executable, "-P", "-m", "persona_tasks"]
    return [*_needed_variables(), *program, "--home", str(home), *arguments]


def without_variables(command: list[str]) -> list[str]:
    """A command that `own_command` made, from its program on."""
    if command[:1] != ["env"]:
        return command
    return list(dropwhile(lambda word: word.partition("=")[0] in variables.LOADER, command[1:]))


def python_problem(code: str, names: Iterable[str]) -> str | None:
    """Why a child Python that is given only these variables cannot run this code, if it cannot."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", code],
            cwd="/",
            env=variables.own(names),
            capture_output=True,
            errors="replace",
            timeout=_PYTHON_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"


@functools.cache
def _needed_variables() -> list[str]:
    """Hosts withhold the loader's variables from their servers, and some Pythons need them."""
    given = [f"{name}={value}" for name, value in variables.own(variables.LOADER).items()]
    others = set(variables.PYTHON) - set(variables.LOADER)
    return ["env", *given] if given and python_problem("import sqlite3, ssl", others) else []


def descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def group_of(process: psutil.Process) -> int | None:
    """The id of its process group, as a program in the same sandbox would know it."""
    try:
        if sys.platform != "linux":
            return os.getpgid(process.pid)
        status = Path(f"/proc/{process.pid}/status").read_bytes()
    except OSError:
        return None
    found = re.search(rb"^NSpgid:.*?(\d+)$", status, re.MULTILINE)
    return int(found[1]) if found and is_alive(process) else None


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def end_all(find: Callable[[], list[psutil.Process]]) -> None:
    """Send SIGTERM, then SIGKILL, until `find` shows nothing alive. It may find new ones."""
    started = time.monotonic()
    seen: set[psutil.Process] = set()
    while (elapsed := time.monotonic() - started) < _GIVE_UP_SECONDS:
        # Those seen before stay on the list: without a subreaper, `find` loses an orphan.
        alive = [process for process in seen.union(find()) if is_alive(process)]
        if not alive:
            return
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if elapsed > _GRACE_SECONDS:
                    process.kill()
                elif process not in seen:
                    process.terminate()
        seen.update(alive)
        time.sleep(0.01)
