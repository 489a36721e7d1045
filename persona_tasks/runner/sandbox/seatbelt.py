"""The sandbox on macOS."""

import functools
import os
import subprocess
from collections.abc import Sequence
from typing import TYPE_CHECKING

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.runner.identity import SANDBOX_VARIABLE
from persona_tasks.runner.sandbox.plan import Access, Command, Plan

if TYPE_CHECKING:
    from persona_tasks.runner.folder import RunFolder

_PROGRAM = "/usr/bin/sandbox-exec"
_PROBE_SECONDS = 10
# Of the rules that match, the last one counts.
_BASE = """\
(version 1)
(allow default)
(deny file-write*)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny appleevent-send lsopen job-creation user-preference-write)
(deny network-outbound (remote unix-socket))"""
_DEVICES = """\
(allow file-read* file-write-data file-ioctl (subpath "/dev/fd")
  (regex #"^/dev/(null|zero|u?random|stdin|stdout|stderr|ptmx|tty)$"))"""
_NAME_SERVICE = '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
# A hidden folder keeps its metadata, which a path through it needs.
_CONTENT = "file-read-data file-read-xattr"


@functools.cache
def check() -> None:
    """Raise unless a sandbox can start here."""
    try:
        probe = [_PROGRAM, "-p", _BASE, "/usr/bin/true"]
        subprocess.run(probe, capture_output=True, check=True, timeout=_PROBE_SECONDS)
    except (OSError, subprocess.SubprocessError):
        raise TaskError(
            Code.HOST_UNAVAILABLE,
            "The sandbox cannot start, as within another sandbox. Run `persona-tasks restart` in a "
            "plain terminal. Or set sandbox = false for this worker in config.toml, to run it "
            "unconfined.",
        ) from None


def read_only_command() -> list[str]:
    return [_PROGRAM, "-p", "\n".join([_BASE, "(deny network*)", _DEVICES])]


def profile(plan: Plan) -> str:
    lines = [_BASE, _NAME_SERVICE if plan.network else "(deny network* (local ip) (remote ip))"]
    for path, access in plan.outermost_first():
        place = f"(subpath {_quoted(str(path))})"
        if access is Access.WRITE:
            lines.append(f"(allow {_CONTENT} file-write* network-outbound {place})")
        elif access is Access.READ:
            lines += [f"(allow {_CONTENT} {place})", f"(deny file-write* {place})"]
        elif str(path) != "/dev":
            lines.append(f"(deny {_CONTENT} file-write* network-outbound {place})")
    lines += [f"(deny file-write-unlink (literal {_quoted(str(each))}))" for each in plan.pinned()]
    return "\n".join([*lines, _DEVICES, ""])


def command(
    plan: Plan, folder: "RunFolder", arguments: Sequence[str], environment: dict[str, str], cwd: str
) -> Command:
    folder.profile.write_bytes(os.fsencode(profile(plan)))
    # Java takes the home folder from the user's account, and not from HOME.
    added = {SANDBOX_VARIABLE: "1", "JAVA_TOOL_OPTIONS": f'-Duser.home="{environment["HOME"]}"'}
    line = [_PROGRAM, "-f", os.path.abspath(folder.profile), *arguments]
    return Command(line, added | environment, cwd)


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"'))
