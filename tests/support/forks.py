"""Starts the daemon and the command without their import time, which is most of a test's.

A server imports both once, and forks a real process for each request. Where the environment would
change how Python starts, the program is started afresh. So is a daemon that a command starts.
"""

import contextlib
import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from types import SimpleNamespace
from unittest import mock

_PRELOADED = (
    "persona_tasks.cli.main",
    "persona_tasks.daemon.main",
    "persona_tasks.owner_ui.rendering",
)
_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")

_server = None


class _Server:
    def __init__(self):
        self.environment = _read_at_start(os.environ)
        self._sending = threading.Lock()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_STREAM)
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs)

    def run(self, request, streams):
        """Returns the process's exit code."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self._sending:
                socket.send_fds(self._socket, [b"!"], [theirs.fileno(), *streams])
            ours.sendall(json.dumps(request).encode())
            ours.shutdown(socket.SHUT_WR)
            return int(ours.recv(16))

    def close(self):
        self._socket.close()
        self._process.wait()


@contextlib.contextmanager
def forking():
    global _server
    from persona_tasks import connection

    starter = SimpleNamespace(**vars(subprocess) | {"run": _start_daemon})
    with (
        contextlib.closing(_Server()) as _server,
        mock.patch.object(connection, "subprocess", starter),
    ):
        yield
    _server = None


def run_command(command, *, cwd, env=None, input=""):
    """As `subprocess.run` with captured text, for a command line of `persona-tasks`."""
    env = os.environ if env is None else env
    if not _can_fork(env):
        more = {"capture_output": True, "encoding": "utf-8"}
        return subprocess.run(command, cwd=cwd, env=env, input=input, **more)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8")) for _ in "012"]
        files[0].write(input)
        files[0].seek(0)
        request = _request("persona_tasks", command, cwd, env)
        code = _server.run(request, [file.fileno() for file in files])
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(command, code, files[1].read(), files[2].read())


def _start_daemon(command, **options):
    if not _can_fork(options["env"]):
        return subprocess.run(command, **options)
    module, arguments = command[3], command[3:]
    reading, writing = os.pipe()
    with open(reading, "rb") as output:
        with open(os.devnull) as nothing, open(writing, "wb"):
            request = _request(module, arguments, options["cwd"], options["env"])
            code = _server.run(request, [nothing.fileno(), writing, options["stderr"].fileno()])
        return subprocess.CompletedProcess(command, code, output.read())


def _can_fork(env):
    return _server is not None and _read_at_start(env) == _server.environment


def _read_at_start(env):
    """An unset variable of these is as good as the test run's own."""
    wanted = {name: text for name, text in env.items() if name.startswith(_READ_AT_START)}
    return wanted if _server is None else _server.environment | wanted


def _request(module, arguments, cwd, env):
    texts = {name: os.fspath(value) for name, value in env.items()}
    return {"module": module, "argv": list(map(str, arguments)), "cwd": str(cwd), "env": texts}


def _serve():
    """Returns only in a new process, with the module that it is to run."""
    for module in _PRELOADED:
        __import__(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            return _become(*descriptors)
        for each in descriptors:
            os.close(each)
    sys.exit()


def _become(reply_descriptor, *streams):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=reply_descriptor) as reply, reply.makefile("rb") as incoming:
        request = json.load(incoming)
        if child := os.fork():
            for each in streams:
                os.close(each)
            reply.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(request["env"])
    time.tzset()
    os.chdir(request["cwd"])
    sys.argv = request["argv"]
    return request["module"]


if __name__ == "__main__":
    runpy.run_module(_serve(), run_name="__main__")
