"""Any agent that speaks the Agent Client Protocol on stdio, driven by the official SDK."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any, cast

import acp
import anyio
from acp import schema
from msgspec import structs

from persona_tasks.capture.formats.provider_limits import limit_in
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Delivery, Status, StopReason
from persona_tasks.runner.drivers.acp import dialects, questions, terminals
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.drivers.acp.permissions import Permissions
from persona_tasks.runner.drivers.acp.session import AgentSession
from persona_tasks.runner.drivers.acp.transport import Transport
from persona_tasks.runner.run import (
    CANCELLED,
    COMPLETED,
    CUT_SHORT,
    KEY_REFUSED,
    Run,
    at_limit,
    failed,
)
from persona_tasks.runner.worker import AgentWorker

# The SDK reports a reply of the wrong shape with pydantic's ValidationError, a ValueError.
_AGENT_ERRORS = (acp.RequestError, ConnectionError, ValueError)
_AUTH_REQUIRED = -32000
# Agents trim a prompt as JavaScript does, and take one that then starts so for a command.
_LIKE_A_COMMAND = re.compile(r"[\s\ufeff]*[/$!]")
_JOBS_POLL_SECONDS = 0.2
_GAVE_UP = failed("The worker gave up when it was denied a permission.")
_STEER_SECONDS, _STEER_AGAIN_SECONDS = 30, 2

_ENDINGS = {
    "end_turn": COMPLETED,
    "cancelled": CANCELLED,
    "max_tokens": CUT_SHORT,
    "max_turn_requests": failed("The worker reached its step limit.", StopReason.MAX_TURN_REQUESTS),
    "refusal": failed("The worker refused the task.", StopReason.REFUSAL),
}


def unless_silent(run: Run, ending: Ending) -> Ending:
    """Agents end a turn normally after all kinds of trouble, but then have nothing to say."""
    if ending == COMPLETED and run.spec.prompt and not run.account.report().strip():
        return failed("The worker ended its turn without a message. Read the transcript for why.")
    return ending


def _as_text(prompt: str) -> schema.TextContentBlock:
    lead = "Task:\n" if _LIKE_A_COMMAND.match(prompt) else ""
    return schema.TextContentBlock(type="text", text=lead + prompt)


class _Client:
    """What the SDK calls when the agent asks for something."""

    def __init__(self, run: Run, *, has_terminals: bool) -> None:
        self.permissions = Permissions(run)
        self.request_permission = self.permissions.request_permission
        self.terminals = terminals.Terminals(run) if has_terminals else None
        self.served = (questions.METHOD, *(terminals.METHODS if has_terminals else ()))
        self._run = run

    async def ext_method(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        if self.terminals and method in terminals.METHODS:
            return await self.terminals.serve(method, params)
        return await questions.answer(self._run, self.permissions, params)


class AcpDriver:
    def __init__(self, run: Run, worker: AgentWorker, command: Sequence[str], dialect: Dialect):
        self._run = run
        self._client = client = _Client(
            run, has_terminals=dialect.needs_terminals and worker.permissions != "deny"
        )
        self._transport = Transport(
            run,
            client.terminals.around(command) if client.terminals else command,
            dialect,
            served=client.served,
            observe=client.permissions.observe,
            descriptors=[client.terminals.servers_end.detach()] if client.terminals else [],
        )
        self.process = self._transport.process
        self._agent = acp.connect_to_agent(cast(acp.Client, client), self._transport)
        self._session = AgentSession(run, worker, self._agent, self._transport)
        self._waiting = anyio.CancelScope()  # for the handshake, or for background jobs
        self._is_interrupted = self._is_in_turn = self._can_steer = self._has_lost_jobs = False
        self._steer_after = 0.0
        self._stop_reason: str | None = None
        self._error: Exception | None = None
        run.monitor.read_logs = lambda: self._dialect.read_logs()

    @property
    def session_id(self) -> str | None:
        return self._session.session_id

    async def work(self) -> None:
        seconds = self._run.spec.worker.startup_timeout_seconds
        self._waiting.deadline = anyio.current_time() + seconds
        try:
            with self._waiting:
                await self._shake_hands()
        except (*_AGENT_ERRORS, TaskError) as error:
            self._error = error
        if self._error or self._waiting.cancel_called:
            return
        if self._run.spec.prompt:
            await self.next_turn([self._run.spec.prompt])
        else:
            self._stop_reason = "end_turn"

    def can_go_on(self) -> bool:
        ending = unless_silent(self._run, self.turn_ending())
        return ending == COMPLETED or (ending == _GAVE_UP and self._run.inbox.has_waiting)

    async def next_turn(self, texts: Sequence[str]) -> None:
        self._stop_reason, self._is_in_turn = None, True
        self._client.permissions.denial_stands = False
        self._dialect.begin_turn()
        self._run.monitor.note_event()
        try:
            prompt = list(map(_as_text, texts))
            reply = await self._agent.prompt(session_id=str(self.session_id), prompt=[*prompt])
            self._stop_reason = reply.stop_reason
        except _AGENT_ERRORS as error:
            self._error = error
        finally:
            self._is_in_turn = False
        await self._run.monitor.meter()
        if self.turn_ending() == COMPLETED and not self._is_interrupted:
            self._waiting = anyio.CancelScope()
            with self._waiting:
                await self._wait_for_jobs()

    async def steer(self, text: str) -> Delivery:
        is_due = anyio.current_time() > self._steer_after and not self._is_interrupted
        if not (self._can_steer and self._is_in_turn and is_due):
            return Delivery.QUEUED
        request = {
            "sessionId": self.session_id,
            "prompt": [{"type": "text", "text": _as_text(text).text}],
            # Or an agent whose turn has just ended starts another, of which we would not know.
            "_meta": {"steering": {"idleBehavior": "promptRequired"}},
        }
        try:
            with anyio.fail_after(_STEER_SECONDS):
                reply: object = await self._agent.ext_method("session/steering", request)
        except acp.RequestError:
            reply, self._can_steer = {"outcome": "failed"}, False
        except (ConnectionError, TimeoutError):
            return Delivery.UNKNOWN
        match reply:
            case {"outcome": "injected" | "startedNewTurn"}:
                return Delivery.STEERED
            case {"outcome": "promptRequired" | "failed"}:
                self._steer_after = anyio.current_time() + _STEER_AGAIN_SECONDS
                return Delivery.QUEUED
        return Delivery.UNKNOWN

    async def interrupt(self) -> None:
        self._waiting.cancel()
        self._is_interrupted = self._client.permissions.is_closed = True
        if self.session_id is not None:
            with contextlib.suppress(ConnectionError):
                await self._agent.cancel(session_id=self.session_id)

    async def close(self) -> None:
        self._client.permissions.is_closed = True
        if self.session_id is None:
            self.process.terminate()
        elif self._session.can_close:
            with contextlib.suppress(*_AGENT_ERRORS):  # its reply is in the spool
                await self._agent.close_session(session_id=self.session_id)
        self.process.close_stdin()
        with anyio.move_on_after(1):
            await self.process.exited.wait()

    def ending(self) -> Ending:
        self._dialect.finish()
        if self.session_id and self._dialect.session_cost_usd:
            self._session.keep(self._dialect.session_cost_usd)
        return unless_silent(self._run, self.turn_ending())

    def turn_ending(self) -> Ending:
        """How the latest turn ended."""
        ending = self._dialect.judge(self._as_told())
        if ending == COMPLETED and self._has_lost_jobs:
            return failed(f"The worker {self.process.describe_exit()} before its jobs had ended.")
        if ending in (COMPLETED, CANCELLED) and self._client.permissions.denial_stands:
            return _GAVE_UP
        if ending.status is Status.FAILED and ending.limit:
            return structs.replace(ending, limit=self._dialect.with_reset(ending.limit))
        return ending

    @property
    def _dialect(self) -> Dialect:
        return self._transport.dialect

    def _as_told(self) -> Ending:
        error, spec = self._error, self._run.spec
        if self._stop_reason:
            return _ENDINGS[self._stop_reason]
        if isinstance(error, TaskError):
            return failed(error.message, code=error.code)
        if isinstance(error, ConnectionError):
            what = self.process.describe_exit()
        elif isinstance(error, acp.RequestError):
            if limit := limit_in(error.to_error_obj()):
                return at_limit(limit)
            what = "answered with an error"
            if error.code == _AUTH_REQUIRED and self._transport.has_prompted:
                return KEY_REFUSED
        elif error:
            what = "sent a reply that is not valid ACP"
        else:
            seconds = spec.worker.startup_timeout_seconds
            what = f"stayed silent for {seconds:g} s (startup_timeout_seconds)"
        if self.session_id is None and spec.resumed_session_id:
            return failed(
                f"The worker {what} when asked to resume. Delegate again without afterTaskId.",
                code=Code.RESUME_UNAVAILABLE,
            )
        if not self._transport.has_prompted:
            return failed(
                f"The worker {what} at the ACP handshake. Check its command and sign-in.",
                code=Code.HOST_UNAVAILABLE,
            )
        return failed(f"The worker {what} without ending its turn. Read the transcript for why.")

    async def _shake_hands(self) -> None:
        abilities = schema.ClientCapabilities.model_validate(
            {"terminal": bool(self._client.terminals), "elicitation": {"form": {}}}
        )
        hello = await self._agent.initialize(acp.PROTOCOL_VERSION, abilities)
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise TaskError(
                Code.HOST_UNAVAILABLE,
                f"The worker speaks version {hello.protocol_version} of ACP, and persona-tasks "
                f"speaks version {acp.PROTOCOL_VERSION}. Upgrade the older of the two.",
            )
        if type(self._dialect) is Dialect and hello.agent_info:
            self._transport.dialect = dialects.of_agent(hello.agent_info.name)(self._run)
        match hello.field_meta:
            case {"steering": {"supported": True}}:
                self._can_steer = True
        await self._session.open(hello)
        self._dialect.session_id = self.session_id

    async def _wait_for_jobs(self) -> None:
        """A message does not wait for them, since it may be about a job that never ends."""
        run, own = self._run, self._client.terminals
        try:
            while job := self._dialect.running_job() or (
                own and next(iter(own.running.values()), "")
            ):
                run.monitor.awaited_job = job
                self._has_lost_jobs = self.process.exited.is_set()
                if run.inbox.has_waiting or self._has_lost_jobs:
                    return
                await anyio.sleep(_JOBS_POLL_SECONDS)
        finally:
            run.monitor.awaited_job = None
