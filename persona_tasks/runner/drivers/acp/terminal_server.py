"""Runs the commands of ACP's `terminal/*` inside the agent's own sandbox.

Usage: terminal_server.py SOCKET_FD LC_CTYPE AGENT...

It becomes the agent, after leaving a server behind. That reads requests from the socket and writes
replies to it, one JSON object a line. It needs only the standard library.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any

_READ_BYTES = 65_536
_MOST_OUTPUT_BYTES = 1_048_576
_DRAIN_SECONDS = 0.5


class Terminal:
    def __init__(self, request: dict[str, Any]) -> None:
        environment = os.environ | {
            each["name"]: each["value"] for each in request.get("env") or ()
        }
        words, cwd = [request["command"], *(request.get("args") or ())], request.get("cwd")
        # Some agents give a whole command line as the command.
        is_line = len(words) == 1 and not shutil.which(words[0], path=environment.get("PATH"))
        limit = request.get("outputByteLimit")
        self._limit = _MOST_OUTPUT_BYTES if limit is None else min(int(limit), _MOST_OUTPUT_BYTES)
        self._output, self._is_cut = b"", False
        self._ended = threading.Event()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", *words] if is_line else words,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        threading.Thread(target=self._attend, daemon=True).start()

    def output(self) -> dict[str, Any]:
        status = {"exitStatus": self.wait_for_exit()} if self._ended.is_set() else {}
        text = self._output.decode(errors="replace")
        text = text.lstrip("\ufffd") if self._is_cut else text  # the cut may part a character
        return {"output": text, "truncated": self._is_cut, **status}

    def wait_for_exit(self) -> dict[str, Any]:
        self._ended.wait()
        code = self._process.returncode
        if code < 0:
            return {"exitCode": None, "signal": signal.Signals(-code).name}
        return {"exitCode": code, "signal": None}

    def kill(self) -> dict[str, Any]:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._ended.wait()
        return {}

    def _attend(self) -> None:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        self._process.wait()
        reader.join(_DRAIN_SECONDS)  # what it left running may hold the pipe open
        self._ended.set()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while data := pipe.read(_READ_BYTES):
                whole = self._output + data
                self._is_cut |= len(whole) > self._limit
                self._output = whole[max(0, len(whole) - self._limit) :]


class Server:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._terminals: dict[str, Terminal] = {}
        self._writing = threading.Lock()

    def serve(self) -> None:
        with open(self._fd, "rb", closefd=False) as requests:
            for line in requests:
                threading.Thread(target=self._reply, args=json.loads(line), daemon=True).start()

    def _reply(self, number: int, method: str, request: dict[str, Any]) -> None:
        try:
            reply = {"result": self._perform(number, method, request)}
        except (OSError, LookupError, TypeError, ValueError) as error:
            reply = {"error": {"cause": f"{type(error).__name__}: {error}"}}
        with self._writing, open(self._fd, "wb", closefd=False) as replies:
            replies.write(json.dumps([number, reply]).encode() + b"\n")

    def _perform(self, number: int, method: str, request: dict[str, Any]) -> dict[str, Any]:
        if method == "terminal/create":
            self._terminals[f"terminal-{number}"] = Terminal(request)
            return {"terminalId": f"terminal-{number}"}
        if method == "terminal/release":
            return self._terminals.pop(request["terminalId"]).kill()
        terminal = self._terminals[request["terminalId"]]
        if method == "terminal/output":
            return terminal.output()
        return terminal.kill() if method == "terminal/kill" else terminal.wait_for_exit()


def main() -> None:
    fd, ctype, *agent = sys.argv[1:]
    os.environ.pop("LC_CTYPE", None)  # Python may have set it for itself
    os.environ.update({"LC_CTYPE": ctype} if ctype else {})
    if os.fork() == 0:
        if os.fork() == 0:  # so that the agent has no child which it did not start
            for standard in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), standard)
            Server(int(fd)).serve()
        os._exit(0)
    os.wait()
    os.close(int(fd))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(agent[0], agent)
    except OSError as error:
        sys.exit(f"{agent[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
