"""Each check. None starts the daemon, changes the home, or sends a prompt to a model."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from importlib import import_module
from typing import Literal

import msgspec

from persona_tasks import feature
from persona_tasks.archive.catalogue.old import from_old
from persona_tasks.archive.fullness import warnings
from persona_tasks.cli.doctor.handshake import handshake_problem
from persona_tasks.connect.checks import check_hosts
from persona_tasks.connection import Connection
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import GIB, MIB
from persona_tasks.contract.replies import BudgetWarning
from persona_tasks.contract.wire import Json, Shape
from persona_tasks.home import Home
from persona_tasks.launch import daemon_variables
from persona_tasks.runner.presets import PRESETS
from persona_tasks.runner.worker import Worker
from persona_tasks.settings import Settings, check_keys, load_settings
from persona_tasks.system.keys_file import stored_keys
from persona_tasks.system.processes import python_problem
from persona_tasks.system.text import size
from persona_tasks.tasks.halted import halted_captures_in

_LITTLE_ROOM, _NO_ROOM = GIB, 100 * MIB


class Check(Shape, frozen=True):
    check: str
    level: Literal["ok", "warning", "problem"]
    message: str  # unless it is ok, this ends with the fix


def run_checks(home: Home) -> Iterator[Check]:
    yield from _home(home)
    yield _disk(home)
    yield from _captures(home)
    yield from _budgets(home)
    for host, problem, fix in check_hosts(home):
        level: Literal["ok", "problem"] = "problem" if problem else "ok"
        yield Check(f"host {host}", level, f"{problem} {fix}" if problem else "Connected.")
    try:
        settings = load_settings(home.config)
        stored_keys(home.keys)
        check_keys(settings, home)
    except TaskError as error:
        yield Check("settings", "problem", error.message)
        return
    yield Check("settings", "ok", str(home.config) if home.config.exists() else "The defaults.")
    yield from _daemon(home, settings)
    for name, each in feature.installed().items():
        if each.doctor:
            yield from import_module(feature.module_of(name, each.doctor)).checks(home, settings)
    for name, worker in settings.local_workers.items():
        yield _worker(f"worker {name}", worker, settings, home)
    yield from _missing_adapters(settings)


def _missing_adapters(settings: Settings) -> Iterator[Check]:
    """An agent that the user has, and that could be a worker."""
    used = {getattr(worker, "preset", None) for worker in settings.local_workers.values()}
    for name, preset in PRESETS.items():
        is_installed = preset.agents_program and shutil.which(preset.agents_program)
        if is_installed and name not in used and not shutil.which(preset.program):
            advice = f"It is installed, but as a worker it needs an adapter. Run: {preset.install}"
            yield Check(f"agent {name}", "ok", advice)


def _home(home: Home) -> Iterator[Check]:
    if not home.path.exists():
        yield Check("home", "ok", f"{home.path} will be made at first use.")
        return
    if not (home.path.is_dir() and os.access(home.path, os.R_OK | os.W_OK | os.X_OK)):
        yield Check("home", "problem", f"You cannot use {home.path}. Choose another with --home.")
        return
    modes = {home.path: "700", home.keys: "600"}
    exposed = [p for p in modes if p.exists() and p.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)]
    for path in exposed:
        fix = shlex.join(["chmod", modes[path], str(path)])
        yield Check("home", "warning", f"{path.name} is open to other users. Run: {fix}")
    if not exposed:
        yield Check("home", "ok", f"{home.path} is private.")


def _disk(home: Home) -> Check:
    free = shutil.disk_usage(next(p for p in (home.path, *home.path.parents) if p.exists())).free
    if free >= _LITTLE_ROOM:
        return Check("disk", "ok", f"{size(free)} free.")
    advice = (
        f"Only {size(free)} is free. Free some space, or run: persona-tasks prune --older-than 30d"
    )
    return Check("disk", "problem" if free < _NO_ROOM else "warning", advice)


def _captures(home: Home) -> list[Check]:
    try:
        return [Check("capture", "problem", each.problem) for each in halted_captures_in(home)]
    except TaskError as error:
        return [Check("archive", "problem", error.message)]


def _budgets(home: Home) -> list[Check]:
    """A running daemon also knows what its tasks have stored so far."""
    connection = Connection(home)
    try:
        if connection.running_daemon():
            told = connection.call("tasks.inspect", {}).get("warnings", [])
            found = msgspec.convert(told, list[BudgetWarning])
        else:
            found = from_old(home, warnings) or []
    except TaskError:  # another check names the cause
        return []
    return [Check("budget", "warning", each.in_words()) for each in found]


def _daemon(home: Home, settings: Settings) -> Iterator[Check]:
    """The daemon has its own environment, so it may lack what this shell has."""
    connection = Connection(home)
    try:
        running = connection.running_daemon()
        seen = connection.call("tasks.inspect", {})["workers"] if running else []
        trouble = list(_trouble(connection.call("daemon.health", {}), home)) if running else []
    except TaskError as error:
        is_older = error.code is Code.ACTION_INVALID
        advice = "It runs an earlier release. Run: persona-tasks restart"
        yield Check("daemon", "problem", advice if is_older else error.message)
        return
    yield from trouble
    unusable = [each["name"] for each in seen if not each["available"]]
    local = settings.local_workers
    if running and (
        [each["name"] for each in seen] != list(settings.workers)
        or any(name in local and _is_available(local[name], home) for name in unusable)
    ):
        advice = "Its workers differ from what this shell finds. Run: persona-tasks restart"
        yield Check("daemon", "problem", advice)
    elif running:
        yield Check("daemon", "ok", "Running.")
    elif problem := python_problem("import persona_tasks.daemon.main", daemon_variables(settings)):
        advice = "Start it from this shell with: persona-tasks serve"
        yield Check("daemon", "problem", f"It cannot start by itself ({problem}). {advice}")
    else:
        yield Check("daemon", "ok", "It starts when it is needed.")


def _trouble(health: Json, home: Home) -> Iterator[Check]:
    if health["queueProblem"]:
        yield Check("queue", "problem", health["queueProblem"])
    for each in health["failingJobs"]:
        trouble = f"{each['job']} has failed {each['failures']} times in a row ({each['cause']})"
        yield Check("background", "problem", f"{trouble}. Read {home.log}.")


def _is_available(worker: Worker, home: Home) -> bool:
    try:
        worker.resolve(home)
    except TaskError:
        return False
    return True


def _worker(check: str, worker: Worker, settings: Settings, home: Home) -> Check:
    try:
        resolved = worker.resolve(home)
    except TaskError as error:
        return Check(check, "problem", error.message)
    if worker.is_agent and (problem := handshake_problem(resolved, settings, home)):
        return Check(check, "problem", problem)
    stored = stored_keys(home.keys) if worker.pass_env else {}
    for name in worker.pass_env:
        if name.endswith(("KEY", "TOKEN")) and os.environ.get(name) and not stored.get(name):
            advice = f"{name} is only in this shell, and hosts withhold it. Put it in {home.keys}."
            return Check(check, "warning", advice)
    reach = worker.reach.in_words() if worker.reach else ""
    return Check(check, "ok", f"{worker.when_working} {reach}".strip())
