"""Notices that the program was replaced under a running daemon, which can then start no runner."""

import functools
import os
import subprocess
import sys
import threading

from persona_tasks.runner import folder
from persona_tasks.system import variables

_RESTART_NEEDED = (
    "persona-tasks was upgraded while its daemon ran, so the queue waits. "
    "Run: persona-tasks restart"
)
_ASK = f"from {folder.__name__} import SPEC_VERSION; print(SPEC_VERSION)"
_ASK_SECONDS = 60
_outdated = threading.Event()  # it stays set, as the queue stays paused


def queue_problem() -> str | None:
    """What to do, if the runner that is installed now reads another start message than ours."""
    stamp = _stamp()
    if stamp != _LOADED and _installed_version(stamp) != str(folder.SPEC_VERSION):
        _outdated.set()
    return _RESTART_NEEDED if _outdated.is_set() else None


def _stamp() -> int | None:
    try:
        return os.stat(folder.__file__).st_ctime_ns
    except FileNotFoundError:
        return None


@functools.cache
def _installed_version(_stamp: int | None) -> str | None:
    try:
        return subprocess.check_output(
            [sys.executable, "-P", "-c", _ASK],
            env=variables.own(variables.PYTHON),
            text=True,
            timeout=_ASK_SECONDS,
        ).strip()
    except (OSError, subprocess.SubprocessError):
        return None


_LOADED = _stamp()
