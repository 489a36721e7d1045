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

from persona_tasks.contract import ids, repeats
from persona_tasks.contract.errors import Code, Failure, TaskError, daemon_stopped
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json, too_large
from persona_tasks.home import Home
from persona_tasks.runner import toolchains
from persona_tasks.settings import (
    TEMPORAL_KEY,
    WEBHOOK_SECRET,
    Settings,
    load_settings,
)
from persona_tasks.system import variables
from persona_tasks.system.processes import refuse_inside_worker

START_SECONDS = 90  # a daemon that is stopping may keep its lock while it drains
_ANSWER_SECONDS = 30
_ATTEMPTS = 8
_RETRY_SECONDS = 1
_STARTING_TASKS = ("tasks.run", "trials.start", "persona_task.create")


class Connection:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.ends_with_stop = False  # for one command, which must not undo the owner's `stop`
        self._was_served = False
        self._had_home = home.packs.exists()
        transport = httpx2.HTTPTransport(
            uds=str(home.socket()), verify=False, limits=httpx2.Limits(max_connections=None)
        )
        self._http = httpx2.Client(
            transport=transport, base_url="http://localhost/api/v1/", trust_env=False
        )

    def close(self) -> None:
        self._http.close()

    def call(self, action: str, arguments: Json) -> Json:
        return _reply(self._post(quote(action, safe=""), arguments, action))

    def call_tool(self, tool: str, arguments: Json, caller: Json) -> Json:
        # With a retry key, a call can be sent again when the daemon dies under it.
        body = {"arguments": arguments, "caller": {"retryKey": ids.mint("retry")} | caller}
        action = f"{tool}.{str(arguments.get('action') or 'inspect').strip().lower()}"
        path = f"tools/{quote(tool, safe='')}"
        return _reply(self._post(path, body, tool if tool in repeats.LONG else action))

    def running_daemon(self) -> Json | None:
        """The daemon's info, if one answers. Starts nothing."""
        try:
            response = self._http.post("daemon.info", timeout=_ANSWER_SECONDS)
        except httpx2.TimeoutException:
            raise self._no_answer(_ANSWER_SECONDS) from None
        except httpx2.TransportError:
            return None
        return None if _asks_to_retry(response) else _reply(response)

    def _post(self, path: str, body: Json, action: str) -> httpx2.Response:
        try:
            content = json.dumps(body, ensure_ascii=False, default=os.fspath).encode()
        except UnicodeError:
            raise TaskError(
                Code.INVALID, "An argument is not valid Unicode. Use UTF-8 for texts and paths."
            ) from None
        if len(content) > MAX_REQUEST_BYTES:
            raise too_large()
        seconds = repeats.LONG_ANSWER_SECONDS if action in repeats.LONG else repeats.ANSWER_SECONDS
        headers = toolchains.header() if action in _STARTING_TASKS else None
        for _ in range(_ATTEMPTS):
            self._refuse_if_home_is_gone()
            try:
                response = self._http.post(path, content=content, headers=headers, timeout=seconds)
            except httpx2.ConnectError:
                # A crash and a restart leave the socket's name behind. Only a stop removes it.
                if self.ends_with_stop and self._was_served and not self.home.socket().exists():
                    raise daemon_stopped() from None
                self._start_daemon()
            except httpx2.TimeoutException:
                raise self._no_answer(seconds) from None
            except httpx2.TransportError:
                if action not in repeats.REPEATABLE:
                    break
            else:
                if not _asks_to_retry(response):
                    self._was_served = self._had_home = True
                    return response
                time.sleep(_RETRY_SECONDS)
        raise TaskError(
            Code.HOST_UNAVAILABLE,
            "The daemon stopped before it answered, so the call may or may not have taken effect. "
            f"List the tasks to see, and read {self.home.log}.",
        )

    def _no_answer(self, seconds: float) -> TaskError:
        return TaskError(
            Code.HOST_UNAVAILABLE,
            f"The daemon did not answer in {seconds:g} s, and may still act on the call. If it "
            f"hangs, kill the process that {self.home.log} names last; its workers go on.",
        )

    def _refuse_if_home_is_gone(self) -> None:
        """An empty home in its place would pass for an archive that has lost every task."""
        if self._had_home and not (self.home.packs.exists() or self.home.catalogue.exists()):
            raise TaskError(
                Code.HOST_UNAVAILABLE,
                f"The home {self.home.path} is gone. Move it back, or start this program again "
                "with the home's new path.",
            )

    def _start_daemon(self) -> None:
        refuse_inside_worker()
        self.home.create()
        give_up_at = time.monotonic() + START_SECONDS
        try:
            with FileLock(self.home.start_lock, timeout=START_SECONDS, mode=0o600):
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
        names = daemon_variables(load_settings(self.home.config))
        self.home.log.touch(0o600)
        try:
            with self.home.log.open("ab") as log:
                started = subprocess.run(
                    [sys.executable, "-P", "-m", "persona_tasks.daemon.detached", self.home.path],
                    cwd="/",
                    env=variables.own(names),
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,
                    timeout=START_SECONDS,
                )
        except subprocess.TimeoutExpired:
            slow = f"The daemon is still starting. Try again later, or read {self.home.log}."
            raise TaskError(Code.HOST_UNAVAILABLE, slow) from None
        if started.returncode:
            raise TaskError(Code.INTERNAL, f"The daemon failed to start. Read {self.home.log}.")
        return msgspec.json.decode(started.stdout, type=Failure) if started.stdout else None


def daemon_variables(settings: Settings) -> list[str]:
    """Those that a command passes to a daemon that it starts."""
    return [
        *variables.BASIC,
        *variables.PYTHON,
        *variables.NETWORK,
        *variables.AGENT_SETTINGS,
        WEBHOOK_SECRET,
        TEMPORAL_KEY,
        *(name for worker in settings.local_workers.values() for name in worker.pass_env),
    ]


def _asks_to_retry(response: httpx2.Response) -> bool:
    """The daemon is leaving, and has not acted on the call."""
    return "retry-after" in response.headers


def _reply(response: httpx2.Response) -> Json:
    if response.is_error:
        failure = msgspec.json.decode(response.content, type=Failure)
        raise TaskError(failure.code, failure.message)
    return msgspec.json.decode(response.content, type=Json)
