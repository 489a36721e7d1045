"""Starts daemons, commands and runners without their import time, which is most of a test's.

A server imports them once, and forks a real process for each request. A program is started afresh
where the environment would change how Python starts, and away from Linux. So is all that a
freshly started program starts, which keeps the ordinary way under test.
"""

import contextlib
import ctypes
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from persona_tasks import launch
from persona_tasks.runner import starting

_READ_AT_START = ("PYTHON", "LANG", "LC_", "LD_")
_ROOM_FOR_ARGUMENTS = "." * 1000

_server = None  # its address, and the variables that it was started with


@contextlib.contextmanager
def forking():
    """While this is open, this process's clients and `run_command` use a server."""
    global _server
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux":
            address = Path(stack.enter_context(tempfile.TemporaryDirectory()), "forks")
            listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(address))
            listener.listen()
            command = [sys.executable, "-P", __file__, str(listener.fileno()), _ROOM_FOR_ARGUMENTS]
            stack.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
            )
            _server = (str(address), dict(os.environ))
            stack.enter_context(_replacing(launch, run=_start_daemon))
            stack.enter_context(_replacing(starting, Popen=_start_runner))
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
        descriptors = [file.fileno() for file in files]
        code = _exit_code(_fork("persona_tasks", command[1:], cwd, env, descriptors))
        for file in files:
            file.seek(0)
        return subprocess.CompletedProcess(command, code, files[1].read(), files[2].read())


def _replacing(module, **functions):
    return mock.patch.object(module, "subprocess", SimpleNamespace(**vars(subprocess) | functions))


def _start_daemon(command, **options):
    if not _can_fork(options["env"]):
        return subprocess.run(command, **options)
    reading, writing = os.pipe()
    with open(reading, "rb") as output:
        with open(os.devnull) as nothing, open(writing, "wb"):
            descriptors = [nothing.fileno(), writing, options["stderr"].fileno()]
            started = _fork(command[3], command[4:], options["cwd"], options["env"], descriptors)
        return subprocess.CompletedProcess(command, _exit_code(started), output.read())


def _start_runner(command, **options):
    if not _can_fork(options["env"]):
        return subprocess.Popen(command, **options)
    reading, writing = os.pipe()
    with open(reading):
        log = options["stderr"].fileno()
        descriptors = [reading, log, log, *options["pass_fds"]]
        _fork(command[3], command[4:], options["cwd"], options["env"], descriptors).close()

    def communicate(message):
        with contextlib.suppress(BrokenPipeError), open(writing, "wb") as stdin:
            stdin.write(message)

    return SimpleNamespace(communicate=communicate)


def _can_fork(env):
    if _server is None or not os.path.exists(_server[0]):
        return False
    given = {name: text for name, text in env.items() if name.startswith(_READ_AT_START)}
    return given.items() <= _server[1].items()


def _fork(module, arguments, cwd, env, descriptors):
    """Returns the socket on which the process's exit code comes."""
    request = {"module": module, "arguments": arguments, "cwd": cwd, "env": dict(env)}
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(_server[0])
    socket.send_fds(connection, [b" "], descriptors)
    connection.sendall(json.dumps(request, default=os.fspath).encode())
    connection.shutdown(socket.SHUT_WR)
    return connection


def _exit_code(connection):
    with connection:
        return int(connection.recv(16))


def _load():
    from persona_tasks.system.loading import defer_models

    defer_models()
    import persona_tasks.daemon.main
    import persona_tasks.daemon.stand_in
    import persona_tasks.owner_ui.rendering
    import persona_tasks.runner.drivers.dsh.client
    from persona_tasks.cli.main import commands

    commands.list_commands(None)
    persona_tasks.daemon.assembly.all_actions()
    templates = persona_tasks.owner_ui.rendering.environment("en")
    for name in templates.list_templates():
        templates.get_template(name)
    gc.freeze()


def _serve(listener):
    """Returns only in a new process, with its request. The server ends when its stdin does."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                return _start(connection)
    sys.exit()


def _start(connection):
    """Forks again, so that this process can tell the new one's exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    descriptors = socket.recv_fds(connection, 1, 4)[1]
    with connection.makefile("rb") as incoming:
        request = json.load(incoming)
    if child := os.fork():
        for each in (*descriptors, 1, 2):
            os.close(each)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(BrokenPipeError):
            connection.sendall(b"%d" % code)
        os._exit(0)
    for number, stream in enumerate(descriptors[:3]):
        os.dup2(stream, number)
        os.close(stream)
    return request


def _become(module, arguments, cwd, env):
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    os.chdir(cwd)
    if module == starting.RUNNER_MODULE:
        os.setsid()
        _show_command_line(["-P", "-m", module, *arguments])
    sys.argv = [module, *arguments]
    if module == "persona_tasks":  # a daemon that a command starts is started afresh
        runpy.run_module(module, run_name="__main__")
    else:
        with _replacing(starting, Popen=_start_runner):
            runpy.run_module(module, run_name="__main__")


def _show_command_line(arguments):
    """A runner is recognised by its arguments. Leading slashes fill the room that is left."""
    start, end = map(int, Path("/proc/self/stat").read_text().split()[-5:-3])
    line = b"".join(os.fsencode(word) + b"\0" for word in (sys.executable, *arguments))
    assert len(line) <= end - start
    ctypes.memmove(start, line.rjust(end - start, b"/"), end - start)


if __name__ == "__main__":
    _listener = socket.socket(fileno=int(sys.argv[1]))
    _server = (_listener.getsockname(), dict(os.environ))
    _load()
    _become(**_serve(_listener))
