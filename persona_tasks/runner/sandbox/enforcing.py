"""Chooses this system's sandbox."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from persona_tasks.runner.sandbox import bubblewrap, seatbelt
from persona_tasks.runner.sandbox.plan import Command, Plan

if TYPE_CHECKING:
    from persona_tasks.runner.folder import RunFolder


def nests() -> bool:
    """Whether an agent's own sandbox could be replaced by ours. Seatbelt does not nest."""
    return sys.platform != "darwin"


def check(*, network: bool) -> None:
    """Raise, with the cause and the fix, unless a sandbox can start here."""
    if sys.platform == "darwin":
        seatbelt.check()
    else:
        bubblewrap.working_options(network=network)


def read_only_command() -> list[str]:
    """The start of a command line for a program that can write nothing, and call nobody."""
    if sys.platform == "darwin":
        return seatbelt.read_only_command()
    return bubblewrap.read_only_command()


def can_mount() -> bool:
    """Whether a copy can be shown at another path."""
    return sys.platform != "darwin"


def prepare(plan: Plan, folder: "RunFolder") -> None:
    if sys.platform != "darwin":
        bubblewrap.prepare(plan, folder)


def command(
    plan: Plan, folder: "RunFolder", arguments: Sequence[str], environment: dict[str, str], cwd: str
) -> Command:
    sandbox = seatbelt if sys.platform == "darwin" else bubblewrap
    made: Command = sandbox.command(plan, folder, arguments, environment, cwd)
    return made
