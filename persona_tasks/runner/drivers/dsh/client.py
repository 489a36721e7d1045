"""DeepSeek Harness: ACP for control, and its own log for the full record and the true end."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

import anyio

from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.runner.drivers.acp.client import AcpDriver, unless_silent
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.drivers.dsh.log import FollowedLog
from persona_tasks.runner.run import COMPLETED, CUT_SHORT, Run, at_limit, failed
from persona_tasks.runner.worker import AgentWorker

_PATCH = Path(__file__).with_name("dsh.patch.yml")
_POLL_SECONDS = 0.2
_LOG_APPEARS_SECONDS = 10
_TURN_ENDINGS = {"completed": COMPLETED, "max-tokens": CUT_SHORT}


class _Dsh(Dialect):
    needs_terminals = False

    def environment(self) -> dict[str, str]:
        return {
            # A shared DSH_HOME would give the worker its parent's instructions and tools.
            "DSH_HOME": str(self.run.folder.home.resolve() / "dsh"),
            "DSH_TELEMETRY_DISABLED": "1",
            # DSH unpacks some 80 MB of itself, which need not be kept with its session.
            "PKG_NATIVE_CACHE_PATH": str(self.run.folder.cache.resolve()),
            # Its sandbox has an empty /tmp, without TMPDIR in it. Bash expands this as it starts.
            "BASH_ENV": '$(test -d "$TMPDIR" || mkdir -p "$TMPDIR")',
        }


class DshDriver:
    def __init__(self, run: Run, worker: AgentWorker) -> None:
        dialect, profile = _Dsh(run), () if "--profile" in worker.command else ("--profile", "acp")
        self._run = run
        self._log = FollowedLog(
            run, Path((dialect.environment() | run.spec.environment)["DSH_HOME"])
        )
        command = (*worker.command, *profile, "--patch", str(_PATCH))
        self._acp = AcpDriver(run, worker, command, dialect)
        self.steer = self._acp.steer
        self._waiting_for_jobs = anyio.CancelScope()
        self._settled = False

    async def work(self) -> None:
        await self._through_its_jobs(self._acp.work)

    def can_go_on(self) -> bool:
        is_whole = self._settled and not self._log.problem
        return is_whole and self._log.last_reason == "completed" and self._acp.can_go_on()

    async def next_turn(self, texts: Sequence[str]) -> None:
        self._settled, self._log.last_reason = False, None
        self._waiting_for_jobs = anyio.CancelScope()
        await self._through_its_jobs(partial(self._acp.next_turn, texts))

    async def interrupt(self) -> None:
        self._waiting_for_jobs.cancel()
        await self._acp.interrupt()

    async def close(self) -> None:
        await self._acp.close()  # `session/close` makes DSH flush its log

    def ending(self) -> Ending:
        self._read_log()
        self._log.finish()
        self._run.account.ending_seq = self._log.last_ending_seq or self._run.account.ending_seq
        ending = self._acp.turn_ending()
        if self._log.limit:
            return at_limit(self._log.limit)
        if ending != COMPLETED or not self._run.spec.prompt:
            return ending
        if self._log.problem:
            self._run.spool.note_gap(Code.HOST_UNAVAILABLE, self._log.problem)
            return failed(self._log.problem, code=Code.HOST_UNAVAILABLE)
        if not self._settled:
            return failed(f"DSH {self._acp.process.describe_exit()} before its jobs had ended.")
        # Over ACP, a blocked or aborted turn looks normal, and later turns get no reply.
        ending = _TURN_ENDINGS.get(self._log.last_reason or "") or failed(
            "DSH's last turn did not end normally. Read structuredResultDocumentId for why."
        )
        return unless_silent(self._run, ending)

    async def _through_its_jobs(self, turn: Callable[[], Awaitable[None]]) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow_log)
            await turn()
            if self._acp.turn_ending() == COMPLETED and self._run.spec.prompt:
                with self._waiting_for_jobs:
                    await self._wait_until_settled()
            tasks.cancel_scope.cancel()

    async def _wait_until_settled(self) -> None:
        """A background or timed-out command outlives the turn, and then starts another."""
        give_up_at = anyio.current_time() + _LOG_APPEARS_SECONDS
        while True:
            has_exited = self._acp.process.exited.is_set()
            self._read_log()
            if not self._log.was_found and (has_exited or anyio.current_time() > give_up_at):
                self._log.problem = "DSH wrote no session log, so its outcome cannot be checked."
            # A message does not wait for the jobs, since it may be about one that never ends.
            has_message = self._run.inbox.has_waiting and self._log.is_between_turns
            self._settled = self._log.is_settled or has_message
            self._run.monitor.awaited_job = None if self._settled else "A background job"
            if self._settled or self._log.problem or has_exited:
                return
            await anyio.sleep(_POLL_SECONDS)

    async def _follow_log(self) -> None:
        while True:
            self._read_log()
            await anyio.sleep(_POLL_SECONDS)

    def _read_log(self) -> None:
        if self._acp.session_id is not None:
            self._log.read(self._acp.session_id)
