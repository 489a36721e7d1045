"""Turns a worker's settings into something that can run here, or says why it cannot."""

import codecs
import os
import subprocess
from pathlib import Path

import msgspec

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.runner import presets
from persona_tasks.settings import (
    DSH_KEY,
    AcpWorker,
    DshWorker,
    FixtureWorker,
    Worker,
    find_program,
    passed_variables,
)
from persona_tasks.system import disk, variables

_INSTALLING = {
    "dsh": "Install persona-tasks with its `dsh` extra.",
    "codex-acp": "Run `npm install -g @agentclientprotocol/codex-acp`, or set the command.",
    "opencode": "Run `npm install -g opencode-ai`, or set the command.",
}
_SANDBOX_PROBE = (
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--unshare-pid",
    "--proc",
    "/proc",
    "true",
)


def resolve(worker: Worker, home: Home) -> Worker:
    """The worker with an absolute program or path, and its whole environment in `env`."""
    if isinstance(worker, FixtureWorker):
        return msgspec.structs.replace(worker, path=_recording(_beside_settings(worker.path, home)))
    basics = variables.own(variables.BASIC)
    passed = passed_variables((*variables.NETWORK, *worker.pass_env), home.keys)
    environment = basics | passed | worker.env
    program = _program(worker.command[0], environment.get("PATH", os.defpath), home)
    if isinstance(worker, DshWorker):
        _check_dsh(environment, home)
    elif isinstance(worker, AcpWorker):
        environment = presets.further_variables(worker, environment) | environment
    return msgspec.structs.replace(worker, command=(program, *worker.command[1:]), env=environment)


def _beside_settings(path: str, home: Home) -> Path:
    return home.path / os.path.expanduser(path)


def _recording(path: Path) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise _unavailable("The recording is not a readable file. Check its path.")
    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise _unavailable("The recording is UTF-16. Save it as UTF-8.")
    return str(path)


def _program(name: str, search_path: str, home: Home) -> str:
    wanted = str(_beside_settings(name, home)) if os.sep in name else name
    if found := find_program(wanted, search_path):
        return os.path.abspath(found)
    if name in _INSTALLING:
        raise _unavailable(f"`{name}` is not on the daemon's PATH. {_INSTALLING[name]}")
    raise _unavailable(
        f"The program {name[-100:]!r} was not found or cannot be run. "
        "Correct the worker's command in config.toml, then run `persona-tasks restart`."
    )


def _check_dsh(environment: dict[str, str], home: Home) -> None:
    if not environment.get(DSH_KEY):
        raise _unavailable(f"DSH has no key. Put {DSH_KEY}=... in {home.keys}.")
    is_sandboxed = environment.get("DSH_PERMISSION_MODE") != "danger-full-access"
    # Without a sandbox DSH refuses every shell call, and still ends its turn normally.
    if disk.NEEDS_BUBBLEWRAP and is_sandboxed and not _bubblewrap_works(environment):
        raise _unavailable(
            "DSH's sandbox does not work here, so it could run no command. "
            "Install bubblewrap, and allow it to create namespaces."
        )


def _bubblewrap_works(environment: dict[str, str]) -> bool:
    try:
        subprocess.run(
            ["bwrap", *_SANDBOX_PROBE], env=environment, capture_output=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _unavailable(reason: str) -> TaskError:
    return TaskError(Code.HOST_UNAVAILABLE, reason)
