"""`persona-tasks [--home DIR] COMMAND`."""

import importlib
import sys

import click

from persona_tasks import feature
from persona_tasks.cli.output import print_json
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import to_json
from persona_tasks.home import HOME_VARIABLE, Home
from persona_tasks.system.text import harmless

# Each click command in these whose name has no leading underscore is one of the program's.
_CORE_MODULES = (
    "tasks",
    "reading",
    "patches",
    "approvals",
    "forget",
    "prune",
    "access",
    "daemon",
    "service",
    "connect",
    "doctor.command",
    "demo.command",
)


class _Commands(click.Group):
    """Loads a command's module only when it is needed, so that each command starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for module in _modules() for name in _commands_in(module))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = (_commands_in(module).get(cmd_name) for module in _modules(cmd_name))
        return next(filter(None, found), None)


def _modules(wanted: str | None = None) -> list[str]:
    of_features = {
        command: feature.module_of(name, module)
        for name, each in feature.installed().items()
        for command, module in each.commands.items()
    }
    if wanted in of_features:
        return [of_features[wanted]]
    core = [f"persona_tasks.cli.{module}" for module in _CORE_MODULES]
    return core if wanted else [*core, *dict.fromkeys(of_features.values())]


def _commands_in(module: str) -> dict[str, click.Command]:
    return {
        str(found.name): found
        for name, found in vars(importlib.import_module(module)).items()
        if isinstance(found, click.Command) and not name.startswith("_")
    }


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--home", metavar="DIR", help=f"The persona's home folder; also {HOME_VARIABLE}.")
@click.version_option(package_name="persona-tasks")
@click.pass_context
def commands(context: click.Context, home: str | None) -> None:
    """Run an AI persona's delegations at most once, and archive everything."""
    context.obj = Home(home)


def main() -> None:
    try:
        commands(prog_name="persona-tasks")
    except TaskError as error:
        if "--json" in sys.argv:
            print_json(to_json(error.failure()))
        click.echo(harmless(str(error)), err=True)
        sys.exit(1)
    except OSError as error:  # such as an unreadable file
        sys.exit(harmless(f"Error: {error}"))
