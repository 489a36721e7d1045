"""The command that gives an agent host the persona's tools."""

import click

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_OFFER = "Add --hooks to have lessons recalled in each conversation, and your corrections noticed."
_NOT_WOKEN = "Until you then connect again, it does not hear when a task is ready."


@click.command()
@click.argument("name", metavar="HOST", type=click.Choice(["dsh", "codex", "opencode", "claude"]))
@click.option("--hooks", "add_hooks", is_flag=True, help="Also recall and learn in conversations.")
@click.option("--print", "only_print", is_flag=True, help="Show the change; do not make it.")
@click.option("--remove", is_flag=True, help="Take the tools and hooks out of the host again.")
@click.pass_obj
def connect(home: Home, name: str, add_hooks: bool, only_print: bool, remove: bool) -> None:
    """Give HOST the tools: dsh, codex, opencode or claude. It edits that host's user settings."""
    # Other commands need not load the hosts' parsers.
    from persona_tasks.connect.hosts import COMMAND_HOOKS, HOSTS

    if add_hooks and name == "opencode":  # DSH's plugin always has them
        raise TaskError(Code.INVALID, "OpenCode has no command hooks. Leave out --hooks.")
    host, hooks = HOSTS[name], COMMAND_HOOKS.get(name)
    changes = host.disconnect() if remove else host.connect(home)
    if hooks and remove:
        changes = hooks.disconnect(changes)
    elif hooks:
        try:
            changes = hooks.connect(home, changes, with_recall=add_hooks)
        except TaskError as error:  # a fault in the user's own hooks need not keep the tools out
            if add_hooks:
                raise
            click.echo(harmless(f"{error.message} {_NOT_WOKEN}"))
    for change in changes:
        if not only_print:
            host.apply(change)
        click.echo(harmless(change.diff()))
    if hooks and not remove:
        if not (add_hooks or hooks.has_recall()):
            click.echo(_OFFER)
        if hooks.next_step and any(change.path == hooks.path() for change in changes):
            click.echo(hooks.next_step)
    if not changes:
        state = "not connected" if remove else f"already connected to {home.path}"
        click.echo(harmless(f"{name} is {state}. Nothing was changed."))
    elif only_print:
        click.echo("Nothing was changed.")
    elif remove:
        click.echo(f"Removed from {name}. The archive stays as it is.")
    else:
        click.echo(harmless(f"Connected {name} to {home.path}. {host.NEXT_STEP}"))
