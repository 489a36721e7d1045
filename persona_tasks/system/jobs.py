"""Keeps a background job alive through its failures, and remembers those that go on."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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
