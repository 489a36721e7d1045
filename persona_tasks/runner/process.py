"""The worker's process, as the runner holds it: every line it prints is spooled first."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

import anyio
import psutil

from persona_tasks.contract.terms import Channel
from persona_tasks.runner.run import Run
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.runner.sandbox.plan import Command
from persona_tasks.runner.spool import LineSplitter
from persona_tasks.system.processes import end_all

_READ_BYTES = 256 * 1024
_DRAIN_SECONDS = 5
_SIGNALLED = 128  # bubblewrap exits with this plus the signal that killed the worker


class WorkerProcess:
    """`on_line` gets each stdout line with its seq; `on_data` the raw stream, then no bytes.

    `descriptors` are handed over to the worker.
    """

    def __init__(
        self,
        run: Run,
        command: Sequence[str],
        *,
        more_environment: dict[str, str] | None = None,
        cwd: Path | None = None,
        descriptors: Sequence[int] = (),
        on_line: Callable[[bytes, int | None], None] | None = None,
        on_data: Callable[[bytes], None] | None = None,
    ) -> None:
        self.exited = anyio.Event()
        self._run, self._spool = run, run.spool
        self._sending = anyio.Lock()
        environment = (more_environment or {}) | run.spec.environment
        start = os.path.abspath(cwd or run.spec.workspace)
        self._command = Command(list(command), environment, start)
        if plan := run.spec.sandbox:
            self._command = enforcing.command(plan, run.folder, command, environment, start)
        self._process = subprocess.Popen(
            self._command.arguments,
            cwd=self._command.cwd,
            env=self._command.environment,
            pass_fds=(*self._command.descriptors, *descriptors),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # so that the worker's `kill 0` spares the runner
        )
        for descriptor in descriptors:
            os.close(descriptor)
        assert self._process.stdin
        self._stdin = self._process.stdin
        os.set_blocking(self._stdin.fileno(), False)
        run.tasks.start_soon(self._attend, on_line, on_data)

    def describe_exit(self) -> str:
        code = self._process.returncode
        if code is None:
            return "closed its output"
        if self._command.status_fd and code - _SIGNALLED in signal.valid_signals():
            return f"was killed by signal {code - _SIGNALLED}, or exited with code {code}"
        return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"

    @property
    def succeeded(self) -> bool:
        return self._process.returncode == 0

    async def send(self, data: bytes) -> None:
        """Write to stdin. A worker that has stopped reading is judged by how it exits."""
        async with self._sending:
            with contextlib.suppress(BrokenPipeError, anyio.ClosedResourceError):
                while data and not self._stdin.closed:
                    await anyio.wait_writable(self._stdin)
                    data = data[self._stdin.write(data) or 0 :]

    def close_stdin(self) -> None:
        if not self._stdin.closed:
            anyio.notify_closing(self._stdin)
            self._stdin.close()

    def terminate(self) -> None:
        # Not Popen.terminate: that may reap the worker, which is `_wait`'s job.
        if self._process.returncode is None:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(self._process.pid)
                # bubblewrap passes no signal on. The worker is the oldest process within it.
                while self._command.status_fd and process.name() == "bwrap" and process.children():
                    process = min(process.children(), key=lambda it: (it.create_time(), it.pid))
                process.terminate()

    async def _attend(
        self,
        on_line: Callable[[bytes, int | None], None] | None,
        on_data: Callable[[bytes], None] | None,
    ) -> None:
        process = self._process
        assert process.stdout and process.stderr
        async with anyio.create_task_group() as pumps:
            pumps.start_soon(self._pump, process.stdout, Channel.STDOUT, on_line, on_data)
            pumps.start_soon(self._pump, process.stderr, Channel.STDERR, None, None)
            await anyio.to_thread.run_sync(self._wait, abandon_on_cancel=True)
            if process.returncode == 1 and self._command.never_reached_worker():
                self._run.start_failed.set()
            self.exited.set()
            self.close_stdin()
            # A leftover would hold the pipes open for ever.
            await anyio.to_thread.run_sync(end_all, self._run.workers_processes)
            pumps.cancel_scope.deadline = anyio.current_time() + _DRAIN_SECONDS

    def _wait(self) -> None:
        """Wait for the worker, and meanwhile reap the orphans that the runner has adopted."""
        while self._process.returncode is None:
            pid, status = os.wait()
            if pid == self._process.pid:
                self._process.returncode = os.waitstatus_to_exitcode(status)

    async def _pump(
        self,
        pipe: IO[bytes],
        channel: Channel,
        on_line: Callable[[bytes, int | None], None] | None,
        on_data: Callable[[bytes], None] | None,
    ) -> None:
        splitter = LineSplitter(self._spool)

        def take(data: bytes) -> None:
            if on_line or not self._spool.is_full:
                lines = [(line, self._spool.add(channel, line)) for line in splitter.feed(data)]
                self._spool.flush()
                if on_line:
                    for line, seq in lines:
                        on_line(line, seq)
            if on_data:
                on_data(data)

        try:
            while True:
                await anyio.wait_readable(pipe)
                if not (data := os.read(pipe.fileno(), _READ_BYTES)):
                    break
                self._run.monitor.note_event()
                take(data)
        finally:
            take(b"")
