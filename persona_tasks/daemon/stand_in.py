"""A command in the daemon's place: it is the home's writer, but supervises and starts no task."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

import anyio
import msgspec
from anyio.to_thread import run_sync

from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.daemon.assembly import Daemon
from persona_tasks.daemon.lock import writer_lock
from persona_tasks.daemon.shutdown import Shutdown
from persona_tasks.home import Home
from persona_tasks.settings import Settings, load_settings
from persona_tasks.tasks.action import Call

T = TypeVar("T")


@contextlib.contextmanager
def standing_in(home: Home) -> Iterator[Callable[[str, Json], Json]]:
    """Yields a function that performs an action."""

    def call(name: str, arguments: Json) -> Json:
        reply = _briefly(archive, lambda daemon: daemon.dispatcher.perform(name, arguments, Call()))
        return msgspec.json.decode(msgspec.json.encode(reply), type=Json)

    with writer_lock(home), contextlib.closing(Archive(home)) as archive:
        erase_remains(archive)
        yield call


def erase_remains(archive: Archive) -> None:
    """Finish the forgets that a daemon would finish at its start."""

    async def erase(daemon: Daemon) -> None:
        eraser = daemon.forgetter.eraser
        await run_sync(eraser.erase, eraser.unfinished_task_ids)

    _briefly(archive, erase)


def _briefly(archive: Archive, work: Callable[[Daemon], Awaitable[T]]) -> T:
    try:
        settings = load_settings(archive.home.config)
    except TaskError:  # a mistake there must not stand in the way of a repair or a forget
        settings = Settings()

    async def run() -> T:
        daemon = await run_sync(Daemon, settings, archive, anyio.create_task_group(), Shutdown())
        with contextlib.closing(daemon):
            return await work(daemon)

    return anyio.run(run)
