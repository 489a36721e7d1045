"""Actions that must not start a daemon, because that would start queued work."""

import contextlib
from collections.abc import Callable, Iterator

from persona_tasks.connection import Connection
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.loading import lasting_imports

Perform = Callable[[str, Json], Json]


@contextlib.contextmanager
def calls(home: Home) -> Iterator[Perform]:
    """Ask the daemon if it runs. Otherwise take its place for a while."""
    connection = Connection(home)
    if connection.running_daemon():
        yield connection.call
        return
    with lasting_imports():
        from persona_tasks.daemon.stand_in import standing_in

    refuse_absent(home)
    with standing_in(home) as call:
        yield call


def refuse_absent(home: Home) -> None:
    """A mistyped home would otherwise pass for an empty archive."""
    if not home.packs.is_dir():
        raise TaskError(Code.NOT_FOUND, f"There is no archive in {home.path}. Check --home.")
