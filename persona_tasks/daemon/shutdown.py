"""How the daemon is told to end: by an action, or by a signal."""

import os
import signal
from enum import Enum, auto

import anyio


class Exit(Enum):
    STOP = auto()  # cancel the workers first
    LEAVE = auto()  # leave them running
    RESTART = auto()  # as LEAVE, and `serve` begins again


class Shutdown:
    def __init__(self) -> None:
        self._how: Exit | None = None
        self._asked = anyio.Event()

    def ask(self, how: Exit) -> None:
        """The first request counts."""
        self._how = self._how or how
        self._asked.set()

    async def wait(self) -> Exit:
        await self._asked.wait()
        assert self._how
        return self._how

    async def take_signals(self) -> None:
        meanings = {
            signal.SIGINT: Exit.STOP,
            signal.SIGTERM: Exit.LEAVE if _is_launchd_job() else Exit.STOP,
            signal.SIGHUP: Exit.LEAVE,
            signal.SIGUSR1: Exit.RESTART,
        }
        with anyio.open_signal_receiver(*meanings) as signals:
            async for number in signals:
                self.ask(meanings[number])


def _is_launchd_job() -> bool:
    """launchd restarts a job with SIGTERM, and cannot be told to send another signal."""
    label = os.environ.get("XPC_SERVICE_NAME", "0")  # a terminal's shell has 0, or the app's name
    return label != "0" and not label.startswith("application.")
