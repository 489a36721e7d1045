"""The command that sets up a home."""

import click

from persona_tasks.home import Home


@click.command()
@click.pass_obj
def init(home: Home) -> None:
    """Find your agents, write config.toml, and say what to do next.

    On a terminal it offers to connect them and to import their sessions. It never changes a
    config.toml that exists, and it calls no model.
    """
    from persona_tasks.cli.init.steps import set_up  # other commands need not load the drivers

    set_up(home)
