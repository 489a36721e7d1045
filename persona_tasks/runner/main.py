"""The small detached process that holds one worker's pipes, so that the daemon can come and go.

It inherits the run's lock, reads its spec from stdin, and writes only inside the run's folder.
"""

import contextlib
import json
import logging
import os
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
import msgspec
import psutil

from persona_tasks.capture.formats.account import Account
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Status
from persona_tasks.runner import temp_link
from persona_tasks.runner.checks.attempts import Checks
from persona_tasks.runner.drivers import AnyWorker
from persona_tasks.runner.flooding import give_way_in_a_flood
from persona_tasks.runner.folder import SPEC_VERSION, RunFolder, Spec
from persona_tasks.runner.inbox import Inbox
from persona_tasks.runner.monitor import Monitor
from persona_tasks.runner.run import CANCELLED, Run, failed
from persona_tasks.runner.sandbox import guarded
from persona_tasks.runner.scrubbing import scrub
from persona_tasks.runner.spool import SpoolWriter
from persona_tasks.runner.turns import INTERRUPT_SECONDS, take_turns
from persona_tasks.runner.worker import Worker
from persona_tasks.system import disk
from persona_tasks.system.logs import log_to
from persona_tasks.system.processes import descendants, end_all
from persona_tasks.system.redaction import Redactor

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_PID_SCAN_SECONDS = 3
_CLOSE_SECONDS = 5
_END_BYTES = 8192
_NO_SANDBOX = failed(
    "The worker could not be started in its sandbox. Read the transcript for why, and check its "
    "command and the workspace.",
    code=Code.HOST_UNAVAILABLE,
)


def main() -> None:
    # Reached from the working folder, so that the home can be renamed under it.
    folder = RunFolder(Path("..", Path(sys.argv[1]).name))
    log_to(folder.log, also_stderr=False)
    spec = msgspec.convert(json.load(sys.stdin.buffer), Spec[AnyWorker])
    if spec.version != SPEC_VERSION:
        sys.exit(f"this runner reads spec {SPEC_VERSION}, not {spec.version}: restart the daemon")
    if folder.claim.exists():
        return
    disk.adopt_orphans()
    # As the system shuts down, end the worker and say so instead of vanishing.
    signal.signal(signal.SIGTERM, lambda *_: folder.stop.touch(0o600))
    # The end record's space is taken now, so that a disk that fills cannot refuse it.
    with disk.replacing(folder.end) as end_fd:
        disk.write_at(end_fd, b" " * _END_BYTES, 0)
        redactor = Redactor(spec.secrets)
        spool = SpoolWriter(folder.spool, spec.spool_bytes, redactor)
        _claim(folder, spec.most_seconds)
        try:
            ending = anyio.run(_run, spec, folder, spool)
        finally:
            end_all(descendants)
            _reap()
        guarded.move_aside(folder, Redactor(spec.secrets))
        scrub(folder, spec.secrets)
        ending = msgspec.structs.replace(
            ending, redactions=redactor.count, moved_aside=guarded.moved_aside(folder)
        )
        disk.write_at(end_fd, msgspec.json.encode(ending), 0)


def _reap() -> None:
    """Leave no zombie: in a container, process 1 may never collect one."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _claim(folder: RunFolder, time_limit: float) -> None:
    """Without a claim the daemon says that no worker started, so it must survive a power cut."""
    disk.write_new(folder.claim, [str(time_limit).encode()])
    disk.sync_folder(folder.path)


async def _run(spec: Spec[Worker], folder: RunFolder, spool: SpoolWriter) -> Ending:
    # Leaving this group waits until the worker's pipes have been read to their end.
    async with anyio.create_task_group() as tasks:
        account, inbox = Account(), Inbox(folder, spool)
        run = Run(spec, folder, spool, tasks, account, inbox, Monitor(spec, folder, account, inbox))
        if folder.stop.exists():
            return CANCELLED
        try:
            driver = spec.worker.start(run)
        except OSError as error:
            return failed(
                f"The worker could not be started ({error.strerror}). "
                "Check its command and the workspace.",
                code=Code.HOST_UNAVAILABLE,
            )
        checks = Checks(run, spec.check) if spec.check else None
        async with _chores(run):
            stopped = await take_turns(run, driver, checks)
        run.monitor.publish()  # so that no `send` waits for a worker that is leaving
        with anyio.move_on_after(INTERRUPT_SECONDS if stopped else _CLOSE_SECONDS):
            await driver.close()
        await anyio.to_thread.run_sync(end_all, descendants)
    await run.monitor.meter()
    ending = driver.ending()
    await run.monitor.meter()  # a driver may have read more of its logs
    if run.start_failed.is_set():
        ending = _NO_SANDBOX
    ending = stopped or ending
    if checks and checks.is_due and ending.status is Status.COMPLETED:
        async with _chores(run):
            await checks.attempt(may_repair=False)
    return _finish(run, ending)


@contextlib.asynccontextmanager
async def _chores(run: Run) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_record_pids, run.folder)
        tasks.start_soon(give_way_in_a_flood, run.spool)
        tasks.start_soon(temp_link.keep, run.folder)
        tasks.start_soon(_keep_flushing, run.spool)
        tasks.start_soon(run.monitor.keep_publishing)
        tasks.start_soon(run.monitor.keep_metering)
        yield
        tasks.cancel_scope.cancel()


async def _keep_flushing(spool: SpoolWriter) -> None:
    """A line that may begin a secret is held for a while, even if no other follows it."""
    while True:
        await anyio.sleep(_POLL_SECONDS)
        spool.flush()


async def _record_pids(folder: RunFolder) -> None:
    """Leave the daemon a list of what to kill, should this runner be killed first."""
    recorded: list[tuple[int, float]] = []
    while True:
        try:
            found = [(process.pid, process.create_time()) for process in descendants()]
            if found != recorded:
                draft = folder.pids.with_suffix(disk.TEMPORARY_SUFFIX)
                draft.touch(0o600)
                draft.write_bytes(msgspec.json.encode(found))
                draft.rename(folder.pids)
                recorded = found
        except psutil.NoSuchProcess:
            pass  # it ended during the scan
        except (psutil.Error, OSError):
            log.exception("cannot record the worker's processes")
        await anyio.sleep(_PID_SCAN_SECONDS)


def _finish(run: Run, ending: Ending) -> Ending:
    """Make events and report durable. Only then may the end record point at them."""
    spool, account, reading = run.spool, run.account, run.monitor.reading
    report = account.report() if ending.status is Status.COMPLETED else b""
    report = Redactor(run.spec.secrets).redact(report)
    if report and account.report_is_cut:
        spool.note_gap(Code.SPOOL_CAPACITY, "The report was cut at its size limit.")
    spool.close()
    gap = spool.gap
    if report:
        try:
            with disk.replacing(run.folder.report) as fd:
                disk.write_at(fd, report, 0)
        except OSError:
            log.exception("cannot store the report")
            report, gap = b"", Code.STORAGE
    return msgspec.structs.replace(
        ending,
        usage=reading.total,
        model=account.meter.model,
        usage_by_model={}
        if reading.by_model.keys() <= {account.meter.model or ""}
        else reading.by_model,
        max_cost_usd=run.spec.max_cost_usd,
        deliveries=run.inbox.deliveries,
        ending_seq=account.ending_seq,
        event_count=spool.event_count,
        has_report=bool(report),
        gap=gap,
    )


if __name__ == "__main__":
    main()
