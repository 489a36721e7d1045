"""Plays a recorded JSONL file as if a worker printed it."""

import codecs
import os
from typing import Annotated, ClassVar, Self

import anyio
from msgspec import Meta, structs
from zstandard import ZstdError

from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.session import Course, ending_at
from persona_tasks.contract.config import Text
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Channel
from persona_tasks.home import Home
from persona_tasks.runner import recording
from persona_tasks.runner.run import COMPLETED, Driver, Run, failed
from persona_tasks.runner.spool import LineSplitter
from persona_tasks.runner.worker import Worker, beside_settings, unavailable

_DAMAGED = failed("The compressed recording is damaged or cut short.", code=Code.INVALID)


class FixtureWorker(Worker, frozen=True, kw_only=True, tag="fixture"):
    default_description: ClassVar[str] = "Plays a recording, whatever the prompt"

    path: Text  # the JSONL file to play, one event a line
    delay_seconds: Annotated[float, Meta(ge=0, le=3600)] = 0  # a pause after each event

    def resolve(self, home: Home) -> Self:
        path = beside_settings(self.path, home)
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            raise unavailable("The recording is not a readable file. Check its path.")
        with path.open("rb") as file:
            if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                raise unavailable("The recording is UTF-16. Save it as UTF-8.")
        return structs.replace(self, path=str(path))

    def start(self, run: Run) -> Driver:
        return FixtureDriver(run, self)


class FixtureDriver:
    def __init__(self, run: Run, worker: FixtureWorker) -> None:
        self._run = run
        self._delay_seconds = worker.delay_seconds
        self._file = open(worker.path, "rb")  # noqa: SIM115 - closed in `close`
        self._playing = anyio.CancelScope()
        self._course = Course()
        self._is_damaged = False

    async def work(self) -> None:
        spool, account = self._run.spool, self._run.account
        splitter, blocks = LineSplitter(spool), recording.blocks(self._file)
        interpreter = Interpreter(is_replay=self._run.spec.is_replay)
        with self._playing:
            while True:
                try:
                    data = await anyio.to_thread.run_sync(next, blocks, b"")
                except ZstdError:
                    data, self._is_damaged = b"", True
                for line in splitter.feed(data):
                    self._run.monitor.note_event()
                    steps = interpreter.steps(line)
                    self._course.add(steps)
                    account.add(steps, spool.add(Channel.STDOUT, line))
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
        if self._is_damaged:
            return _DAMAGED
        if not self._run.spec.is_replay:
            return COMPLETED
        course = self._course
        ending = ending_at(course.stop)
        return structs.replace(ending, started_at=course.started_at, ended_at=course.ended_at)
