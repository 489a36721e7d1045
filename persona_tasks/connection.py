"""HTTP over the daemon's Unix socket, starting the daemon when it is not there."""

import json
import os
import subprocess
import sys
import time
from urllib.parse import quote

import httpx2
import msgspec
from filelock import FileLock, Timeout

from persona_tasks.contract.errors import Code, Failure, TaskError, daemon_stopped
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json, too_large
from persona_tasks.home import Home
from persona_tasks.processes import PYTHON_VARIABLES, own_variables, refuse_inside_worker
from persona_tasks.settings import (
    AGENT_FOLDERS,
    BASIC_VARIABLES,
    TEMPORAL_KEY,
    WEBHOOK_SECRET,
    load_settings,
)

_START_SECONDS = 90  # a daemon that is stopping may keep its lock while it drains
_ANSWER_SECONDS = 30
_ATTEMPTS = 8
# These have no request key, so a repeat could be a second task, or stop a second daemon.
_NEVER_REPEATED = (
    "tasks.run",
    "tasks.replay",
    "daemon.stop",
    "lessons.add",
    "lessons.revise",
    "candidates.create",
    "trials.start",
)


class Connection:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.ends_with_stop = False  # for one command, which must not undo the owner's `stop`
        self._was_served = False
        transport = httpx2.HTTPTransport(
            uds=str(home.socket()), verify=False, limits=httpx2.Limits(max_connections=None)
        )
        self._http = httpx2.Client(
            transport=transport, base_url="http://localhost/api/v1/", timeout=None, trust_env=False
        )

    def close(self) -> None:
        self._http.close()

    def call(self, action: str, arguments: Json) -> Json:
        return _reply(self._post(quote(action, safe=""), arguments))

    def call_tool(self, tool: str, arguments: Json, caller: Json) -> Json:
        body = {"arguments": arguments, "caller": caller}
        return _reply(self._post(f"tools/{quote(tool, safe='')}", body))

    def running_daemon(self) -> Json | None:
        """The daemon's info, if one answers. Starts nothing."""
        try:
            return _reply(self._http.post("daemon.info", timeout=_ANSWER_SECONDS))
        except httpx2.TimeoutException:
            raise TaskError(
                Code.HOST_UNAVAILABLE,
                f"The daemon does not answer. Kill the process that {self.home.log} names last; "
                "its workers go on.",
            ) from None
        except httpx2.TransportError:
            return None

    def _post(self, path: str, body: Json) -> httpx2.Response:
        try:
            content = json.dumps(body, ensure_ascii=False, default=os.fspath).encode()
        except UnicodeError:
            raise TaskError(
                Code.INVALID, "An argument is not valid Unicode. Use UTF-8 for texts and paths."
            ) from None
        if len(content) > MAX_REQUEST_BYTES:
            raise too_large()
        for _ in range(_ATTEMPTS):
            try:
                response = self._http.post(path, content=content)
            except httpx2.ConnectError:
                # A crash and a restart leave the socket's name behind. Only a stop removes it.
                if self.ends_with_stop and self._was_served and not self.home.socket().exists():
                    raise daemon_stopped() from None
                self._start_daemon()
            except httpx2.TransportError:
                if path in _NEVER_REPEATED:
                    break
            else:
                self._was_served = True
                return response
        raise TaskError(
            Code.HOST_UNAVAILABLE,
            "The daemon stopped before it answered, so the call may or may not have taken effect. "
            f"List the tasks to see, and read {self.home.log}.",
        )

    def _start_daemon(self) -> None:
        refuse_inside_worker()
        self.home.create()
        give_up_at = time.monotonic() + _START_SECONDS
        try:
            with FileLock(self.home.start_lock, timeout=_START_SECONDS, mode=0o600):
                while self.running_daemon() is None:
                    failure = self._spawn()
                    if failure is None:
                        return
                    if failure.code is not Code.WRITER_LOCKED or time.monotonic() > give_up_at:
                        raise TaskError(failure.code, failure.message)
                    time.sleep(0.2)
        except Timeout:
            raise TaskError(
                Code.WRITER_LOCKED,
                f"Another command is still starting the daemon. Read {self.home.log}.",
            ) from None

    def _spawn(self) -> Failure | None:
        """Start a detached daemon. It closes its stdout once it serves, or has said why not."""
        workers = load_settings(self.home.config).local_workers.values()
        passed = [name for worker in workers for name in worker.pass_env]
        names = (
            *BASIC_VARIABLES,
            *PYTHON_VARIABLES,
            *AGENT_FOLDERS,
            WEBHOOK_SECRET,
            TEMPORAL_KEY,
            *passed,
        )
        self.home.log.touch(0o600)
        with self.home.log.open("ab") as log:
            started = subprocess.run(
                [sys.executable, "-P", "-m", "persona_tasks.detached", self.home.path],
                cwd="/",
                env=own_variables(names),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        if started.returncode:
            raise TaskError(Code.INTERNAL, f"The daemon failed to start. Read {self.home.log}.")
        return msgspec.json.decode(started.stdout, type=Failure) if started.stdout else None


def _reply(response: httpx2.Response) -> Json:
    if response.is_error:
        failure = msgspec.json.decode(response.content, type=Failure)
        raise TaskError(failure.code, failure.message)
    return msgspec.json.decode(response.content, type=Json)
