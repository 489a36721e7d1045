"""A runner's side of a check: when it may run, its limits, and what an agent is told of it."""

import contextlib
import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator

import anyio
import msgspec
import psutil
from msgspec import structs

from persona_tasks.contract import ids
from persona_tasks.contract.approvals import Approval
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.terms import CheckState
from persona_tasks.runner.approvals import Decision
from persona_tasks.runner.asking import ask_owner
from persona_tasks.runner.checks import log as check_log
from persona_tasks.runner.checks.log import Attempt, Verdict
from persona_tasks.runner.folder import CheckSpec, content
from persona_tasks.runner.identity import CHECK_MODULE
from persona_tasks.runner.run import Run
from persona_tasks.system.processes import end_all
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.tokens import mask

log = logging.getLogger(__name__)

MOST_OUTPUT_BYTES = 8 * MIB

_POLL_SECONDS = 0.1
_READ_BYTES = 256 * 1024
_TOLD_CHARS = 8000
_CANCELLED = Verdict(problem="The task was cancelled during its check.")
_REPAIR = """\
The check of your work failed with exit code {exit_code}. It ran this on a copy of the workspace:

{command}

The end of its output:

{output}

Find the cause and fix it, then report again."""


class Checks:
    def __init__(self, run: Run, spec: CheckSpec) -> None:
        self.is_due = True  # the worker's latest turn has not been checked
        self._run, self._spec = run, spec
        self._count = self._repairs = 0
        self._is_allowed = not spec.needs_approval

    @property
    def may_repair(self) -> bool:
        return self._repairs < self._spec.repairs

    async def attempt(self, *, may_repair: bool) -> str | None:
        """Check the work as it is. Returns the agent's next turn, if there is to be one."""
        run, output, redactor = self._run, bytearray(), Redactor(self._run.spec.secrets)
        report = Redactor(run.spec.secrets).redact(run.account.report())
        self.is_due = False
        if not (verdict := await self._obstacle()):
            self._count += 1
            self._record(Attempt(self._count, CheckState.RUNNING))
            with run.monitor.excusing_silence():
                verdict = await self._verdict(report, output)
        state = CheckState.FAILED if verdict.exit_code else CheckState.PASSED
        state = CheckState.BROKEN if verdict.problem else state
        text = redactor.redact(bytes(output)).decode(errors="replace").replace("\0", "\ufffd")
        ended = Attempt(self._count, state, verdict.exit_code, None, text.encode(), redactor.count)
        is_repaired = may_repair and state is CheckState.FAILED
        problem = verdict.problem and redactor.text(verdict.problem)
        self._record(
            structs.replace(ended, problem=problem, report=report if is_repaired else None)
        )
        run.spool.notice("check", problem or f"The check {state}: exit code {verdict.exit_code}.")
        if not is_repaired:
            return None
        self._repairs += 1
        told = mask(text[-2 * _TOLD_CHARS :])[-_TOLD_CHARS:]
        return _REPAIR.format(exit_code=verdict.exit_code, command=self._spec.command, output=told)

    def _record(self, attempt: Attempt) -> None:
        try:
            check_log.append(self._run.folder.checks, attempt)
        except OSError:  # the card then says that the check is broken
            log.exception("cannot store a check")

    async def _obstacle(self) -> Verdict | None:
        """Outside the sandbox a persona's command would run with all of the owner's rights."""
        run, stop = self._run, self._run.folder.stop
        why = ""
        if not (self._is_allowed or stop.exists()):
            seconds = run.spec.worker.approval_timeout_seconds
            approval = Approval(
                approval_id=ids.mint("approval"),
                task_id=run.folder.path.name,
                title="Run the task's check outside the sandbox",
                detail=self._spec.command,
                left_out_chars=0,
                expires_at=ids.now() + int(seconds * 1000),
            )
            decision, why = await ask_owner(run, approval, stop.exists)
            self._is_allowed = decision is not Decision.DENIED
        if stop.exists():
            return _CANCELLED
        return None if self._is_allowed else Verdict(problem=f"The check was denied {why}.")

    async def _verdict(self, report: bytes, output: bytearray) -> Verdict:
        run, folder = self._run, self._run.folder.check
        try:
            folder.end.unlink(missing_ok=True)
            folder.report.write_bytes(report)
            with _paused(run.workers_processes()), self._started() as process:
                cut = await self._follow(process, output)
                await anyio.to_thread.run_sync(end_all, lambda: _tree_of(process.pid))
        except OSError as error:
            return Verdict(problem=f"The check could not be started ({error.strerror}).")
        try:
            return cut or msgspec.json.decode(content(folder.end), type=Verdict)
        except msgspec.DecodeError:
            return Verdict(problem="The check was killed.")

    @contextlib.contextmanager
    def _started(self) -> Iterator["subprocess.Popen[bytes]"]:
        command = [
            sys.executable,
            "-P",
            "-m",
            CHECK_MODULE,
            os.path.realpath(self._run.folder.path),
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin
            self._run.spared.add(process.pid)
            with process.stdin:
                process.stdin.write(json.dumps(msgspec.to_builtins(self._spec)).encode())
            yield process
        self._run.spared.clear()

    async def _follow(
        self, process: "subprocess.Popen[bytes]", output: bytearray
    ) -> Verdict | None:
        """Read its output to the end. Returns why it was cut, if it was."""
        assert process.stdout
        seconds = self._spec.timeout_seconds
        with anyio.move_on_after(seconds):
            while not self._run.folder.stop.exists():
                with anyio.move_on_after(_POLL_SECONDS):
                    await anyio.wait_readable(process.stdout)
                    if not (data := os.read(process.stdout.fileno(), _READ_BYTES)):
                        return None
                    output += data
                if len(output) > MOST_OUTPUT_BYTES:
                    # At the end of a line, so that no half of a secret escapes its redaction.
                    del output[output.rfind(b"\n", 0, MOST_OUTPUT_BYTES) + 1 :]
                    most = MOST_OUTPUT_BYTES // MIB
                    return Verdict(problem=f"The check was stopped at {most} MiB of output.")
            return _CANCELLED
        return Verdict(problem=f"The check was stopped at its deadline of {seconds:g} s.")


@contextlib.contextmanager
def _paused(processes: list[psutil.Process]) -> Iterator[None]:
    """So that nothing which an agent left running changes what is being checked."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.suspend()
    try:
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.resume()


def _tree_of(pid: int) -> list[psutil.Process]:
    try:
        return [*(process := psutil.Process(pid)).children(recursive=True), process]
    except psutil.NoSuchProcess:
        return []
