"""The command that shows a delegation without a key."""

import click

from persona_tasks.system.loading import lasting_imports


@click.command()
@click.option("--page/--no-page", default=None, help="End with the owner's page. Default: ask.")
def demo(page: bool | None) -> None:
    """Delegate to a scripted agent through MCP, in a temporary home. Needs no key."""
    with lasting_imports():
        from persona_tasks.cli.demo.tour import give_tour

    give_tour(page)
