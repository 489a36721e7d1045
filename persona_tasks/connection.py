"""HTTP over the daemon's Unix socket, starting the daemon when it is not there."""

import json
import os
import time
from collections.abc import Callable
from urllib.parse import quote

import httpx2
import msgspec

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, Failure, TaskError, daemon_stopped
from persona_tasks.contract.replies import CallRules
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json, too_large
from persona_tasks.home import Home
from persona_tasks.system import toolchains

ANSWER_SECONDS = 120  # an action that waits does so for at most 50
_LONG_ANSWER_SECONDS = 3600
_INFO_SECONDS = 30
_ATTEMPTS = 8
_RETRY_SECONDS = 1
_RULES = "daemon.callRules"


class Connection:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.ends_with_stop = False  # for one command, which must not undo the owner's `stop`
        self.on_changed_config: Callable[[], None] = lambda: None
        self._was_served = False
        self._rules: CallRules | None = None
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
        return self._send(quote(action, safe=""), arguments, {action})

    def call_tool(self, tool: str, arguments: Json, caller: Json) -> Json:
        # With a retry key, a call can be sent again when the daemon dies under it.
        body = {"arguments": arguments, "caller": {"retryKey": ids.mint("retry")} | caller}
        action = f"{tool}.{str(arguments.get('action') or 'inspect').strip().lower()}"
        return self._send(f"tools/{quote(tool, safe='')}", body, {tool, action})

    def running_daemon(self) -> Json | None:
        """The daemon's info, if one answers. Starts nothing."""
        try:
            response = self._http.post("daemon.info", timeout=_INFO_SECONDS)
        except httpx2.TimeoutException:
            raise self._no_answer(_INFO_SECONDS) from None
        except httpx2.TransportError:
            return None
        return None if _asks_to_retry(response) else _reply(response)

    def _send(self, path: str, body: Json, names: set[str]) -> Json:
        """`names` are those that the action may have in the daemon's rules."""
        try:
            content = json.dumps(body, ensure_ascii=False, default=os.fspath).encode()
        except UnicodeError:
            raise TaskError(
                Code.INVALID, "An argument is not valid Unicode. Use UTF-8 for texts and paths."
            ) from None
        if len(content) > MAX_REQUEST_BYTES:
            raise too_large()
        return _reply(self._post(path, content, names, self._call_rules()))

    def _call_rules(self) -> CallRules:
        if self._rules is None:
            response = self._post(_RULES, b"{}", {_RULES}, CallRules(repeatable=[_RULES]))
            if response.is_error:  # the call itself will say why
                return CallRules()
            self._rules = msgspec.json.decode(response.content, type=CallRules)
            if self._rules.config_has_changed:
                self.on_changed_config()
        return self._rules

    def _post(
        self, path: str, content: bytes, names: set[str], rules: CallRules
    ) -> httpx2.Response:
        seconds = ANSWER_SECONDS if names.isdisjoint(rules.long) else _LONG_ANSWER_SECONDS
        headers = None if names.isdisjoint(rules.taking_toolchains) else toolchains.header()
        for _ in range(_ATTEMPTS):
            self._refuse_if_home_is_gone()
            try:
                response = self._http.post(path, content=content, headers=headers, timeout=seconds)
            except httpx2.ConnectError:
                # A crash and a restart leave the socket's name behind. Only a stop removes it.
                if self.ends_with_stop and self._was_served and not self.home.socket().exists():
                    raise daemon_stopped() from None
                # Most calls find a daemon, and need not load the settings and drivers.
                from persona_tasks.launch import start_daemon

                start_daemon(self.home, self.running_daemon)
            except httpx2.TimeoutException:
                raise self._no_answer(seconds) from None
            except httpx2.TransportError:
                if names.isdisjoint(rules.repeatable):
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


def _asks_to_retry(response: httpx2.Response) -> bool:
    """The daemon is leaving, and has not acted on the call."""
    return "retry-after" in response.headers


def _reply(response: httpx2.Response) -> Json:
    if response.is_error:
        failure = msgspec.json.decode(response.content, type=Failure)
        raise TaskError(failure.code, failure.message)
    return msgspec.json.decode(response.content, type=Json)
