"""Any agent that speaks the Agent Client Protocol on stdio, driven by the official SDK."""

import contextlib
import json
import logging
import math
import re
import sqlite3
from collections.abc import Sequence
from typing import Any, cast

import acp
import anyio
import msgspec
from acp.schema import TextContentBlock

from persona_tasks.capture.formats import acp as frames
from persona_tasks.capture.formats.steps import parse_object
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code
from persona_tasks.contract.records import Ending
from persona_tasks.contract.terms import Channel, StopReason
from persona_tasks.runner.drivers.acp import opencode_history
from persona_tasks.runner.drivers.acp.permissions import Permissions
from persona_tasks.runner.folder import Session
from persona_tasks.runner.process import WorkerProcess
from persona_tasks.runner.run import CANCELLED, COMPLETED, Run, failed

log = logging.getLogger(__name__)

# The SDK reports a reply of the wrong shape with pydantic's ValidationError, a ValueError.
_AGENT_ERRORS = (acp.RequestError, ConnectionError, ValueError)
_MAX_UNANSWERED_REQUESTS = 256
_CODEX_NAME = "@agentclientprotocol/codex-acp"
_CODEX_CUT = b"Incomplete response returned, reason: max_output_tokens"
# Agents trim a prompt as JavaScript does, and take one that then starts so for a command.
_LIKE_A_COMMAND = re.compile(r"[\s\ufeff]*[/$!]")

ENDINGS = {
    "end_turn": COMPLETED,
    "cancelled": CANCELLED,
    "max_tokens": failed("The worker reached its token limit.", StopReason.MAX_TOKENS),
    "max_turn_requests": failed("The worker reached its step limit.", StopReason.MAX_TURN_REQUESTS),
    "refusal": failed("The worker refused the task.", StopReason.REFUSAL),
}


def unless_silent(run: Run, ending: Ending) -> Ending:
    """Agents end a turn normally after all kinds of trouble, but then have nothing to say."""
    if ending == COMPLETED and run.spec.prompt and not run.account.report().strip():
        return failed("The worker ended its turn without a message. Read the transcript for why.")
    return ending


def _as_text(prompt: str) -> TextContentBlock:
    lead = "Task:\n" if _LIKE_A_COMMAND.match(prompt) else ""
    return TextContentBlock(type="text", text=lead + prompt)


