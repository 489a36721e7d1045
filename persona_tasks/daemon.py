"""The composition root: lock, open, reconcile, serve, and leave in good order."""

import contextlib
import logging
import os
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Iterator

import anyio
import msgspec
import uvicorn

from persona_tasks.actions.context import Context
from persona_tasks.api import SocketProtocol, build_app
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.delegation.scheduler import Scheduler
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.home import Home
from persona_tasks.logs import log_to
from persona_tasks.settings import Settings, load_settings
from persona_tasks.upkeep.opening import writer_lock

log = logging.getLogger("persona_tasks.daemon")

# Threads here mostly wait for the disk, and one task's slow call must not queue another's.
_THREADS = 512
_OPEN_FILES = 8192
_FINISH_CALLS_SECONDS = 10
_KEEP_ALIVE_SECONDS = 120


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the daemon takes them, because workers must end before the routes do


def serve(home: Home, *, detached: bool = False) -> None:
    """Run the daemon until it is told to stop."""
    with writer_lock(home):
        log_to(home.log, also_stderr=not detached)
        settings = load_settings(home.config)
        _allow_open_files()
        with contextlib.closing(Archive(home)) as archive, _listening(home) as listener:
            anyio.run(
                _run, settings, archive, listener, _close_stdout if detached else lambda: None
            )
        log.info("stopped")


@contextlib.asynccontextmanager
async def working(
    settings: Settings, archive: Archive, shut_down: Callable[[bool], None]
) -> AsyncIterator[Context]:
    """All of the daemon but its routes: supervisors and cleanup run while this is open."""
    async with anyio.create_task_group() as background:
        scheduler = Scheduler(settings, archive, background)
        forgetter = Forgetter(settings, archive, scheduler)
        await scheduler.reconcile()
        background.start_soon(forgetter.keep_cleaning)
        yield Context(settings, archive, scheduler, forgetter, shut_down)
        background.cancel_scope.cancel()


@contextlib.contextmanager
def _listening(home: Home) -> Iterator[socket.socket]:
    path = home.socket()
    path.unlink(missing_ok=True)  # we hold the lock, so any socket here is a dead daemon's
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen(1024)
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES <= hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


async def _run(
    settings: Settings, archive: Archive, listener: socket.socket, on_ready: Callable[[], None]
) -> None:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    leaving, keep_workers = anyio.Event(), False

    def shut_down(keep: bool) -> None:
        nonlocal keep_workers
        if not leaving.is_set():
            keep_workers = keep
            leaving.set()

    async with anyio.create_task_group() as signals:
        signals.start_soon(_take_signals, shut_down)
        async with (
            working(settings, archive, shut_down) as context,
            anyio.create_task_group() as serving,
        ):
            scheduler, server = context.scheduler, _server(context)
            serving.start_soon(server.serve, [listener])
            log.info("serving %s as process %d", archive.home.path, os.getpid())
            on_ready()
            await leaving.wait()
            await (scheduler.leave_workers() if keep_workers else scheduler.cancel_workers())
            scheduler.board.close()
            server.should_exit = True
        signals.cancel_scope.cancel()


def _server(context: Context) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(context),
        http=SocketProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_FINISH_CALLS_SECONDS,
    )
    return _Server(config)


async def _take_signals(shut_down: Callable[[bool], None]) -> None:
    with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async for number in signals:
            shut_down(number == signal.SIGHUP)


def _close_stdout() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def _serve_detached(home: Home) -> None:
    """Leave the starting command's process tree, which its host may kill as a whole."""
    if os.fork():
        os._exit(0)
    os.setsid()
    try:
        serve(home, detached=True)
    except Exception as error:
        if not isinstance(error, TaskError):
            log.exception("the daemon failed")
            error = TaskError(Code.INTERNAL, f"The daemon failed to start. Read {home.log}.")
        sys.stdout.buffer.write(msgspec.json.encode(error.failure()))
        sys.exit(1)


if __name__ == "__main__":
    _serve_detached(Home(sys.argv[1]))
