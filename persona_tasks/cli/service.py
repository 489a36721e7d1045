"""The daemon in the foreground, as a service manager runs it. It keeps its home and its pid."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Callable

import click
import psutil
from filelock import FileLock, Timeout

from persona_tasks.connection import Connection
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.daemon import shutdown
from persona_tasks.home import Home
from persona_tasks.launch import START_SECONDS
from persona_tasks.runner.identity import refuse_inside_worker
from persona_tasks.system.loading import lasting_imports
from persona_tasks.system.processes import is_alive

_STOP_SECONDS = 120


@click.command()
@click.pass_obj
def serve(home: Home) -> None:
    """Run the daemon in the foreground."""
    refuse_inside_worker()
    home.create()
    starting = FileLock(home.start_lock, timeout=START_SECONDS, mode=0o600)

    def on_ready() -> None:
        with contextlib.suppress(OSError):  # a full disk must not keep the daemon away
            home.service.touch(0o600)
            home.service.write_text(f"{os.getpid()} {ids.now()}")
        starting.release()

    with contextlib.suppress(Timeout):  # then the writer's lock decides
        starting.acquire()  # meanwhile, no command starts a daemon of its own
    _relieve_stand_in(home)
    with lasting_imports():
        from persona_tasks.daemon import main

    if main.serve(home, on_ready) is shutdown.Exit.RESTART:
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def restart_daemon(connection: Connection, running: Json) -> None:
    """Return once it has left or, if it is in the foreground, has begun again in place."""
    home = connection.home
    if _is_in_foreground(running, home):
        before = _mark(home)
        os.kill(running["pid"], signal.SIGUSR1)
        _await_exit(running["pid"], home, unless=lambda: _mark(home) != before)
    else:
        stop_daemon(connection, keep_workers=True)


def stop_daemon(connection: Connection, *, keep_workers: bool) -> None:
    pid = connection.call("daemon.stop", {"keepWorkers": keep_workers})["pid"]
    _await_exit(pid, connection.home, unless=lambda: False)


def _relieve_stand_in(home: Home) -> None:
    """A command starts a daemon of its own whenever the service is away, as during its restart."""
    with contextlib.closing(Connection(home)) as connection:
        running = home.service.exists() and connection.running_daemon()
        if running and not _is_in_foreground(running, home):
            stop_daemon(connection, keep_workers=True)


def _is_in_foreground(running: Json, home: Home) -> bool:
    return _mark(home).startswith(f"{running['pid']} ")


def _mark(home: Home) -> str:
    return home.service.read_text() if home.service.exists() else ""


def _await_exit(pid: int, home: Home, *, unless: Callable[[], bool]) -> None:
    give_up_at = time.monotonic() + _STOP_SECONDS
    with contextlib.suppress(psutil.NoSuchProcess):
        daemon = psutil.Process(pid)
        while is_alive(daemon) and not unless():
            if time.monotonic() > give_up_at:
                raise TaskError(
                    Code.WRITER_LOCKED, f"Process {pid} is still stopping. Read {home.log}."
                )
            time.sleep(0.02)
