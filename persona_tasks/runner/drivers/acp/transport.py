"""Stands between the ACP SDK and an agent's pipes, and passes on only what the SDK must act on."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import anyio

from persona_tasks.capture.formats import acp as frames
from persona_tasks.capture.formats.steps import parse_object
from persona_tasks.contract.terms import Channel
from persona_tasks.runner.drivers.acp.dialects.dialect import Dialect
from persona_tasks.runner.process import WorkerProcess
from persona_tasks.runner.run import Run

_MAX_UNANSWERED_REQUESTS = 256
# The SDK no longer has this method, and sends only its own extensions as they are.
_AS_EXTENSION = ("_session/set_model",)


class Transport:
    """`served` names the agent's requests that go to the client's `ext_method`, unchecked."""

    def __init__(
        self,
        run: Run,
        command: Sequence[str],
        dialect: Dialect,
        *,
        served: Collection[str],
        observe: Callable[[dict[str, Any]], None],
        descriptors: Sequence[int] = (),
    ) -> None:
        self.dialect = dialect
        self.results: dict[str, Any] = {}  # the latest of each method, as the agent wrote it
        self.has_prompted = False  # what comes before is a loaded session's history
        self._run, self._served, self._observe = run, served, observe
        self._deliver, self._inbox = anyio.create_memory_object_stream[dict[str, Any]](math.inf)
        self._awaited: dict[int, str] = {}
        self._unanswered = 0
        self.process = WorkerProcess(
            run,
            command,
            more_environment=dialect.environment(),
            cwd=dialect.start_folder(),
            descriptors=descriptors,
            on_line=self._take,
            on_data=self._at_data,
        )

    async def send(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            self._unanswered -= 1
        elif "id" in message:
            if message["method"] in _AS_EXTENSION:
                message = message | {"method": message["method"][1:]}
            self._awaited[message["id"]] = message["method"]
            self.has_prompted |= message["method"] == "session/prompt"
        self._run.spool.add(Channel.STDIN, _line(_for_the_archive(message)))
        self._run.spool.flush()
        await self.process.send(_line(message) + b"\n")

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
        if self.has_prompted:
            self.dialect.observe(frame)
        if self.dialect.is_noise(frame):
            return
        self._observe(frame)
        if "id" not in frame:
            self._take_notification(frame, seq)
        elif "method" in frame:
            self._take_request(frame)
        elif type(frame["id"]) is int and (method := self._awaited.pop(frame["id"], None)):
            self._take_reply(frame, method, seq)

    def _take_notification(self, frame: dict[str, Any], seq: int | None) -> None:
        if frame["method"] == "$/cancel_request":
            self._deliver.send_nowait(frame)
        elif self.has_prompted:
            self._run.account.add(frames.steps(frame), seq)

    def _take_request(self, frame: dict[str, Any]) -> None:
        if self._unanswered < _MAX_UNANSWERED_REQUESTS:
            self._unanswered += 1
            if frame["method"] in self._served and isinstance(frame.get("params"), dict):
                frame["method"] = f"_{frame['method']}"
            elif frame["method"] != "session/request_permission":
                frame["method"] = "unsupported"  # the SDK would fake success for some
            self._deliver.send_nowait(frame)

    def _take_reply(self, frame: dict[str, Any], method: str, seq: int | None) -> None:
        if "result" not in frame and not isinstance(frame.get("error"), dict):
            frame["error"] = {"code": -32603, "message": "malformed"}  # or the SDK's loop dies
        if method == "session/prompt":
            self._run.account.add(frames.steps(frame), seq)
            self._run.account.ending_seq = seq
        self.results[method] = frame.get("result")
        self._deliver.send_nowait(frame)

    def _at_data(self, data: bytes) -> None:
        if not data:
            self._deliver.close()


def _for_the_archive(message: dict[str, Any]) -> dict[str, Any]:
    """An MCP server keeps only its name: its arguments, variables or URL may hold a credential."""
    match message:
        case {"params": {"mcpServers": list(servers)} as params}:
            names = [{"name": each["name"]} for each in servers]
            return message | {"params": {**params, "mcpServers": names}}
    return message


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message, ensure_ascii=False, default=str).encode(errors="replace")
