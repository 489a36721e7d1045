"""`persona-tasks [--home DIR] COMMAND`."""

import importlib
import sys

import click

from persona_tasks.cli import access, connect, reading, service
from persona_tasks.cli import approvals as approving
from persona_tasks.cli import daemon as operating
from persona_tasks.cli import tasks as working
from persona_tasks.cli.doctor import command as doctor
from persona_tasks.cli.output import print_json
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.wire import to_json
from persona_tasks.features.backup import commands as upkeep
from persona_tasks.features.export import commands as export
from persona_tasks.features.learning.recall import commands as hook
from persona_tasks.features.remote import commands as remote
from persona_tasks.features.search import commands as searching
from persona_tasks.home import HOME_VARIABLE, Home
from persona_tasks.system.text import harmless

LEARNING_COMMANDS = {
    "changes": "trials.commands",
    "goals": "goals.commands",
    "health": "lessons.health_command",
    "inbox": "inbox.commands",
    "lessons": "lessons.commands",
    "signals": "signals.commands",
}


class _Commands(click.Group):
    """Learning has many subcommands, which the other commands should not wait for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *LEARNING_COMMANDS])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in LEARNING_COMMANDS:
            return super().get_command(ctx, cmd_name)
        module = importlib.import_module(
            f"persona_tasks.features.learning.{LEARNING_COMMANDS[cmd_name]}"
        )
        found: click.Command = getattr(module, cmd_name)
        return found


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


for module in (
    access,
    approving,
    connect,
    doctor,
    export,
    hook,
    operating,
    reading,
    remote,
    searching,
    service,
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
