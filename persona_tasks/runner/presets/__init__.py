"""Gives a known agent the user's sign-in, settings, rules and skills, but none of their history."""

from pathlib import Path

from persona_tasks.runner.presets import codex, opencode
from persona_tasks.runner.presets.private_home import PrivateHome
from persona_tasks.settings import AcpWorker

_PRESETS = {"codex": codex, "opencode": opencode}


def further_variables(worker: AcpWorker, environment: dict[str, str]) -> dict[str, str]:
    """What it needs beside `environment`. Raises if it is known that it cannot sign in."""
    if worker.preset is None or worker.shares_sessions:
        return {}
    found: dict[str, str] = _PRESETS[worker.preset].further_variables(environment)
    return found


def prepare_home(worker: AcpWorker, home: Path) -> None:
    if worker.preset:
        _PRESETS[worker.preset].prepare_home(PrivateHome(home))
