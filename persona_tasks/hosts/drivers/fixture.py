"""Plays a recorded JSONL file as if a worker printed it."""

import anyio

from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Channel
from persona_tasks.events.interpret import Interpreter
from persona_tasks.hosts.run import COMPLETED, Run
from persona_tasks.hosts.spool import LineSplitter
from persona_tasks.settings import FixtureWorker

_READ_BYTES = 256 * 1024


class FixtureDriver:
    def __init__(self, run: Run, worker: FixtureWorker) -> None:
        self._run = run
        self._delay_seconds = worker.delay_seconds
        self._file = open(worker.path, "rb")  # noqa: SIM115 - closed in `close`
        self._playing = anyio.CancelScope()

    async def work(self) -> None:
        spool, account = self._run.spool, self._run.account
        splitter, interpreter = LineSplitter(spool), Interpreter()
        with self._playing:
            while True:
                data = await anyio.to_thread.run_sync(self._file.read, _READ_BYTES)
                for line in splitter.feed(data):
                    account.add(interpreter.steps(line), spool.add(Channel.STDOUT, line))
                    if self._delay_seconds:
                        spool.flush()
                        await anyio.sleep(self._delay_seconds)
                spool.flush()
                if not data:
                    break

    async def interrupt(self) -> None:
        self._playing.cancel()

    async def close(self) -> None:
        self._file.close()

    def ending(self) -> Ending:
        return COMPLETED
