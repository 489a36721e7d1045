"""The sandbox on Linux."""

import functools
import os
import pwd
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.identity import SANDBOX_MARK
from persona_tasks.runner.sandbox import advice, mounts
from persona_tasks.runner.sandbox.plan import Command, Layering, Plan
from persona_tasks.system.disk import remove_tree
from persona_tasks.system.paths import real, system_program

if TYPE_CHECKING:
    from persona_tasks.runner.folder import RunFolder

_PROBE_SECONDS = 10
_BASE = (
    *("--unshare-pid", "--unshare-ipc", "--new-session"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# Root keeps its power over files. It could set a program for the kernel to run, even so.
_AS_ROOT = (
    *("--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER", "--cap-add", "CAP_CHOWN"),
    *("--ro-bind", "/proc/sys", "/proc/sys"),
    *("--ro-bind-try", "/proc/sysrq-trigger", "/proc/sysrq-trigger"),
)
# Unless a layer is volatile, its end waits for all that is unwritten on the disk.
_MOUNT_LAYERS = """
while [ "$1" != -- ]; do
    cd "$1" && "$0" -n -t overlay overlay place \\
        -o lowerdir=lower,upperdir=upper,workdir=work,userxattr,volatile || exit 1
    shift
done
shift; cd /; exec "$@"
"""

_layerings: dict[tuple[object, ...], Layering] = {}


@functools.cache
def working_options(*, network: bool) -> tuple[str, ...]:
    """The options with which a sandbox starts on this machine. Raises with the fix if none do."""
    options = [*_BASE, "--cap-drop", "ALL", *([] if network else ["--unshare-net"])]
    attempts = [options]
    if os.getuid() == 0:  # in a container, even root may need a user namespace
        attempts = [[*options, *_AS_ROOT], ["--unshare-user", *options, *_AS_ROOT]]
    for attempt in attempts:
        if not (said := _failure([_program(), *attempt])):
            return tuple(attempt)
    raise _unavailable(advice.for_failure(str(said), _program()))


def problem(*, within_sandbox: bool) -> str | None:
    """Why an agent could not start a bubblewrap of its own, with the fix."""
    if (program := system_program("bwrap")) is None:
        return advice.for_absence()
    outer = [program, *working_options(network=True)] if within_sandbox else []
    said = _failure([*outer, program, *_BASE])
    if said and within_sandbox:
        return f"It cannot start within the worker's sandbox ({said[:200]})."
    return said and advice.for_failure(said, program)


def prepare(plan: Plan, folder: "RunFolder") -> None:
    """Add to a plan what only this sandbox does."""
    plan.options = working_options(network=plan.network)
    plan.stand_ins[str(real("/etc/passwd"))] = str(_write_accounts(folder))
    if plan.layers:
        key = (folder.path.parent, *(layer.users for layer in plan.layers))
        plan.layering = _layerings[key] = _layerings.get(key) or _best_layering(plan)
        _make_layers(plan)
    if plan.layering is Layering.NONE:
        of_copy = (each for each in plan.layers if plan.on_disk(each.place) != each.place)
        plan.borrowed |= {layer.place: layer.users for layer in of_copy}


def command(
    plan: Plan, folder: "RunFolder", arguments: Sequence[str], environment: dict[str, str], cwd: str
) -> Command:
    """bubblewrap runs unconfined, so it gets no variable of the worker's but two that mark it."""
    shown, last = mounts.arguments(plan)
    options = [*plan.options, *shown, "--dir", SANDBOX_MARK]
    for place, own in plan.stand_ins.items():
        options += ["--bind" if os.path.isdir(own) else "--ro-bind", own, place]
    for place, users in plan.borrowed.items():
        options += ["--ro-bind", users, place]
    options += [*_layer_options(plan), *last, "--chdir", cwd, "--unsetenv", "OLDPWD"]
    for name, value in environment.items():
        options += ["--setenv", name, value]
    status_fd = os.memfd_create("status")
    options += ["--json-status-fd", str(status_fd)]
    # Through a descriptor, so that no key shows in a list of processes.
    options_fd = os.memfd_create("options")
    os.pwrite(options_fd, b"".join(os.fsencode(each) + b"\0" for each in options), 0)
    line = [*_around(plan), "--args", str(options_fd), "--", *arguments]
    marks = {name: environment[name] for name in ("HOME", "TMPDIR")}
    return Command(line, marks, "/", (options_fd, status_fd), status_fd)


def _program() -> str:
    if found := system_program("bwrap"):
        return found
    raise _unavailable(advice.for_absence())


def read_only_command() -> list[str]:
    """The start of a command line for a program that can write nothing, and call nobody."""
    return [_program(), *working_options(network=False), "--die-with-parent"]


def _around(plan: Plan) -> list[str]:
    """The command line up to the sandbox's own options."""
    if plan.layering is not Layering.NESTED:
        return [_program()]
    as_root = ["--unshare-user", "--uid", "0", "--gid", "0"]
    as_user = ["--unshare-user", "--uid", str(os.getuid()), "--gid", str(os.getgid())]
    if os.getuid() == 0 and "--unshare-user" not in plan.options:
        as_root = as_user = []
    return [
        *(_program(), *as_root, "--cap-add", "ALL", "--dev-bind", "/", "/"),
        *("/bin/sh", "-c", _MOUNT_LAYERS, system_program("mount") or "false"),
        *(*(layer.folder for layer in plan.layers), "--", _program(), *as_user),
    ]


def _make_layers(plan: Plan) -> None:
    """With links, since a mount's options cannot hold every path. What was written stays."""
    for layer in plan.layers:
        folder = Path(layer.folder)
        for name in ("work", "lower", "place"):
            remove_tree(folder / name)
        for each in (folder.parent, folder, folder / "upper", folder / "work"):
            each.mkdir(0o700, exist_ok=True)
        (folder / "lower").symlink_to(layer.users)
        (folder / "place").symlink_to(plan.on_disk(layer.place))


def _layer_options(plan: Plan) -> list[str]:
    options = []
    for layer in plan.layers if plan.layering is Layering.NATIVE else ():
        own = (f"{layer.folder}/upper", f"{layer.folder}/work")
        options += ["--overlay-src", layer.users, "--overlay", *own, layer.place]
    return options


def _best_layering(plan: Plan) -> Layering:
    on_disk = [structs.replace(each, place=plan.on_disk(each.place)) for each in plan.layers]
    for layering in (Layering.NESTED, Layering.NATIVE):
        _make_layers(plan)
        trial = structs.replace(plan, layering=layering, layers=on_disk)
        if not _failure([*_around(trial), *plan.options, *_layer_options(trial)]):
            return layering
    return Layering.NONE


def _write_accounts(folder: "RunFolder") -> Path:
    """Java and ssh take the home folder from the user's account, and not from HOME."""
    accounts = Path("/etc/passwd").read_bytes()
    if ":" not in (home := str(folder.home)) and "\n" not in home:
        try:
            user = pwd.getpwuid(os.getuid())
            name, full_name, shell = user.pw_name, user.pw_gecos, user.pw_shell
        except KeyError:
            name, full_name, shell = "worker", "", "/bin/sh"
        entry = f"{name}:x:{os.getuid()}:{os.getgid()}:{full_name}:{home}:{shell}\n"
        accounts = os.fsencode(entry) + accounts
    folder.accounts.write_bytes(accounts)
    return folder.accounts


def _failure(start: list[str]) -> str | None:
    try:
        done = subprocess.run(
            [*start, "/bin/sh", "-c", ":"],
            cwd="/",
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"


def _unavailable(reason: str) -> TaskError:
    return TaskError(
        Code.HOST_UNAVAILABLE,
        f"{reason} Or set sandbox = false for this worker in config.toml, to run it unconfined.",
    )
