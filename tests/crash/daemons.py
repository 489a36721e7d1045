"""The product on a home folder, as a process or inside this one. Both give the same `call`."""

import contextlib
import subprocess
import sys
import time

import httpx2
import msgspec
from anyio.from_thread import start_blocking_portal

from persona_tasks.archive.store import Archive
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.daemon.assembly import running
from persona_tasks.daemon.lock import writer_lock
from persona_tasks.daemon.shutdown import Shutdown
from persona_tasks.settings import load_settings
from persona_tasks.tasks.action import Access, Call
from tests.support.rig import has_sandbox, toml

_SECONDS = 60
_CONFIG = """
max_running = 2
default_worker = "sh"

[workers.sh]
driver = "command"
command = ["sh"]
env = {{ JOURNAL = "{journal}", PAUSE = "{pause}", HOLD = "{hold}" }}
writable = ["{journal}"]
sandbox = {sandbox}
"""


class DaemonGone(Exception):
    """The call may or may not have taken effect."""


def configure(home, journal, *, unhurried):
    """Unhurried workers pause between lines, and some then wait to be stopped."""
    pause, hold = (0.04, _SECONDS) if unhurried else (0, 0)
    given = {"journal": journal.path, "pause": pause, "hold": hold, "sandbox": toml(has_sandbox())}
    home.config.write_text(_CONFIG.format(**given))


class Daemon:
    """Unlike the product's client, this never repeats a call or starts a daemon unasked."""

    def __init__(self, home):
        self.home = home
        self.process = None
        self._http = httpx2.Client(
            transport=httpx2.HTTPTransport(uds=str(home.socket()), verify=False),
            base_url="http://localhost/api/v1/",
            timeout=_SECONDS,
            trust_env=False,
        )

    def spawn(self):
        command = [sys.executable, "-P", "-m", "persona_tasks", "--home", self.home.path, "serve"]
        with self._errors.open("wb") as errors:
            self.process = subprocess.Popen(command, stdout=errors, stderr=errors)

    def wait_until(self, has_happened):
        give_up_at = time.monotonic() + _SECONDS
        while not has_happened():
            if self.process.poll() is not None or time.monotonic() > give_up_at:
                raise DaemonGone(f"the daemon did not start: {self._errors.read_text()[-500:]}")
            time.sleep(0.005)

    def start(self):
        self.spawn()
        self.wait_until(self._answers)

    def stop(self, *, keep_workers=False):
        self.call("daemon.stop", {"keepWorkers": keep_workers})
        self.process.wait(_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.kill()
        self._http.close()

    def call(self, action, arguments=None, caller=None):
        tool, _, verb = action.partition(".")
        is_tool = tool == "persona_task"
        body = arguments or {}
        if is_tool:
            body = {"arguments": {"action": verb, **body}, "caller": caller}
        try:
            response = self._http.post(f"tools/{tool}" if is_tool else action, json=body)
        except httpx2.TransportError as error:
            raise DaemonGone(f"{action} got no answer ({error!r})") from None
        reply = response.json()
        if response.is_error:
            raise TaskError(Code(reply["code"]), reply["message"])
        return reply["result"] if is_tool else reply

    @property
    def _errors(self):
        return self.home.path.with_name("daemon.stderr")

    def _answers(self):
        with contextlib.suppress(DaemonGone):
            return self.call("daemon.info")
        return None


@contextlib.contextmanager
def opened(home):
    """All that a daemon does but serve a socket, without the second that Python takes to start."""
    with (
        writer_lock(home),
        contextlib.closing(Archive(home)) as archive,
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(
            running(load_settings(home.config), archive, Shutdown())
        ) as daemon,
    ):

        def call(name, arguments=None, caller=None):
            is_persona = daemon.dispatcher.actions[name].access is Access.TOOL
            own = Call(msgspec.convert(caller or {}, Caller), is_persona=is_persona)
            reply = portal.call(daemon.dispatcher.perform, name, arguments or {}, own)
            return msgspec.json.decode(msgspec.json.encode(reply))

        yield call
