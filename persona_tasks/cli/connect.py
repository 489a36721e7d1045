"""The command that gives an agent host the persona's tools."""

import click

from persona_tasks.home import Home
from persona_tasks.text import harmless


@click.command()
@click.argument("name", metavar="HOST", type=click.Choice(["dsh", "codex", "opencode", "claude"]))
@click.option("--print", "only_print", is_flag=True, help="Show the change; do not make it.")
@click.option("--remove", is_flag=True, help="Take the tools out of the host again.")
@click.pass_obj
def connect(home: Home, name: str, only_print: bool, remove: bool) -> None:
    """Give HOST the tools: dsh, codex, opencode or claude. It edits that host's user settings."""
    from persona_tasks.connect.hosts import HOSTS  # other commands need not load its parsers

    host = HOSTS[name]
    changes = host.disconnect() if remove else host.connect(home)
    for change in changes:
        if not only_print:
            host.apply(change)
        click.echo(harmless(change.diff()))
    if not changes:
        state = "not connected" if remove else f"already connected to {home.path}"
        click.echo(harmless(f"{name} is {state}. Nothing was changed."))
    elif only_print:
        click.echo("Nothing was changed.")
    elif remove:
        click.echo(f"Removed from {name}. The archive stays as it is.")
    else:
        click.echo(harmless(f"Connected {name} to {home.path}. {host.NEXT_STEP}"))
