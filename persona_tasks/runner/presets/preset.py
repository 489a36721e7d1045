"""What persona-tasks knows of one agent."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from persona_tasks.runner.presets.private_home import PrivateHome


@dataclass(frozen=True, kw_only=True)
class Preset:
    settings: dict[str, Any]  # the defaults of its table in config.toml
    install: str  # the command that installs it
    prepare_home: Callable[[PrivateHome], None]
    # What it needs beside these variables. It raises if the agent could not sign in.
    further_variables: Callable[[dict[str, str]], dict[str, str]] = lambda _: {}

    @property
    def program(self) -> str:
        return str(self.settings["command"][0])
