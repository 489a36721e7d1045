"""Any agent that speaks the Agent Client Protocol on stdio, driven by the official SDK."""

import contextlib
import json
import math
from collections.abc import Sequence
from typing import Any, cast

import acp
import anyio
from acp.schema import (
    AllowedOutcome,
    DeniedOutcome,
    PermissionOption,
    RequestPermissionResponse,
    TextContentBlock,
    ToolCallUpdate,
)

from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Channel, Status, StopReason
from persona_tasks.events import acp as frames
from persona_tasks.events.steps import parse_object
from persona_tasks.hosts.process import WorkerProcess
from persona_tasks.hosts.run import COMPLETED, Run, failed

# The SDK reports a reply of the wrong shape with pydantic's ValidationError, a ValueError.
_AGENT_ERRORS = (acp.RequestError, ConnectionError, ValueError)
_MAX_UNANSWERED_REQUESTS = 256

ENDINGS = {
    "end_turn": COMPLETED,
    "cancelled": Ending(Status.CANCELLED, StopReason.CANCELLED),
    "max_tokens": failed("The worker reached its token limit.", StopReason.MAX_TOKENS),
    "max_turn_requests": failed("The worker reached its step limit.", StopReason.MAX_TURN_REQUESTS),
    "refusal": failed("The worker refused the task.", StopReason.REFUSAL),
}


class _Transport:
    """Stands between the SDK and the pipes, so that it sees only JSON-RPC that it must act on."""

    def __init__(self, run: Run, command: Sequence[str], environment: dict[str, str]) -> None:
        self._run = run
        self._deliver, self._inbox = anyio.create_memory_object_stream[dict[str, Any]](math.inf)
        self._awaited: dict[int, str] = {}
        self._unanswered = 0
        self.process = WorkerProcess(
            run, command, more_environment=environment, on_line=self._take, on_data=self._at_data
        )

    async def send(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            self._unanswered -= 1
        elif "id" in message:
            self._awaited[message["id"]] = message["method"]
        line = json.dumps(message, ensure_ascii=False, default=str).encode(errors="replace")
        self._run.spool.add(Channel.STDIN, line)
        self._run.spool.flush()
        await self.process.send(line + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        try:
            return await self._inbox.receive()
        except anyio.EndOfStream:
            return None

    async def close(self) -> None:
        self.process.close_stdin()

    def _take(self, line: bytes, seq: int | None) -> None:
        frame = parse_object(line) or frames.frame_after_noise(line)
        if frame is None or not frames.is_frame(frame):
            return
        if "id" not in frame:
            self._run.account.add(frames.steps(frame), seq)
        elif "method" in frame:
            if self._unanswered < _MAX_UNANSWERED_REQUESTS:
                self._unanswered += 1
                if frame["method"] != "session/request_permission":
                    frame["method"] = "unsupported"  # the SDK would fake success for some
                self._deliver.send_nowait(frame)
        elif type(frame["id"]) is int and (method := self._awaited.pop(frame["id"], None)):
            if "result" not in frame and not isinstance(frame.get("error"), dict):
                frame["error"] = {"code": -32603, "message": "malformed"}  # or the SDK's loop dies
            if method == "session/prompt":
                self._run.account.add(frames.steps(frame), seq)
                self._run.account.ending_seq = seq
            self._deliver.send_nowait(frame)

    def _at_data(self, data: bytes) -> None:
        if not data:
            self._deliver.close()


class _Permissions:
    """Answers the agent's requests as the owner's settings say. We offer nothing else."""

    def __init__(self, run: Run) -> None:
        self._run = run

    async def request_permission(
        self, session_id: str, tool_call: ToolCallUpdate, options: list[PermissionOption], **_: Any
    ) -> RequestPermissionResponse:
        policy = self._run.spec.worker.permissions
        verb = "allow" if policy == "allow" else "reject"
        offered = {option.kind: option.option_id for option in reversed(options)}
        choices = [offered[kind] for kind in offered if kind == f"{verb}_once"]
        choices += [offered[kind] for kind in offered if kind == f"{verb}_always"]
        answer = "allowed" if verb == "allow" and choices else "denied"
        why = f'permissions = "{policy}"'
        if policy == "ask":
            why += ', and nobody can be asked; set permissions = "allow" to grant such requests'
        self._run.spool.notice(
            "permission", f"Tool call {tool_call.tool_call_id[:200]} was {answer}: {why}."
        )
        if not choices:
            return RequestPermissionResponse(outcome=DeniedOutcome(outcome="cancelled"))
        return RequestPermissionResponse(
            outcome=AllowedOutcome(outcome="selected", option_id=choices[0])
        )


class AcpDriver:
    def __init__(
        self, run: Run, command: Sequence[str], environment: dict[str, str] | None = None
    ) -> None:
        self.session_id: str | None = None
        self._run = run
        self._transport = _Transport(run, command, environment or {})
        self.process = self._transport.process
        self._agent = acp.connect_to_agent(cast(acp.Client, _Permissions(run)), self._transport)
        self._handshake = anyio.CancelScope()
        self._can_close = False
        self._stop_reason: str | None = None
        self._error: Exception | None = None

    async def work(self) -> None:
        self._handshake.deadline = (
            anyio.current_time() + self._run.spec.worker.startup_timeout_seconds
        )
        try:
            with self._handshake:
                await self._open_session()
            if self.session_id is not None and not self._handshake.cancel_called:
                prompt = TextContentBlock(type="text", text=self._run.spec.prompt)
                reply = await self._agent.prompt(session_id=self.session_id, prompt=[prompt])
                self._stop_reason = reply.stop_reason
        except _AGENT_ERRORS as error:
            self._error = error

    async def interrupt(self) -> None:
        self._handshake.cancel()
        if self.session_id is not None:
            with contextlib.suppress(ConnectionError):
                await self._agent.cancel(session_id=self.session_id)

    async def close(self) -> None:
        if self.session_id is None:
            self.process.terminate()
        elif self._can_close:
            with contextlib.suppress(*_AGENT_ERRORS):
                await self._agent.close_session(session_id=self.session_id)
        self.process.close_stdin()
        with anyio.move_on_after(1):
            await self.process.exited.wait()

    def ending(self) -> Ending:
        if self._stop_reason:
            return ENDINGS[self._stop_reason]
        if isinstance(self._error, ConnectionError):
            what = self.process.describe_exit()
        elif isinstance(self._error, acp.RequestError):
            what = "answered with an error"
        elif self._error:
            what = "sent a reply that is not valid ACP"
        else:
            seconds = self._run.spec.worker.startup_timeout_seconds
            what = f"stayed silent for {seconds:g} s (startup_timeout_seconds)"
        if self.session_id is None:
            return failed(
                f"The worker {what} at the ACP handshake. Check its command and sign-in.",
                code=Code.HOST_UNAVAILABLE,
            )
        return failed(f"The worker {what} without ending its turn. Read the transcript for why.")

    async def _open_session(self) -> None:
        hello = await self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        abilities = hello.agent_capabilities and hello.agent_capabilities.session_capabilities
        self._can_close = abilities is not None and abilities.close is not None
        session = await self._agent.new_session(cwd=self._run.spec.workspace, mcp_servers=[])
        self.session_id = session.session_id
        with contextlib.suppress(OSError):
            self._run.folder.session.touch(0o600)
            self._run.folder.session.write_text(json.dumps(session.session_id))
