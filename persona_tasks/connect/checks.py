"""Whether each connected host would still reach this home."""

import os
import shlex
import shutil

from persona_tasks.connect.host import Registration
from persona_tasks.connect.hosts import COMMAND_HOOKS, HOSTS
from persona_tasks.contract.errors import TaskError
from persona_tasks.home import Home
from persona_tasks.system.processes import without_variables


def check_hosts(home: Home) -> list[tuple[str, str | None, str | None]]:
    """(host, problem, fix) for each that is connected or unreadable. Both are None if healthy."""
    findings: list[tuple[str, str | None, str | None]] = []
    for name, host in HOSTS.items():
        again = shlex.join(["persona-tasks", "--home", str(home.path), "connect", name])
        try:
            found = list(filter(None, [host.registration()]))
            found += COMMAND_HOOKS[name].registrations() if name in COMMAND_HOOKS else []
        except TaskError as error:
            findings.append((name, error.message, f"Correct that file, then run `{again}`."))
            continue
        if found:
            problem = next(filter(None, (_problem(each, home) for each in found)), None)
            findings.append((name, problem, problem and f"Run `{again}`."))
    return findings


def _problem(found: Registration, home: Home) -> str | None:
    if not (command := without_variables(found.command)):
        return f"{found.path} names no program to start."
    if shutil.which(command[0]) is None:
        return f"{found.path} names {command[0]}, which is missing or cannot be run."
    if found.plugin and not os.path.isfile(found.plugin):
        return f"{found.path} names the plugin {found.plugin}, which is missing."
    if (other := _home_in(found.command)).path != home.path:
        return f"{found.path} is connected to another home, {other.path}."
    return None


def _home_in(command: list[str]) -> Home:
    for word, following in zip(command, [*command[1:], ""], strict=True):
        option, _, value = word.partition("=")
        if option == "--home":
            return Home(value or following)
    return Home()
