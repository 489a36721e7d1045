"""Any program: the prompt goes to its stdin, and exit code 0 means completed."""

from persona_tasks.contract.records import Ending
from persona_tasks.events.interpret import result_steps
from persona_tasks.events.steps import Step, parse_object
from persona_tasks.hosts.process import WorkerProcess
from persona_tasks.hosts.run import COMPLETED, Run, failed
from persona_tasks.settings import CommandWorker


class CommandDriver:
    def __init__(self, run: Run, worker: CommandWorker) -> None:
        self._run = run
        self._last_result: tuple[list[Step], int | None] = ([], None)
        if worker.output == "text":
            self._process = WorkerProcess(run, worker.command, on_data=run.account.add_output)
        else:
            self._process = WorkerProcess(run, worker.command, on_line=self._watch_for_result)

    async def work(self) -> None:
        await self._process.send(self._run.spec.prompt.encode())
        self._process.close_stdin()
        await self._process.exited.wait()

    async def interrupt(self) -> None:
        self._process.terminate()

    async def close(self) -> None:
        pass  # it has exited, or is about to be killed

    def ending(self) -> Ending:
        self._run.account.add(*self._last_result)
        if self._process.succeeded:
            return COMPLETED
        return failed(f"The worker {self._process.describe_exit()}. Read the transcript for why.")

    def _watch_for_result(self, line: bytes, seq: int | None) -> None:
        if b'"result"' in line and (steps := result_steps(parse_object(line) or {})):
            self._last_result = (steps, seq)
