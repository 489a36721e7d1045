"""`persona-tasks [--home DIR] COMMAND`."""

import importlib
import sys
from difflib import get_close_matches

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
    "init.command",
    "doctor.command",
    "demo.command",
)
# A command that is not named here comes last.
_GROUPS = {
    "Every day": "run list show watch send approvals cancel diff apply discard open",
    "Find and read": "search read cat usage export import replay",
    "Set up": "init doctor connect demo token",
    "Learn": "inbox lessons signals goals changes health",
    "Keep the archive": "forget prune limits collect backup restore verify",
    "The daemon and its machines": "info restart stop serve resume machines worker",
}
_FOR_PROGRAMS = "For hosts and scripts"
_NAME_COLUMNS = 11


class _Commands(click.Group):
    """Loads a command's module only when it is needed, so that each command starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for module in _modules() for name in _commands_in(module))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = (_commands_in(module).get(cmd_name) for module in _modules(cmd_name))
        return next(filter(None, found), None)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError:
            if close := get_close_matches(args[0], self.list_commands(ctx), n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        left = {name: each for module in _modules() for name, each in _commands_in(module).items()}
        for heading, listed in (*_GROUPS.items(), (_FOR_PROGRAMS, "")):
            chosen = [name for name in listed.split() or sorted(left) if name in left]
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(_NAME_COLUMNS), _summary(left.pop(name))) for name in chosen]
                )


def _summary(command: click.Command) -> str:
    """The first sentence, which click would cut to fit one line."""
    return command.get_short_help_str(limit=sys.maxsize)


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
    commands = {
        str(found.name): found
        for name, found in vars(importlib.import_module(module)).items()
        if isinstance(found, click.Command) and not name.startswith("_")
    }
    for group in commands.values():
        for each in group.commands.values() if isinstance(group, click.Group) else ():
            each.short_help = _summary(each)
    return commands


@click.group(
    cls=_Commands,
    epilog="\b\nFor the Tab key, put this in ~/.bashrc; for zsh, say zsh_source:\n"
    '  eval "$(_PERSONA_TASKS_COMPLETE=bash_source persona-tasks)"',
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option("--home", metavar="DIR", help=f"The persona's home folder; also {HOME_VARIABLE}.")
@click.version_option(package_name="persona-tasks")
@click.pass_context
def commands(context: click.Context, home: str | None) -> None:
    """Hand work to an agent, check it, and keep the whole record. To begin, run `init`.

    A task or a lesson can be named by the start of its id. In commands that only read, `last` is
    the newest.
    """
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
