"""Starts a daemon for a client that finds none."""

import subprocess
import sys
import time
from collections.abc import Callable

import msgspec
from filelock import FileLock, Timeout

from persona_tasks import feature
from persona_tasks.contract.errors import Code, Failure, TaskError
from persona_tasks.home import Home
from persona_tasks.runner.identity import refuse_inside_worker
from persona_tasks.runner.sandbox import credentials
from persona_tasks.runner.user_tools import places
from persona_tasks.settings import Settings, load_settings
from persona_tasks.system import variables

START_SECONDS = 90  # a daemon that is stopping may keep its lock while it drains


def start_daemon(home: Home, is_running: Callable[[], object]) -> None:
    refuse_inside_worker()
    home.create()
    give_up_at = time.monotonic() + START_SECONDS
    try:
        with FileLock(home.start_lock, timeout=START_SECONDS, mode=0o600):
            while not is_running():
                failure = _spawn(home)
                if failure is None:
                    return
                if failure.code is not Code.WRITER_LOCKED or time.monotonic() > give_up_at:
                    raise TaskError(failure.code, failure.message)
                time.sleep(0.2)
    except Timeout:
        raise TaskError(
            Code.WRITER_LOCKED,
            f"Another command is still starting the daemon. Read {home.log}.",
        ) from None


def _spawn(home: Home) -> Failure | None:
    """Start a detached daemon. It closes its stdout once it serves, or has said why not."""
    names = daemon_variables(load_settings(home.config))
    home.log.touch(0o600)
    try:
        with home.log.open("ab") as log:
            started = subprocess.run(
                [sys.executable, "-P", "-m", "persona_tasks.daemon.detached", home.path],
                cwd="/",
                env=variables.own(names),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                timeout=START_SECONDS,
            )
    except subprocess.TimeoutExpired:
        slow = f"The daemon is still starting. Try again later, or read {home.log}."
        raise TaskError(Code.HOST_UNAVAILABLE, slow) from None
    if started.returncode:
        raise TaskError(Code.INTERNAL, f"The daemon failed to start. Read {home.log}.")
    return msgspec.json.decode(started.stdout, type=Failure) if started.stdout else None


def daemon_variables(settings: Settings) -> list[str]:
    """Those that a command passes to a daemon that it starts."""
    return [
        *variables.BASIC,
        *variables.PYTHON,
        *variables.NETWORK,
        *variables.AGENT_SETTINGS,
        *variables.TOOL_SETTINGS,
        *places.MOVED_BY,
        *credentials.VARIABLES,
        *(name for each in feature.installed().values() for name in each.keys),
        *(name for worker in settings.local_workers.values() for name in worker.passed_names),
    ]
