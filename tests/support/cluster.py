"""A real Temporal dev server on loopback, worker processes with their own homes, and a cable."""

import contextlib
import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
from importlib.util import find_spec
from pathlib import Path

import psutil
from filelock import FileLock

from persona_tasks.features.remote.machine.runs import Runs
from persona_tasks.home import Home
from persona_tasks.settings import Settings
from tests.support.rig import PROGRAM, WORKERS, Rig, confined_if_possible, eventually, need, toml
from tests.support.user import REAL_ENVIRONMENT

QUEUE = "agents"
REMOTE = {f"far-{name}": {"host": "temporal", "queue": QUEUE} for name in WORKERS}


def temporal_program():
    need("the temporal extra", find_spec("temporalio"))
    if named := os.environ.get("TEMPORAL_CLI"):
        return named
    folder = Path(sys.prefix, "temporal")
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "bin/temporal").exists():
            need("micromamba, or Temporal's program in TEMPORAL_CLI", shutil.which("micromamba"))
            options = ["--yes", "--quiet", "--prefix", folder, "--channel", "conda-forge"]
            subprocess.run(
                ["micromamba", "create", *options, "temporalio-cli"],
                env=REAL_ENVIRONMENT,
                check=True,
            )
    return str(folder / "bin/temporal")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """One that a test may kill and start again."""

    def __init__(self, folder):
        self.folder = folder
        self.process = None
        folder.mkdir(parents=True, exist_ok=True)

    def spawn(self, *command):
        environment = {"PATH": os.defpath, "HOME": str(self.folder)}
        with (self.folder / "output").open("ab") as log:
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)

    @property
    def output(self):
        return (self.folder / "output").read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Temporal(Process):
    def __init__(self, folder):
        super().__init__(folder)
        self.program, self.port = temporal_program(), free_port()
        self.address = f"127.0.0.1:{self.port}"

    def start(self):
        where = ["--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", self.folder / "db"]
        self.spawn(self.program, "server", "start-dev", "--headless", *where)
        eventually(lambda: is_listening(self.port))


class Cable(socketserver.ThreadingTCPServer):
    """Passes TCP on to a port, until it is cut."""

    daemon_threads = True

    def __init__(self, port, tls=None):
        super().__init__(("127.0.0.1", 0), _Carry)
        self.target, self.is_cut = port, False
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class _Carry(socketserver.BaseRequestHandler):
    def handle(self):
        address = ("127.0.0.1", self.server.target)
        with contextlib.suppress(OSError), socket.create_connection(address) as far:
            other = {self.request: far, far: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.server.is_cut:
                for ready in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := ready.recv(1 << 18)) or self.server.is_cut:
                        return
                    other[ready].sendall(data)


class Machine(Process):
    def __init__(self, cluster, name, port, **settings):
        super().__init__(cluster.folder / name)
        self.name, self.url, self.home = (
            name,
            f"http://127.0.0.1:{port}",
            Home(self.folder / "home"),
        )
        self.home.create()
        self.home.keys.write_text(f"PERSONA_TASKS_WORKER_TOKEN={cluster.rig.token('worker')}\n")
        settings = {
            "allowed_workspaces": [str(cluster.rig.workspace)],
            "temporal": {"address": cluster.temporal.address},
            "workers": {
                f"far-{name}": confined_if_possible(entry) for name, entry in WORKERS.items()
            },
        } | settings
        self.home.config.write_text("".join(f"{k} = {toml(v)}\n" for k, v in settings.items()))

    def start(self, *more):
        options = ["--daemon", self.url, "--queue", QUEUE, "--name", self.name, *more]
        self.spawn(PROGRAM, "--home", self.home.path, "worker", *options)

    def power_off(self):
        """The worker process, and every runner and agent of this home."""
        self.kill()
        runs = Runs(Settings(), self.home)
        for folder in runs.own.runs.glob("task-*"):
            if runs.runners.probe(folder.name).alive:
                for process in psutil.process_iter(["cmdline"]):
                    if (process.info["cmdline"] or [])[-1:] == [str(folder)]:
                        with contextlib.suppress(psutil.NoSuchProcess):
                            process.kill()  # first, or it would record its worker's end
                runs.runners.kill_leftovers(folder.name, {})


class Cluster:
    """`rig` is the daemon. Its workers far-NAME are the rig's own, run on the machines."""

    def __init__(self, folder, lost_seconds=30, **settings):
        self.folder, self.machines, self.cables = folder, [], []
        self.temporal, self.rig, self.port = Temporal(folder / "temporal"), Rig(folder), free_port()
        temporal = {"address": self.temporal.address, "lost_seconds": lost_seconds}
        self.rig.configure(REMOTE, port=self.port, temporal=temporal, **settings)

    def machine(self, name, *, by_cable=False, **settings):
        self.cables += [Cable(self.port)] if by_cable else []
        port = self.cables[-1].server_address[1] if by_cable else self.port
        self.machines.append(Machine(self, name, port, **settings))
        self.machines[-1].start()
        return self.machines[-1]

    def close(self):
        self.rig.stop(keep_workers=True)
        for machine in self.machines:
            machine.power_off()
        for cable in self.cables:
            cable.shutdown()
            cable.server_close()
        self.temporal.kill()
        self.rig.close()
