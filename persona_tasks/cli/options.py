"""Gives a command an option for each argument of a request, as that is declared."""

import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import click
from msgspec import Struct, inspect

from persona_tasks.cli import names
from persona_tasks.contract.arguments import Argument, choices_of, declared_arguments

F = TypeVar("F", bound=Callable[..., object])

_TYPES: dict[type, type] = {inspect.IntType: int, inspect.FloatType: float}


def options_of(request: type[Struct]) -> Callable[[F], F]:
    """The command gets each value under the argument's name in JSON; None if it was not given."""

    def decorate(command: F) -> F:
        for argument in reversed(declared_arguments(request)):
            if argument.extra.get("option", True):
                command = _option(argument)(command)
        return command

    return decorate


def with_absolute_project(options: dict[str, Any]) -> dict[str, Any]:
    """The daemon has another working folder."""
    project = options.get("project")
    return options | {"project": project and os.path.abspath(os.path.expanduser(project))}


def _option(argument: Argument) -> Callable[[F], F]:
    name = argument.extra.get("option", True)
    if name is True:
        name = "--" + re.sub("(?=[A-Z])", "-", argument.name).lower()
    kind, settings = argument.kind, dict[str, Any](default=None)
    if isinstance(kind, inspect.CollectionType):
        kind, settings = kind.item_type, {"multiple": True}
    if isinstance(kind, inspect.BoolType):
        settings["is_flag"] = True
        name += "" if argument.default is False else f"/--no-{name[2:]}"
    elif choices := choices_of(kind):
        settings["type"] = click.Choice(choices, case_sensitive=False)
    elif argument.extra.get("metavar") == "TASK" or argument.name == "worker":
        settings["type"] = names.WORKER if argument.name == "worker" else names.TASK
    elif (argument.extra.get("metavar") or "").startswith(("DIR", "FILE")):
        settings["type"] = click.Path(readable=False)  # only so that the shell completes it
    else:
        settings["type"] = _TYPES.get(type(kind), str)
    text = argument.extra.get("help") or argument.description
    return click.option(
        name, argument.name, help=text, metavar=argument.extra.get("metavar"), **settings
    )
