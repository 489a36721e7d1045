"""`persona-tasks [--home DIR] COMMAND`."""

import sys

import click

from persona_tasks.cli import (
    access,
    approving,
    connect,
    doctor,
    export,
    hook,
    operating,
    reading,
    searching,
    upkeep,
    working,
)
from persona_tasks.cli.output import print_json
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import to_json
from persona_tasks.home import HOME_VARIABLE, Home
from persona_tasks.text import harmless


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.option("--home", metavar="DIR", help=f"The persona's home folder; also {HOME_VARIABLE}.")
@click.version_option(package_name="persona-tasks")
@click.pass_context
def commands(context: click.Context, home: str | None) -> None:
    """Run an AI persona's delegations at most once, and archive everything."""
    context.obj = Home(home)


for module in (
    access,
    approving,
    connect,
    doctor,
    export,
    hook,
    operating,
    reading,
    searching,
    upkeep,
    working,
):
    for name, command in vars(module).items():
        if isinstance(command, click.Command) and not name.startswith("_"):
            commands.add_command(command)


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
