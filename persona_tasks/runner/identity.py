"""Tells a worker's processes from all others, so that a worker cannot call the daemon."""

import contextlib
import os

import psutil

from persona_tasks.contract.errors import Code, TaskError

RUNNER_MODULE = "persona_tasks.runner.main"
CHECK_MODULE = "persona_tasks.runner.checks.main"
# A runner outlives an upgrade, under the name that its release gave it.
_RUNNER_MODULES = frozenset({RUNNER_MODULE, CHECK_MODULE, "persona_tasks.hosts.runner"})
# In a sandbox the runner is out of sight. The first is for Linux, and the second for macOS.
SANDBOX_MARK, SANDBOX_VARIABLE = "/run/persona-tasks-worker", "PERSONA_TASKS_WORKER"


def is_runner(process: psutil.Process) -> bool:
    return not _RUNNER_MODULES.isdisjoint(process.cmdline()[1:4])


def inside_worker(pid: int) -> bool:
    """Whether a process descends from a runner. One that has vanished gets no benefit of doubt."""
    try:
        process: psutil.Process | None = psutil.Process(pid)
        while process is not None:
            with contextlib.suppress(psutil.AccessDenied, psutil.ZombieProcess):
                if is_runner(process):
                    return True
            process = process.parent()
    except psutil.NoSuchProcess as error:
        # If only an ancestor went, the process has a new parent by now.
        return error.pid == pid or inside_worker(pid)
    return False


def forbidden_to_workers() -> TaskError:
    return TaskError(
        Code.FORBIDDEN,
        "A worker may not call persona-tasks. Do the work yourself and say so in your report.",
    )


def is_part_of_worker() -> bool:
    """Of this process."""
    is_confined = os.path.exists(SANDBOX_MARK) or SANDBOX_VARIABLE in os.environ
    return is_confined or inside_worker(os.getpid())


def refuse_inside_worker() -> None:
    if is_part_of_worker():
        raise forbidden_to_workers()
