"""A worker's turns: the task's own and its repairs, until a cancel or the deadline."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import StopReason
from persona_tasks.runner import approvals
from persona_tasks.runner.checks.attempts import Checks
from persona_tasks.runner.run import CANCELLED, Conversation, Driver, Run, failed

INTERRUPT_SECONDS = 2

_POLL_SECONDS = 0.2


async def take_turns(run: Run, driver: Driver, checks: Checks | None) -> Ending | None:
    """The task's own turn, and one for each repair. If the worker had to be stopped, say why."""
    turns = _Turns(run, driver)
    stopped = await turns.take(driver.work)
    while checks and checks.may_repair and isinstance(driver, Conversation):
        if stopped or not driver.has_completed():
            break
        if (text := await checks.attempt(may_repair=True)) is None:
            break
        run.account.begin_turn()
        stopped = await turns.take(partial(driver.next_turn, text))
    return stopped


class _Turns:
    """They share one deadline."""

    def __init__(self, run: Run, driver: Driver) -> None:
        self._run, self._driver = run, driver
        self._seconds_left = run.spec.timeout_seconds

    async def take(self, work: Callable[[], Awaitable[None]]) -> Ending | None:
        """Let the driver work. If it had to be stopped, return why.

        Whichever comes first decides: what a worker says once it is told to stop is no report.
        """
        stopped: Ending | None = None

        async def watch() -> None:
            nonlocal stopped
            stopped = await self._cancel_or_deadline()
            tasks.cancel_scope.deadline = anyio.current_time() + INTERRUPT_SECONDS
            await self._driver.interrupt()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await work()
            tasks.cancel_scope.cancel()
        return stopped

    async def _cancel_or_deadline(self) -> Ending:
        run = self._run
        while self._seconds_left > 0:
            if run.folder.stop.exists():
                return CANCELLED
            since = anyio.current_time()
            await anyio.sleep(min(_POLL_SECONDS, self._seconds_left))
            if not approvals.is_waiting(run.folder):
                self._seconds_left -= anyio.current_time() - since
        return failed(
            f"The worker was stopped at its deadline of {run.spec.timeout_seconds:g} s.",
            StopReason.TIMEOUT,
        )
