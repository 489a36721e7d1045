"""What persona-tasks knows of one agent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from persona_tasks.runner.private_home import PrivateHome


@dataclass(frozen=True, kw_only=True)
class Preset:
    settings: dict[str, Any]  # the defaults of its table in config.toml
    install: str  # the command that installs it
    prepare_home: Callable[[PrivateHome], None]
    # What it needs beside these variables. It raises if the agent could not sign in.
    further_variables: Callable[[dict[str, str]], dict[str, str]] = lambda _: {}
    # For an agent that has a sandbox: the variables that turn it on, and off for use inside ours.
    with_own_sandbox: dict[str, str] = field(default_factory=dict)
    without_own_sandbox: dict[str, str] = field(default_factory=dict)

    @property
    def program(self) -> str:
        return str(self.settings["command"][0])
