"""Serves ACP's `terminal/*`, by passing each request to a server inside the agent's sandbox."""

import contextlib
import itertools
import json
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import acp
import anyio
from anyio.abc import UNIXSocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from persona_tasks.capture.formats.steps import text_of
from persona_tasks.contract.limits import MIB
from persona_tasks.runner.run import Run

METHODS = tuple(
    f"terminal/{name}" for name in ("create", "output", "wait_for_exit", "kill", "release")
)

_SERVER = Path(__file__).with_name("terminal_server.py")
_MOST_REPLY_BYTES = 8 * MIB
_GONE = {"error": {"cause": "The terminals' server has ended."}}


class Terminals:
    def __init__(self, run: Run) -> None:
        self.running: dict[str, str] = {}  # the command of each, by its id
        self.servers_end, self._own_end = socket.socketpair()
        self._run = run
        self._numbers = itertools.count(1)
        self._replies: dict[int, dict[str, Any]] = {}
        self._stream: UNIXSocketStream | None = None
        self._sending = anyio.Lock()
        self._changed = anyio.Event()
        self._is_gone = False

    def around(self, command: Sequence[str]) -> list[str]:
        """The agent's command line, to be started with `servers_end`."""
        ctype = self._run.spec.environment.get("LC_CTYPE", "")
        server = [sys.executable, "-I", "-S", str(_SERVER), str(self.servers_end.fileno()), ctype]
        return [*server, *command]

    async def serve(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        if method == "terminal/create":
            request = request | {"cwd": request.get("cwd") or self._run.spec.workspace}
        reply = await self._ask(method, request)
        if not isinstance(result := reply.get("result"), dict):
            raise acp.RequestError.invalid_params(reply.get("error"))
        if method == "terminal/create":
            key, words = (
                text_of(result.get("terminalId")),
                [request["command"], request.get("args")],
            )
            self.running[key] = " ".join(text_of(words).split())
            self._run.tasks.start_soon(self._await_exit, key)
        return result

    async def _await_exit(self, key: str) -> None:
        await self._ask("terminal/wait_for_exit", {"terminalId": key})
        self.running.pop(key, None)

    async def _ask(self, method: str, request: dict[str, Any]) -> dict[str, Any]:
        number = next(self._numbers)
        async with self._sending:
            if self._stream is None:
                self._stream = await UNIXSocketStream.from_socket(self._own_end)
                self._run.tasks.start_soon(self._read_replies, self._stream)
            with contextlib.suppress(anyio.BrokenResourceError):
                await self._stream.send(json.dumps([number, method, request]).encode() + b"\n")
        while not (number in self._replies or self._is_gone):
            await self._changed.wait()
        return self._replies.pop(number, _GONE)

    async def _read_replies(self, stream: UNIXSocketStream) -> None:
        """The agent could take the server's place, so what comes may be anything."""
        lines = BufferedByteReceiveStream(stream)
        ends = (anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError)
        with contextlib.suppress(*ends, ValueError, TypeError, RecursionError):
            while True:
                number, reply = json.loads(await lines.receive_until(b"\n", _MOST_REPLY_BYTES))
                self._replies[number] = dict(reply)
                self._changed.set()
                self._changed = anyio.Event()
        self._is_gone = True
        self._changed.set()
