"""The command that searches."""

from datetime import datetime
from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.options import options_of, with_absolute_project
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.client import CommandClient
from persona_tasks.contract import ids
from persona_tasks.contract.requests import Filter
from persona_tasks.contract.terms import Kind
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_KINDS = {
    "prompt": Kind.PROMPT,
    "attachment": Kind.ATTACHMENT,
    "message": Kind.MESSAGE,
    "report": Kind.REPORT,
    "event": Kind.EVENT,
    "file": Kind.SNAPSHOT,
    "patch": Kind.PATCH,
    "check": Kind.CHECK,
}


@click.command()
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option(
    "--task", "taskId", metavar="TASK", type=names.TASK_TO_READ, help="Search only this task."
)
@click.option("--kind", type=click.Choice(list(_KINDS), case_sensitive=False))
@click.option("--limit", type=int, default=10, show_default=True)
@options_of(Filter)
@as_json_option
@click.pass_obj
def search(
    home: Home, /, words: tuple[str, ...], kind: str | None, as_json: bool, **options: Any
) -> None:
    """Search all that tasks and imported sessions hold as text. A "quoted phrase" must match."""
    arguments = {"query": " ".join(words), "kind": _KINDS.get(kind or "")}
    found = CommandClient(home).call("tasks.search", arguments | with_absolute_project(options))
    if as_json:
        print_json(found)
        return
    for hit in found["hits"]:
        when = f"{datetime.fromtimestamp(hit['saidAt'] / 1000):%Y-%m-%d %H:%M}"
        heading = " · ".join((hit["title"], hit["name"], hit["speaker"], when))
        click.secho(" ".join(harmless(heading).split()), bold=True)
        click.echo(f"  {harmless(hit['snippet'])}")
        click.secho(
            f"  {ids.short(hit['taskId'])} {hit['documentId']} at {hit['offset']:,}\n", dim=True
        )
    if not found["hits"]:
        click.echo("No hits.")
    if not found["indexComplete"]:
        click.echo("The index is still being built, so there may be more.", err=True)
