"""Runs a command under strace, and reads the log back as calls."""

import os
import re
import subprocess
from dataclasses import dataclass, replace

# The list says what to leave out, so a call that nobody thought of is traced, and then refused.
_CHANGE_NO_FILE = """
    read pread64 stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2
    readlink readlinkat getdents64 getcwd execve close dup dup2 dup3 fcntl flock
    chmod fchmod fchmodat fchown utimensat connect accept4 getsockname getpeername sendto recvfrom
    futex brk munmap mprotect rt_sigaction rt_sigprocmask epoll_wait epoll_ctl poll getpid
"""
_MAX_STRING_BYTES = 4 * 1024 * 1024
_SECONDS = 150

_UNFINISHED = " <unfinished ...>"
_RESUMED = re.compile(r"<\.\.\. \w+ resumed>")
_CALL = re.compile(r"(\w+)\((.*)\) += (.*)")
_CWD = re.compile(r"AT_FDCWD<[^>]*>")
_HEX = re.compile(r'["<]([\\x0-9a-f]*)[">]')


@dataclass(frozen=True)
class Call:
    """Calls overlap. `started` and `finished` are line numbers of the log."""

    name: str
    arguments: list[str]
    result: str
    started: int
    finished: int
    cwd: str = ""  # as strace last showed it for that thread

    def mentions(self, path):
        wanted = "".join(f"\\x{byte:02x}" for byte in os.fsencode(path))
        return any(wanted in text for text in (*self.arguments, self.result))


def trace(command, log, cwd):
    """Returns once the command and all of its descendants have ended."""
    untraced = ",".join(f"?{name}" for name in _CHANGE_NO_FILE.split())
    options = ["-f", "--seccomp-bpf", "-qq", "-y", "-xx", "-s", str(_MAX_STRING_BYTES)]
    options += ["-e", f"trace=!{untraced}", "-e", "signal=none", "-o", log]
    subprocess.run(["strace", *options, *command], cwd=cwd, check=True, timeout=_SECONDS)


def read_calls(lines):
    """The calls that did not fail, in the order in which they started."""
    calls, begun, cwds, mounters = [], {}, {}, set()
    for number, line in enumerate(lines):
        pid, text = line.rstrip("\n").split(maxsplit=1)
        if text.startswith(("mount(", "fsopen(")):
            mounters.add(pid)
        if pid in mounters and pid not in begun:  # bubblewrap builds a root of its own, in memory
            continue
        started = number
        if shown := _CWD.search(text):
            cwds[pid] = shown[0]
        if (resumed := _RESUMED.match(text)) and pid in begun:
            started, opening = begun.pop(pid)
            text = opening + text[resumed.end() :]
        if text.startswith(("chdir(", "<... chdir ")):
            cwds.pop(pid, None)
        elif text.endswith(_UNFINISHED):
            begun[pid] = (started, text.removesuffix(_UNFINISHED))
        else:
            calls.append(replace(_call(text, started, number), cwd=cwds.get(pid, "")))
    calls += [_call(f"{text}) = ?", started, started) for started, text in begun.values()]
    succeeded = (call for call in calls if not call.result.startswith("-1 "))
    return sorted(succeeded, key=lambda call: call.started)


def decode(argument):
    """The bytes of a string, or of the path that strace shows after a descriptor."""
    found = _HEX.search(argument)
    return bytes.fromhex(found[1].replace("\\x", "")) if found else b""


def _call(text, started, finished):
    # A thread that dies as it enters a call leaves a line with no name and no end.
    parts = _CALL.fullmatch(text)
    name, arguments, result = parts.groups() if parts else ("?", text, "?")
    return Call(name, arguments.split(", "), result, started, finished)
