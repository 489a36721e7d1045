"""The command that answers a worker's requests for permission."""

import sys

import click

from persona_tasks.cli.output import as_json_option, print_fields, print_json
from persona_tasks.client import CommandClient
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_NOT_ONCE = "The worker offers no way to allow this only once."


@click.command()
@click.option("--allow", metavar="ID", help="Grant this request, once.")
@click.option("--rest-of-task", is_flag=True, help="With --allow: also grant each repeat of it.")
@click.option("--deny", metavar="ID", help="Refuse this request.")
@as_json_option
@click.pass_obj
def approvals(
    home: Home, allow: str | None, rest_of_task: bool, deny: str | None, as_json: bool
) -> None:
    """Show what workers are waiting to run. On a terminal, ask about each."""
    client = CommandClient(home)
    if allow and deny:
        raise TaskError(Code.INVALID, "Give either --allow or --deny.")
    if rest_of_task and not allow:
        raise TaskError(Code.INVALID, "--rest-of-task needs --allow ID.")
    if allow or deny:
        answer = {"approvalId": allow or deny, "allow": bool(allow), "restOfTask": rest_of_task}
        found = client.call("approvals.answer", answer)
    else:
        found = client.call("approvals.list")
    if as_json:
        print_json(found)
    elif allow or deny:
        _print_answer(found, wanted=bool(allow))
    elif not found["items"]:
        click.echo("Nothing is waiting.")
    else:
        for approval in found["items"]:
            _print_approval(approval)
            if sys.stdin.isatty() and sys.stdout.isatty():
                choices = click.Choice(
                    ["allow", "rest-of-task", "deny", "skip"], case_sensitive=False
                )
                if (choice := click.prompt("Answer", "skip", type=choices)) != "skip":
                    _answer(client, approval, choice)


def _answer(client: CommandClient, approval: Json, choice: str) -> None:
    """A request that closed while the owner thought must not keep them from the next."""
    answer = {"allow": choice != "deny", "restOfTask": choice == "rest-of-task"}
    try:
        found = client.call("approvals.answer", answer, approvalId=approval["approvalId"])
    except TaskError as error:
        if error.code is not Code.NOT_FOUND:
            raise
        click.echo(error.message, err=True)
    else:
        _print_answer(found, wanted=answer["allow"])


def _print_answer(answered: Json, *, wanted: bool) -> None:
    if answered["allowed"]:
        click.echo("Allowed for the rest of the task." if answered["restOfTask"] else "Allowed.")
    else:
        click.echo(f"Denied. {_NOT_ONCE}" if wanted else "Denied.")


def _print_approval(approval: Json) -> None:
    seconds = max(0, approval["expiresAt"] - ids.now()) // 1000
    print_fields(
        {
            "Request": approval["approvalId"],
            "Task": approval["taskId"],
            "Wants": approval["title"],
            "Denied in": _span(seconds),
            "Cannot allow": None if approval.get("canAllow", True) else _NOT_ONCE,
            "Not shown": f"{count:,} characters" if (count := approval["leftOutChars"]) else None,
        }
    )
    click.echo("".join(f"  | {line}\n" for line in harmless(approval["detail"]).split("\n")))


def _span(seconds: int) -> str:
    minutes, hours = seconds // 60, seconds // 3600
    return f"{hours} h {minutes % 60} min" if hours else f"{minutes} min {seconds % 60} s"
