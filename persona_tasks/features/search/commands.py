"""The commands that search, and read a hit."""

from datetime import datetime
from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.options import options_of, with_absolute_project
from persona_tasks.cli.output import as_json_option, print_json, print_text
from persona_tasks.client import CommandClient
from persona_tasks.contract import ids
from persona_tasks.contract.requests import Filter
from persona_tasks.contract.terms import Kind, Origin
from persona_tasks.contract.wire import Json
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
@click.option("--limit", type=click.IntRange(1, 20), default=10, show_default=True)
@click.option("--offset", type=int, default=0, help="Hits to skip.")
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
        click.secho(harmless(f"  {_command_to_read(hit, home)}\n"), dim=True)
    if len(found["hits"]) == options["limit"]:
        click.echo(f"For more, add --offset {options['offset'] + options['limit']}")
    if not found["hits"]:
        click.echo("No hits.")
    if not found["indexComplete"]:
        click.echo("The index is still being built, so there may be more.", err=True)


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK_TO_READ)
@click.argument("seq", metavar="EVENT", type=click.IntRange(1))
@click.pass_obj
def read(home: Home, task_id: str, seq: int) -> None:
    """Print what an event says, as plain text. A search gives the event's number."""
    message = CommandClient(home).call("tasks.readMessage", taskId=task_id, seq=seq)
    if not message["text"]:
        raise click.ClickException(f"The task has no event {seq}, or it says nothing.")
    print_text([message["text"].encode()])


def _command_to_read(hit: Json, home: Home) -> str:
    if "seq" in hit:
        return home.command("read", ids.short(hit["taskId"]), str(hit["seq"]))
    is_report = hit["kind"] == Kind.REPORT and hit["origin"] != Origin.IMPORT  # which has several
    return home.command(
        "cat", ids.short(hit["taskId"]), *([] if is_report else [hit["documentId"]])
    )
