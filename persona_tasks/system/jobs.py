"""Background jobs: they outlive their failures, and those that keep failing show in `doctor`."""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio

from persona_tasks.contract.replies import FailingJob
from persona_tasks.system.logs import cause_of

log = logging.getLogger(__name__)

_KEEPS_FAILING = 2  # rounds in a row
_RECOVERED_SECONDS = 60  # a round that lasts this long has got past the fault


@dataclass
class _Streak:
    failures: int
    cause: str
    retried_at: float | None = None


_streaks: dict[str, _Streak] = {}


@contextmanager
def attempt(job: str) -> Iterator[None]:
    """One round of a job, such as "indexing". A failure is logged and counted, and not raised."""
    before = _streaks.get(job, _Streak(0, ""))
    before.retried_at = time.monotonic()
    try:
        yield
    except Exception as error:
        streak = _streaks[job] = _Streak(before.failures + 1, cause_of(error))
        # A repeat is logged ever more rarely, so that a full disk gets no flood of logs.
        if streak.cause != before.cause or streak.failures.bit_count() == 1:
            log.exception("%s failed (%d in a row)", job, streak.failures)
    else:
        end(job)


def end(job: str) -> None:
    """The job has succeeded, or is no longer needed."""
    _streaks.pop(job, None)


def failing() -> list[FailingJob]:
    recently = time.monotonic() - _RECOVERED_SECONDS
    return [
        FailingJob(job, streak.failures, streak.cause)
        for job, streak in _streaks.copy().items()
        if streak.failures >= _KEEPS_FAILING
        and (streak.retried_at is None or streak.retried_at > recently)
    ]


class Job:
    """Work that is done again after each pause, and sooner when it is woken."""

    def __init__(
        self,
        name: str,
        work: Callable[[], Awaitable[object]],
        pause_seconds: float,
        *,
        first_pause_seconds: float = 0,
        retry_seconds: float | None = None,  # the pause after a failure
    ) -> None:
        self.waiting = 0  # how many callers wait for a round
        self._name = name
        self._work = work
        self._pause_seconds = pause_seconds
        self._first_pause_seconds = first_pause_seconds
        self._retry_seconds = retry_seconds or pause_seconds
        self._woken, self._next_round = anyio.Event(), anyio.Event()

    def wake(self) -> None:
        self._woken.set()

    async def catch_up(self, seconds: float) -> None:
        """Wait at most this long for a round that begins after now."""
        self.wake()
        self.waiting += 1
        try:
            with anyio.move_on_after(seconds):
                await self._next_round.wait()
        finally:
            self.waiting -= 1

    async def keep_running(self) -> None:
        pause = self._first_pause_seconds
        while True:
            with anyio.move_on_after(pause):
                await self._woken.wait()
            this_round, pause = self._next_round, self._retry_seconds
            self._woken, self._next_round = anyio.Event(), anyio.Event()
            with attempt(self._name):
                await self._work()
                pause = self._pause_seconds
            this_round.set()
