"""A worker's turns: the task's own, its messages and its repairs, until it has to be stopped."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import StopReason
from persona_tasks.runner.checks.attempts import Checks
from persona_tasks.runner.run import (
    CANCELLED,
    KEY_REFUSED,
    Conversation,
    Driver,
    Run,
    failed,
    over_cap,
)

INTERRUPT_SECONDS = 2

_POLL_SECONDS = 0.2
_REPORT_AGAIN = (
    "(When you are done, report on the whole task: only your last message is passed on.)"
)


async def take_turns(run: Run, driver: Driver, checks: Checks | None) -> Ending | None:
    """If the worker had to be stopped, say why."""
    turns = _Turns(run, driver)
    try:
        if not isinstance(driver, Conversation):
            return await turns.take(driver.work)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run.inbox.keep_reading, driver.steer)
            stopped = await turns.take(driver.work) or await _go_on(run, driver, turns, checks)
            tasks.cancel_scope.cancel()
        return stopped
    finally:
        run.inbox.close()


async def _go_on(
    run: Run, driver: Conversation, turns: "_Turns", checks: Checks | None
) -> Ending | None:
    """A message comes before a check, which then judges all of the work."""
    while True:
        await run.inbox.refresh()
        if not driver.can_go_on():
            break
        repair = None
        if checks and checks.may_repair and not run.inbox.has_waiting:
            repair = await checks.attempt(may_repair=True)
            await run.inbox.refresh()
        if not (repair or run.inbox.has_waiting):
            break
        await run.monitor.meter()
        if stopped := turns.reason_to_stop():
            return stopped
        texts = [repair] if repair else [str(await run.inbox.take()), _REPORT_AGAIN]
        if checks:
            checks.is_due = True
        run.account.begin_turn()
        if stopped := await turns.take(partial(driver.next_turn, texts)):
            return stopped
    return None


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
            stopped = await self._until_reason_to_stop()
            tasks.cancel_scope.deadline = anyio.current_time() + INTERRUPT_SECONDS
            await self._driver.interrupt()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            await work()
            tasks.cancel_scope.cancel()
        return stopped

    def reason_to_stop(self) -> Ending | None:
        run = self._run
        if run.folder.stop.exists():
            return CANCELLED
        if run.monitor.is_key_refused:
            return KEY_REFUSED
        if self._seconds_left <= 0:
            message = f"The worker was stopped at its deadline of {run.spec.timeout_seconds:g} s."
            return failed(message, StopReason.TIMEOUT)
        return over_cap(run) if run.monitor.is_over_cap else None

    async def _until_reason_to_stop(self) -> Ending:
        while not (stopped := self.reason_to_stop()):
            since = anyio.current_time()
            await anyio.sleep(min(_POLL_SECONDS, self._seconds_left))
            if not self._run.monitor.waits_for_person:
                self._seconds_left -= anyio.current_time() - since
        return stopped
