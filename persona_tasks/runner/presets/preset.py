"""What persona-tasks knows of one agent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from persona_tasks.runner.private_home import PrivateHome


class Rights(NamedTuple):
    """What a task's agent is to be let do."""

    is_confined: bool
    is_denied: bool  # by `permissions = "deny"`


@dataclass(frozen=True, kw_only=True)
class Preset:
    settings: dict[str, Any]  # the defaults of its table in config.toml
    install: str  # the command that installs it
    agents_program: str | None = None  # if the preset's own is only an adapter for that
    prepare_home: Callable[[PrivateHome, Rights], None]
    # What it needs beside these variables. If it could not sign in, it raises and names `keys.env`.
    further_variables: Callable[[dict[str, str], Path], dict[str, str]]
    # Each reads variables, and so perhaps keys, from one of the user's files for that agent.
    stored_variables: tuple[Callable[[], dict[str, str]], ...] = ()
    has_own_sandbox: bool = False
    # The variables that set what it may do: in our sandbox, and outside it.
    confined: dict[str, str] = field(default_factory=dict)
    unconfined: dict[str, str] = field(default_factory=dict)
    # Those that keep it from changing anything outside our sandbox, given all of its others.
    denied: Callable[[dict[str, str]], dict[str, str]] = lambda _: {}

    @property
    def program(self) -> str:
        return str(self.settings["command"][0])
