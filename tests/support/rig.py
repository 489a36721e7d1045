"""A home folder with a real daemon, and short ways to use it."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import sysconfig
import time
import tomllib
import uuid
from pathlib import Path

import httpx2
import mcp
import psutil
import pytest
from anyio.from_thread import start_blocking_portal

from persona_tasks import Client, TaskError
from persona_tasks.archive.catalogue.database import READ_ON_LOOP
from persona_tasks.connection import Connection
from persona_tasks.home import Home
from persona_tasks.runner.control import has_live_runner
from persona_tasks.runner.identity import is_runner
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.system.processes import is_alive
from tests.support import forks

SCRIPTS = Path(sysconfig.get_path("scripts"))
PROGRAM = str(SCRIPTS / "persona-tasks")
ACP_AGENT = [sys.executable, str(Path(__file__).with_name("acp_agent.py"))]

# Each of these runs its prompt as a program.
WORKERS = {
    "sh": {"driver": "command", "command": ["sh"]},
    "python": {"driver": "command", "command": [sys.executable, "-"]},
    "jsonl": {"driver": "command", "command": [sys.executable, "-"], "output": "jsonl"},
    "acp": {"driver": "acp", "command": ACP_AGENT},
}
STEERABLE = WORKERS["acp"] | {"env": {"HELLO": '{"_meta": {"steering": {"supported": true}}}'}}
UNCONFINED = {"sandbox": False}


def eventually(probe, seconds=60):
    started = time.monotonic()
    while not (found := probe()):
        waited = time.monotonic() - started
        assert waited < seconds, "it never happened"
        time.sleep(min(0.02 + waited / 10, 0.25))  # asking takes processor time from the work
    return found


@contextlib.contextmanager
def refused(code, *mentions):
    with pytest.raises(TaskError) as caught:
        yield
    assert caught.value.code == code, caught.value
    for mention in mentions:
        assert mention in caught.value.message


def ref(session_id, event_id):
    return {"sourceSessionId": session_id, "sourceEventId": event_id}


def caller(session_id, *event_ids, **more):
    """A host's new call in a conversation that has these human messages in context."""
    refs = [ref(session_id, event_id) for event_id in event_ids]
    return {"sessionId": session_id, "callId": uuid.uuid4().hex, "sourceRefs": refs, **more}


def kill(pid):
    process = psutil.Process(pid)
    process.send_signal(signal.SIGKILL)
    eventually(lambda: not is_alive(process) and not has_threads(process))


def has_threads(process):
    """A killed process shows as a zombie while its other threads still hold its files."""
    with contextlib.suppress(psutil.Error):
        return process.num_threads() > 1
    return False


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def need(what, is_there):
    """Skip where an outside program is missing. Under CI's REQUIRE_ALL the test fails instead."""
    if not is_there and not os.environ.get("REQUIRE_ALL"):
        pytest.skip(f"needs {what}")


@functools.cache
def has_sandbox():
    try:
        enforcing.check(network=True)
    except TaskError:
        return False
    return True


def need_sandbox():
    need("a bubblewrap that can start", sys.platform == "linux" and has_sandbox())


def need_dsh():
    need("the dsh extra", (SCRIPTS / "dsh").exists())
    if sys.platform == "linux":
        need_sandbox()


def confined_if_possible(worker):
    """On a machine with no sandbox, the tests of other things still run."""
    is_program = "preset" in worker or worker.get("driver") in ("acp", "command", "dsh")
    return UNCONFINED | worker if is_program and not has_sandbox() else worker


def dsh_worker(model, folder, **more):
    """The DSH that the `dsh` extra installed, with a dummy key and no way off this machine."""
    patch = folder / "no-web.patch.yml"
    patch.write_text("- {id: tool-web, disabled: true}\n")
    return {
        "driver": "dsh",
        "command": [str(SCRIPTS / "dsh"), "--patch", str(patch)],
        "pass_env": [],
        "env": {"DEEPSEEK_API_KEY": "dummy", "DEEPSEEK_BASE_URL": model.url},
        "startup_timeout_seconds": 90,
        **more,
    }