class _Transport:
    """Stands between the SDK and the pipes, so that it sees only JSON-RPC that it must act on."""

    def __init__(self, run: Run, command: Sequence[str], environment: dict[str, str]) -> None:
        self.permissions = Permissions(run)
        self.prompted_at: int | None = None  # what comes before is a loaded session's history
        self.has_failed = False
        self.was_cut = False
        self.is_codex = getattr(run.spec.worker, "preset", None) == "codex"
        self._run = run
        self._deliver, self._inbox = anyio.create_memory_object_stream[dict[str, Any]](math.inf)
        self._awaited: dict[int, str] = {}
        self._unanswered = 0
        # Codex would take the place of its databases from the project that it is started in.
        cwd = run.folder.temp if self.is_codex else None
        self.process = WorkerProcess(
            run,
            command,
            more_environment=environment,
            cwd=cwd,
            on_line=self._take,
            on_data=self._at_data,
        )

    async def send(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            self._unanswered -= 1
        elif "id" in message:
            self._awaited[message["id"]] = message["method"]
            if message["method"] == "session/prompt":
                self.prompted_at = self.prompted_at or ids.now()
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
        if self.is_codex and frames.is_unnamed_message(frame):
            self.was_cut |= self.has_failed and _CODEX_CUT in line
            return
        self.permissions.observe(frame)
        if "id" not in frame:
            if frame["method"] == "$/cancel_request":
                self._deliver.send_nowait(frame)
            elif self.prompted_at is not None:
                self._run.account.add(frames.steps(frame), seq)
                self.has_failed |= frames.is_system_error(frame)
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


class AcpDriver:
    def __init__(
        self, run: Run, command: Sequence[str], environment: dict[str, str] | None = None
    ) -> None:
        self.session_id: str | None = None
        self._run = run
        self._transport = _Transport(run, command, environment or {})
        self.process, self._permissions = self._transport.process, self._transport.permissions
        self._agent = acp.connect_to_agent(cast(acp.Client, self._permissions), self._transport)
        self._handshake = anyio.CancelScope()
        self._can_close = False
        self._is_opencode = getattr(run.spec.worker, "preset", None) == "opencode"
        self._protocol_version = acp.PROTOCOL_VERSION
        self._stop_reason: str | None = None
        self._error: Exception | None = None

    async def work(self) -> None:
        seconds = self._run.spec.worker.startup_timeout_seconds
        self._handshake.deadline = anyio.current_time() + seconds
        try:
            with self._handshake:
                await self._open_session()
            if self.session_id is not None and not self._run.spec.prompt:
                self._stop_reason = "end_turn"
            elif self.session_id is not None and not self._handshake.cancel_called:
                await self.next_turn(self._run.spec.prompt)
        except _AGENT_ERRORS as error:
            self._error = error

    def has_completed(self) -> bool:
        return unless_silent(self._run, self.turn_ending()) == COMPLETED

    async def next_turn(self, text: str) -> None:
        self._stop_reason = None
        try:
            reply = await self._agent.prompt(
                session_id=str(self.session_id), prompt=[_as_text(text)]
            )
            self._stop_reason = reply.stop_reason
        except _AGENT_ERRORS as error:
            self._error = error

    async def interrupt(self) -> None:
        self._handshake.cancel()
        self._permissions.is_closed = True
        if self.session_id is not None:
            with contextlib.suppress(ConnectionError):
                await self._agent.cancel(session_id=self.session_id)

    async def close(self) -> None:
        self._permissions.is_closed = True
        if self.session_id is None:
            self.process.terminate()
        elif self._can_close:
            with contextlib.suppress(*_AGENT_ERRORS):  # its reply is in the spool
                await self._agent.close_session(session_id=self.session_id)
        self.process.close_stdin()
        with anyio.move_on_after(1):
            await self.process.exited.wait()

    def ending(self) -> Ending:
        if self._is_opencode:
            self._consult_opencode()
        return unless_silent(self._run, self.turn_ending())

    def turn_ending(self) -> Ending:
        """How the prompt's own turn ended, by what came over ACP."""
        if self._protocol_version != acp.PROTOCOL_VERSION:
            return failed(
                f"The worker speaks version {self._protocol_version} of ACP, and persona-tasks "
                f"speaks version {acp.PROTOCOL_VERSION}. Upgrade the older of the two.",
                code=Code.HOST_UNAVAILABLE,
            )
        # Agents report these as a normal or cancelled turn.
        if self._stop_reason == "end_turn" and self._transport.was_cut:
            return ENDINGS["max_tokens"]
        if self._stop_reason == "end_turn" and self._transport.has_failed:
            return failed("The worker's model call failed. Read the transcript for why.")
        if self._stop_reason in ("end_turn", "cancelled") and self._permissions.denial_stands:
            return failed("The worker gave up when it was denied a permission.")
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
        if self.session_id is None and self._run.spec.resumed_session_id:
            return failed(
                f"The worker {what} when asked to resume. Delegate again without afterTaskId.",
                code=Code.RESUME_UNAVAILABLE,
            )
        if self.session_id is None:
            return failed(
                f"The worker {what} at the ACP handshake. Check its command and sign-in.",
                code=Code.HOST_UNAVAILABLE,
            )
        return failed(f"The worker {what} without ending its turn. Read the transcript for why.")

    def _consult_opencode(self) -> None:
        run, since, turn = self._run, self._transport.prompted_at, None
        if self.session_id is None or since is None:
            return
        try:
            turn = opencode_history.read_turn(run.spec, self.session_id, since)
        except (sqlite3.Error, OSError, UnicodeError):
            log.exception("cannot read OpenCode's database")
        run.account.usage = turn.usage if turn else None
        if turn:
            self._transport.was_cut = turn.finish == "length"
        elif self._stop_reason == "end_turn":
            run.spool.notice(
                "unchecked",
                "OpenCode's database does not show this turn, so its tokens are not counted, "
                "and a reply cut at the length limit would go unnoticed.",
            )

    async def _open_session(self) -> None:
        hello = await self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        self._protocol_version = hello.protocol_version
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            return
        name = hello.agent_info and hello.agent_info.name
        self._transport.is_codex |= name == _CODEX_NAME
        self._is_opencode |= name == opencode_history.AGENT_NAME
        offered = hello.agent_capabilities
        abilities = offered and offered.session_capabilities
        can_load = bool(offered and offered.load_session)
        self._can_close = abilities is not None and abilities.close is not None
        can_resume = abilities is not None and abilities.resume is not None
        cwd, session_id = self._run.spec.workspace, self._run.spec.resumed_session_id
        if session_id is None:
            session_id = (await self._agent.new_session(cwd=cwd, mcp_servers=[])).session_id
            if abilities is not None and abilities.title is not None:
                await self._name_session(session_id)
        else:  # `resume` is better, because it does not replay the history
            reopen = self._agent.resume_session if can_resume else self._agent.load_session
            await reopen(session_id=session_id, cwd=cwd, mcp_servers=[])
        self.session_id = session_id
        try:
            session = msgspec.json.encode(Session(session_id, can_resume or can_load))
            self._run.folder.session.touch(0o600)
            self._run.folder.session.write_bytes(session)
        except (OSError, UnicodeError):
            log.exception("cannot keep the session for a follow-up")

    async def _name_session(self, session_id: str) -> None:
        """Or the agent has a model think of a title, and leaves those tokens out of its count."""
        with contextlib.suppress(acp.RequestError):  # its reply is in the spool
            await self._agent.set_session_title(
                session_id=session_id, title=self._run.folder.path.name
            )
