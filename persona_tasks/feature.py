"""The list of features, and what every program knows of one.

A feature's `feature.py` holds this record. It loads quickly, since commands and the MCP server read
it too. What only the daemon needs is in its `plugin.py`.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from persona_tasks.contract.requests import NewTask
from persona_tasks.contract.tools import TaskAction, Tool
from persona_tasks.contract.wire import compose
from persona_tasks.home import Home

if TYPE_CHECKING:
    from persona_tasks.settings import Settings

NAMES: tuple[str, ...] = (
    "learning",
    "search",
    "remote",
    "export",
    "backup",
    "webhook",
    "history",
    "usage",
    "wake",
    "desktop",
)


@dataclass(frozen=True, kw_only=True)
class Feature:
    commands: Mapping[str, str] = field(default_factory=dict)  # each with its module in the folder
    doctor: str | None = None  # the module whose `checks(home, settings)` joins `doctor`

    tools: tuple[Tool, ...] = ()
    task_actions: tuple[TaskAction, ...] = ()  # further actions of `persona_task`
    create_arguments: type[Struct] | None = None  # further arguments of `create` and `run`
    is_on: Callable[["Settings"], bool] = lambda _: True  # if not, the persona is offered none

    settings: type[Struct] | None = None  # further keys of config.toml
    check_settings: Callable[["Settings"], None] = lambda _: None  # raises ValueError
    keys: tuple[str, ...] = ()  # the variables that the daemon needs for it
    check_keys: Callable[["Settings", Home], object] = lambda *_: None  # raises TaskError


@functools.cache
def installed() -> dict[str, Feature]:
    return {name: import_module(module_of(name, "feature")).FEATURE for name in NAMES}


def create_request(features: Iterable[Feature] | None = None) -> type[NewTask]:
    """The arguments of `create` with those of these features. Default: all."""
    chosen = installed().values() if features is None else features
    return compose(NewTask, (each.create_arguments for each in chosen))


def module_of(name: str, module: str) -> str:
    return f"persona_tasks.features.{name}.{module}"


def folder_of(name: str) -> Path:
    return Path(__file__).with_name("features") / name
