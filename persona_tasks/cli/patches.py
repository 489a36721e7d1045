"""Commands that show a task's patch, and apply or discard it."""

import sys

import click

from persona_tasks.cli import names, output
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.client import CommandClient
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import UNDER_WAY
from persona_tasks.home import Home
from persona_tasks.system.text import harmless


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK_TO_READ)
@click.pass_obj
def diff(home: Home, task_id: str) -> None:
    """Print an isolated task's patch. A file or pipe gets the exact bytes, for `git apply`."""
    client = CommandClient(home)
    card = client.call("tasks.get", taskId=task_id, documentLimit=1)
    if "patch" in card:
        if card["patch"]["state"] == "empty":
            click.echo("The patch is empty: the task changed nothing.", err=True)
        output.print_exactly(client.stream(task_id, card["patch"]["documentId"]))
        return
    if card["status"] in UNDER_WAY:
        cause = "It has not ended."
    elif card.get("isolated") or card["captureHalted"]:
        cause = card.get("errorMessage", "It got no copy.")
    else:
        cause = "It did not work in a copy, as `run --isolate` would."
    raise TaskError(Code.DOCUMENT_NOT_FOUND, f"That task has no patch. {cause}")


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK)
@as_json_option
@click.pass_obj
def apply(home: Home, task_id: str, as_json: bool) -> None:
    """Merge a task's patch into its workspace. A conflict changes no file.

    If its check did not pass, a terminal is asked first.
    """
    client = CommandClient(home)
    card = client.call("tasks.get", taskId=task_id, documentLimit=1)
    if output.is_doubtful(card):
        click.echo("Its check did not pass.", err=True)
        if sys.stdin.isatty():
            click.confirm("Apply it anyway?", abort=True, err=True)
    try:
        card = client.call("tasks.apply", taskId=task_id)
    except TaskError as error:
        if error.code is not Code.APPLY_CONFLICT:
            raise
        rest = f"{home.command('diff', ids.short(task_id))} | git apply --reject"
        advice = f"Run the task again, or take the parts that fit: {rest}"
        raise TaskError(error.code, f"{error.message}\n{advice}") from None
    if as_json:
        print_json(card)
    elif card["duplicate"]:
        click.echo(f"Nothing to do: the patch is {card['patch']['state']}.")
    else:
        where = harmless(card["workspace"])
        click.echo(f"Applied to {where}: {output.patch_size(card['patch'])}. Nothing is committed.")


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK)
@as_json_option
@click.pass_obj
def discard(home: Home, task_id: str, as_json: bool) -> None:
    """Drop a task's patch and remove its copy. `diff` still prints the patch."""
    card = CommandClient(home).call("tasks.discard", taskId=task_id)
    if as_json:
        print_json(card)
    else:
        click.echo(f"The patch is {card['patch']['state']}, and its copy is removed.")