class Rig:
    def __init__(self, folder, home=None):
        self.folder = folder
        self.home = Home(home or folder / "home")
        self.workspace = folder / "workspace"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.home.path.mkdir(parents=True, exist_ok=True)
        self.client = Client(self.home.path)
        self.call = self.client.call
        self.connection = Connection(self.home)
        self.configure()

    def configure(self, workers=None, **settings):
        every = (WORKERS | (workers or {})).items()
        workers = {name: confined_if_possible(worker) for name, worker in every}
        settings = {"default_worker": "sh", **settings, "workers": workers}
        lines = [f"{key} = {toml(value)}\n" for key, value in settings.items()]
        self.home.config.write_text("".join(lines))

    def adjust(self, worker, **more):
        """Change some settings of one worker."""
        workers = tomllib.loads(self.home.config.read_text())["workers"]
        self.configure(workers | {worker: workers[worker] | more})

    def set_variables(self, worker, **more):
        given = tomllib.loads(self.home.config.read_text())["workers"][worker].get("env", {})
        self.adjust(worker, env=given | more)

    def unconfine(self):
        """For what only a worker outside the sandbox could do."""
        self.configure({name: worker | UNCONFINED for name, worker in WORKERS.items()})
        return self

    def start(self, prompt, worker="sh", **more):
        arguments = {"prompt": prompt, "worker": worker, "workspace": str(self.workspace), **more}
        return self.call("tasks.run", arguments)["taskId"]

    def run(self, prompt, worker="sh", **more):
        return self.client.wait(self.start(prompt, worker, **more))

    def card(self, task_id):
        return self.call("tasks.get", taskId=task_id, documentLimit=1)

    def content(self, card, document_id):
        return b"".join(self.client.stream(card["taskId"], document_id))

    def report(self, card):
        return self.content(card, card["resultDocumentId"]).decode()

    def transcript(self, card):
        return self.content(card, card["transcriptDocumentId"]).decode()

    def events(self, task_id, channel=None):
        found, page = [], {"afterSeq": 0, "complete": False}
        while not page["complete"]:
            page = self.call("tasks.events", taskId=task_id, afterSeq=page["afterSeq"], limit=1000)
            found += [event for event in page["items"] if channel in (None, event["channel"])]
        return found

    def lines(self, card, channel="stdout"):
        return [
            event["text"].encode()
            if event["text"] and len(event["text"]) == event["chars"]
            else self.content(card, event["documentId"])
            for event in self.events(card["taskId"], channel)
        ]

    def attention(self, task_id):
        return eventually(lambda: self.card(task_id).get("attention"))

    def send(self, task_id, prompt, **more):
        return self.call("tasks.send", taskId=task_id, prompt=prompt, **more)

    def wait_for_event(self, task_id, text):
        eventually(lambda: any(text in (event["text"] or "") for event in self.events(task_id)))

    def tool(self, caller=None, **arguments):
        caller = {"workspace": str(self.workspace), **(caller or {})}
        return self.connection.call_tool("persona_task", arguments, caller)["result"]

    def learn(self, action, caller=None, tool="persona_learn", **arguments):
        """The tool's reply, or its failure as a model sees it."""
        caller = {"workspace": str(self.workspace), **(caller or {})}
        try:
            reply = self.connection.call_tool(tool, {"action": action, **arguments}, caller)
        except TaskError as error:
            return {"status": "error", "code": error.code, "message": error.message}
        return reply["result"]

    def goal(self, action, caller=None, **arguments):
        return self.learn(action, caller, "persona_goal", **arguments)

    def delegate(self, prompt, caller=None, **more):
        """Create a task as a persona does, and return its ready card."""
        return self.client.wait(self.tool(caller, action="create", prompt=prompt, **more)["taskId"])

    def retain(self, card, **more):
        where = {"taskId": card["taskId"], "documentId": card["resultDocumentId"]}
        return self.tool(action="retain", **where | more)

    def forget(self, *task_ids, **targets):
        return self.call("forget.commit", taskIds=task_ids, **targets)

    def search(self, query, **more):
        """The hits, once the index is complete."""
        while not (found := self.call("tasks.search", query=query, **more))["indexComplete"]:
            pass
        return found["hits"]

    def statuses(self):
        cards = self.call("tasks.list", limit=200)["items"]
        return {card["taskId"]: card["status"] for card in cards}

    def cli(self, *arguments, check=True, **more):
        command = [PROGRAM, "--home", str(self.home.path), *map(str, arguments)]
        more.setdefault("cwd", self.workspace)
        done = forks.run_command(command, **more)
        assert not check or done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return done

    @contextlib.contextmanager
    def persona(self, cwd=None):
        """A real MCP client of `persona-tasks mcp`, usable without async."""
        server = mcp.StdioServerParameters(
            command=PROGRAM, args=["--home", str(self.home.path), "mcp"], cwd=cwd or self.workspace
        )
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(mcp.Client(server)) as client,
        ):
            yield Persona(portal, client)

    @contextlib.contextmanager
    def serving(self, preamble):
        """A daemon in the foreground, whose Python has first run this code."""
        code = f"{preamble}\nfrom persona_tasks.__main__ import main\nmain()"
        with subprocess.Popen(
            [sys.executable, "-c", code, "--home", self.home.path, "serve"]
        ) as daemon:
            try:
                eventually(lambda: daemon.poll() is not None or self.connection.running_daemon())
                assert self.daemon_pid == daemon.pid
                yield daemon
            finally:
                daemon.terminate()

    @property
    def daemon_pid(self):
        return self.call("daemon.info")["pid"]

    @property
    def url(self):
        return self.call("daemon.info")["url"]

    def token(self, role):
        return self.call("tokens.create", role=role)["token"]

    def http(self, role="owner"):
        """A client over TCP, with a new token unless the role is None."""
        headers = {"authorization": f"Bearer {self.token(role)}"} if role else {}
        return httpx2.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    def snapshot(self, card, name, content):
        """Archive a file, and return the address of its page."""
        (self.workspace / name).write_bytes(content)
        document = self.call("tasks.archiveFile", taskId=card["taskId"], path=name)["document"]
        return f"/tasks/{card['taskId']}/documents/{document['documentId']}"

    def kill_daemon(self):
        kill(self.daemon_pid)

    def stop(self, *, keep_workers=False):
        daemon = psutil.Process(self.call("daemon.stop", keepWorkers=keep_workers)["pid"])
        eventually(lambda: not is_alive(daemon))

    def processes(self, task_id):
        """The task's runner and all that has its private home, wherever its parent went."""
        folder, found = str(self.home.runs / task_id), []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                marks = (*process.cmdline(), process.environ().get("HOME", ""))
                if any(mark.startswith(folder) for mark in marks) and is_alive(process):
                    found.append(process)
        return found

    def runner(self, task_id):
        (runner,) = filter(is_runner, self.processes(task_id))
        return runner

    def kill_runner(self, task_id):
        kill(min(filter(is_runner, self.processes(task_id)), key=psutil.Process.create_time).pid)

    def close(self):
        if self.connection.running_daemon():
            self.stop()
        elif has_live_runner(self.home):
            self.cli("stop")
        self.client.close()
        self.connection.close()
        assert not (self.home.log.is_file() and READ_ON_LOOP in self.home.log.read_text()), (
            self.home.log
        )


class Persona:
    def __init__(self, portal, client):
        self._portal = portal
        self._client = client

    def tools(self):
        return self._portal.call(self._client.list_tools).tools

    def result(self, arguments, meta=None, tool="persona_task", **more):
        return self._portal.call(lambda: self._client.call_tool(tool, arguments, meta=meta, **more))

    def __call__(self, action, meta=None, **arguments):
        result = self.result({"action": action, **arguments}, meta)
        assert not result.is_error, result.structured_content
        return result.structured_content

    def wait(self, task_id):
        return eventually(lambda: self("wait", taskIds=[task_id])["items"], 150)[0]

    def read_all(self, task_id, document_id):
        text, offset = "", 0
        while offset is not None:
            page = self(
                "read", taskId=task_id, documentId=document_id, offset=offset, maxChars=8000
            )
            text, offset = text + page["text"], page["nextOffset"]
        return text
