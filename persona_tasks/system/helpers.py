"""Runs long work in helper processes of low priority.

In a thread, it would hold the interpreter's lock against every call that the daemon serves.
"""

import functools
import os
from collections.abc import Callable
from typing import TypeVar

import anyio
import anyio.to_process

from persona_tasks.contract.limits import KIB
from persona_tasks.system.processes import give_way

T = TypeVar("T")

COUNT = min(4, os.cpu_count() or 1)

_WORTH_A_PROCESS_BYTES = 256 * KIB
_NICENESS = 15


async def run(work: Callable[[], T], size: int) -> T:
    """`work` must pickle, and `size` is about how many bytes it reads."""
    if size <= _WORTH_A_PROCESS_BYTES:
        return await anyio.to_thread.run_sync(work)
    return await anyio.to_process.run_sync(_gently, work, cancellable=True, limiter=_limiter())


@functools.cache
def _limiter() -> anyio.CapacityLimiter:
    return anyio.CapacityLimiter(COUNT)


def _gently(work: Callable[[], T]) -> T:
    if os.getsid(0) != os.getpid():
        os.setsid()
        give_way(_NICENESS)
    return work()
