"""The composition root: lock, open, reconcile, serve, and leave in good order."""

import contextlib
import logging
import os
import resource
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from enum import Enum, auto

import anyio
import msgspec
from anyio.abc import TaskGroup

from persona_tasks.access.keyring import Keyring
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.daemon.http.listeners import Listeners
from persona_tasks.daemon.lock import erase_remains, writer_lock
from persona_tasks.features.learning.learner import Learner
from persona_tasks.features.learning.trials.conductor import TrialConductor
from persona_tasks.features.remote.reception import Reception
from persona_tasks.features.search.index import SearchIndex
from persona_tasks.features.search.indexer import Indexer
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.home import Home
from persona_tasks.settings import Settings, load_settings, webhook_secret
from persona_tasks.system.logs import log_to
from persona_tasks.tasks.context import Context
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tasks.table import ACTIONS

log = logging.getLogger(__name__)

# Threads here mostly wait for the disk, and one task's slow call must not queue another's.
_THREADS = 512
_OPEN_FILES = 8192


class Exit(Enum):
    STOP = auto()  # cancel the workers first
    LEAVE = auto()  # leave them running
    RESTART = auto()  # as LEAVE, and `serve` begins again


def serve(
    home: Home, on_ready: Callable[[], None] | None = None, *, detached: bool = False
) -> Exit:
    """Run the daemon until it is told to stop."""
    with writer_lock(home):
        log_to(home.log, also_stderr=not detached)
        settings = load_settings(home.config)
        _allow_open_files()
        with contextlib.closing(Archive(home)) as archive:
            try:
                how = anyio.run(_run, settings, archive, on_ready or _close_stdout)
            except ExceptionGroup as group:
                raise _first_cause(group) from None
        log.info("stopped")
    return how


@contextlib.asynccontextmanager
async def working(
    settings: Settings, archive: Archive, shut_down: Callable[[bool], None]
) -> AsyncIterator[Context]:
    """All of the daemon but its routes: supervisors and cleanup run while this is open."""
    secret = webhook_secret(archive.home.keys) if settings.webhook_url else b""
    async with anyio.create_task_group() as background:
        context = _assemble(settings, archive, background, shut_down)
        await context.scheduler.reconcile()
        background.start_soon(context.forgetter.keep_cleaning)
        background.start_soon(context.indexer.keep_indexing, context.scheduler.is_capturing)
        background.start_soon(context.conductor.keep_running)
        if settings.learning.enabled:
            background.start_soon(context.learner.keep_learning)
        if settings.webhook_url:
            from persona_tasks.features.webhook.sender import Webhook

            background.start_soon(Webhook(settings.webhook_url, secret, archive).keep_sending)
        yield context
        background.cancel_scope.cancel()
    context.indexer.index.close()


def _assemble(
    settings: Settings, archive: Archive, background: TaskGroup, shut_down: Callable[[bool], None]
) -> Context:
    keyring, indexer = Keyring(archive.home.access), Indexer(archive, SearchIndex(archive))

    def on_settled(task_ids: list[str]) -> None:
        indexer.note(task_ids)
        learner.wake()
        conductor.wake()

    scheduler = Scheduler(
        settings, archive, background, on_settled, lambda task: conductor.furnish(task)
    )
    learner = Learner(settings, archive, scheduler)
    conductor: TrialConductor = TrialConductor(settings, archive, scheduler)
    reception = Reception(settings, archive, scheduler)
    forgetter = Forgetter(settings, archive, scheduler, indexer.index)
    return Context(
        settings,
        archive,
        scheduler,
        forgetter,
        indexer,
        learner,
        conductor,
        reception,
        keyring,
        shut_down,
    )


@contextlib.contextmanager
def standing_in(home: Home) -> Iterator[Callable[[str, Json], Json]]:
    """Perform actions as the home's writer, but supervise and start no task."""
    try:
        settings = load_settings(home.config)
    except TaskError:  # a mistake there must not stand in the way of a repair or a forget
        settings = Settings()

    async def perform(archive: Archive, name: str, arguments: Json) -> Json:
        context = _assemble(settings, archive, anyio.create_task_group(), lambda _: None)
        with contextlib.closing(context.indexer.index):
            reply = await ACTIONS[name].perform(context, ACTIONS[name].parse(arguments))
        return msgspec.json.decode(msgspec.json.encode(reply), type=Json)

    with writer_lock(home), contextlib.closing(Archive(home)) as archive:
        erase_remains(archive)
        yield lambda name, arguments: anyio.run(perform, archive, name, arguments)


def _first_cause(error: Exception) -> Exception:
    return _first_cause(error.exceptions[0]) if isinstance(error, ExceptionGroup) else error


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _OPEN_FILES <= hard:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


async def _run(settings: Settings, archive: Archive, on_ready: Callable[[], None]) -> Exit:
    anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
    leaving, how = anyio.Event(), Exit.STOP

    def leave(asked: Exit) -> None:
        nonlocal how
        if not leaving.is_set():
            how = asked
            leaving.set()

    def shut_down(keep_workers: bool) -> None:
        leave(Exit.LEAVE if keep_workers else Exit.STOP)

    async with anyio.create_task_group() as signals:
        signals.start_soon(_take_signals, leave)
        async with (
            working(settings, archive, shut_down) as context,
            anyio.create_task_group() as serving,
        ):
            scheduler, listeners = context.scheduler, Listeners(context, serving)
            log.info("serving %s as process %d", archive.home.path, os.getpid())
            on_ready()
            await leaving.wait()
            for_good = how is Exit.STOP
            await (scheduler.cancel_workers() if for_good else scheduler.leave_workers())
            listeners.close(for_good=for_good)
            scheduler.tracker.close(for_good=for_good)
        signals.cancel_scope.cancel()
    return how


async def _take_signals(leave: Callable[[Exit], None]) -> None:
    meanings = {
        signal.SIGINT: Exit.STOP,
        signal.SIGTERM: Exit.LEAVE if _is_launchd_job() else Exit.STOP,
        signal.SIGHUP: Exit.LEAVE,
        signal.SIGUSR1: Exit.RESTART,
    }
    with anyio.open_signal_receiver(*meanings) as signals:
        async for number in signals:
            leave(meanings[number])


def _is_launchd_job() -> bool:
    """launchd restarts a job with SIGTERM, and cannot be told to send another signal."""
    label = os.environ.get("XPC_SERVICE_NAME", "0")  # a terminal's shell has 0, or the app's name
    return label != "0" and not label.startswith("application.")


def _close_stdout() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
