"""Any program: the prompt goes to its stdin, and exit code 0 means completed."""

from typing import ClassVar, Literal

from persona_tasks.capture.formats.interpret import RESULT, Interpreter
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.contract.records import Ending
from persona_tasks.runner.process import WorkerProcess
from persona_tasks.runner.run import COMPLETED, Driver, Run, failed
from persona_tasks.runner.worker import ProgramWorker


class CommandWorker(ProgramWorker, frozen=True, kw_only=True, tag="command"):
    default_description: ClassVar[str] = "A program that reads the prompt"

    # with `text`, stdout is the report; with `jsonl`, the `result` of the last line whose `type` is
    # `result`, or else the last message in a known agent's format
    output: Literal["text", "jsonl"] = "text"

    @property
    def can_report_usage(self) -> bool:
        return self.output == "jsonl"

    def start(self, run: Run) -> Driver:
        return CommandDriver(run, self)


class CommandDriver:
    def __init__(self, run: Run, worker: CommandWorker) -> None:
        self._run = run
        self._interpreter = Interpreter()
        self._last_result: tuple[list[Step], int | None] = ([], None)
        if worker.output == "text":
            self._process = WorkerProcess(run, worker.command, on_data=run.account.add_output)
        else:
            self._process = WorkerProcess(run, worker.command, on_line=self._read)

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

    def _read(self, line: bytes, seq: int | None) -> None:
        """The last result line counts. Without one, an agent's own format gives the report."""
        steps = self._interpreter.steps(line)
        if any((step.role, step.text) == (StepRole.ENDING, RESULT) for step in steps):
            self._last_result = (steps, seq)
        else:
            self._run.account.add(steps, seq)
