"""The daemon's life: lock, open, reconcile, serve, and leave in good order."""

import contextlib
import logging
import os
import resource
import sys
from collections.abc import Callable

import anyio

from persona_tasks.archive.store import Archive
from persona_tasks.daemon.assembly import running
from persona_tasks.daemon.http.listeners import Listeners
from persona_tasks.daemon.lock import writer_lock
from persona_tasks.daemon.shutdown import Exit, Shutdown
from persona_tasks.home import Home
from persona_tasks.settings import Settings, check_keys, load_settings
from persona_tasks.system.logs import log_to

log = logging.getLogger(__name__)

# Threads here mostly wait for the disk, and one task's slow call must not queue another's.
_THREADS = 512
_OPEN_FILES = 8192
# A call passes between threads many times, and each time may wait this long for a busy capture.
_SWITCH_SECONDS = 0.0002


def serve(
    home: Home, on_ready: Callable[[], None] | None = None, *, detached: bool = False
) -> Exit:
    """Run the daemon until it is told to stop."""
    with writer_lock(home):
        log_to(home.log, also_stderr=not detached)
        home.note_config()
        settings = load_settings(home.config)
        check_keys(settings, home)
        _allow_open_files()
        with contextlib.closing(Archive(home)) as archive:
            try:
                how = anyio.run(_run, settings, archive, on_ready or _close_stdout)
            except ExceptionGroup as group:
                raise _first_cause(group) from None
        log.info("stopped")
    return how


def _first_cause(error: Exception) -> Exception:
    return _first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES <= hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


async def _run(settings: Settings, archive: Archive, on_ready: Callable[[], None]) -> Exit:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    sys.setswitchinterval(_SWITCH_SECONDS)
    shutdown = Shutdown()
    async with anyio.create_task_group() as signals:
        signals.start_soon(shutdown.take_signals)
        async with (
            running(settings, archive, shutdown) as daemon,
            anyio.create_task_group() as serving,
        ):
            scheduler, listeners = daemon.scheduler, Listeners(daemon, serving)
            log.info("serving %s as process %d", archive.home.path, os.getpid())
            on_ready()
            how = await shutdown.wait()
            for_good = how is Exit.STOP
            await (scheduler.cancel_workers() if for_good else scheduler.leave_workers())
            listeners.close(for_good=for_good)
            scheduler.tracker.close(for_good=for_good)
        signals.cancel_scope.cancel()
    return how


def _close_stdout() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
