"""The command that searches."""

import click

from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.client import CommandClient
from persona_tasks.contract.terms import Kind
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_KINDS = {
    "prompt": Kind.PROMPT,
    "message": Kind.MESSAGE,
    "report": Kind.REPORT,
    "event": Kind.EVENT,
    "file": Kind.SNAPSHOT,
    "patch": Kind.PATCH,
    "check": Kind.CHECK,
}


@click.command()
@click.argument("words", metavar="QUERY...", nargs=-1, required=True)
@click.option("--task", "task_id", metavar="TASK", help="Search only this task.")
@click.option("--kind", type=click.Choice(list(_KINDS), case_sensitive=False))
@click.option("--limit", type=int, default=10, show_default=True)
@as_json_option
@click.pass_obj
def search(
    home: Home,
    words: tuple[str, ...],
    task_id: str | None,
    kind: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """Search all that tasks hold as text. A "quoted phrase" must match."""
    arguments = {"query": " ".join(words), "taskId": task_id, "kind": _KINDS.get(kind or "")}
    found = CommandClient(home).call("tasks.search", arguments, limit=limit)
    if as_json:
        print_json(found)
        return
    for hit in found["hits"]:
        click.secho(" ".join(harmless(f"{hit['title']} · {hit['name']}").split()), bold=True)
        click.echo(f"  {harmless(hit['snippet'])}")
        click.secho(f"  {hit['taskId']} {hit['documentId']} at {hit['offset']:,}\n", dim=True)
    if not found["hits"]:
        click.echo("No hits.")
    if not found["indexComplete"]:
        click.echo("The index is still being built, so there may be more.", err=True)
