"""Commands that start and stop tasks."""

import os
import sys

import click

from persona_tasks.cli.output import as_json_option, print_card, print_cards, print_json, print_text
from persona_tasks.client import Client
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json
from persona_tasks.home import Home


@click.command()
@click.argument("prompt")
@click.option("--title")
@click.option("--worker", metavar="NAME", help="Default: default_worker.")
@click.option("--workspace", metavar="DIR", default=".", help="Default: this folder.")
@click.option("--timeout", type=float, metavar="SECONDS")
@click.option("--wait", is_flag=True, help="Wait, print the report, and fail unless it completed.")
@as_json_option
@click.pass_obj
def run(
    home: Home,
    prompt: str,
    title: str | None,
    worker: str | None,
    workspace: str,
    timeout: float | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Start a task. With - the prompt comes from stdin."""
    client = Client(home.path)
    card = client.call(
        "tasks.run",
        prompt=_prompt_from_stdin() if prompt == "-" else prompt,
        title=title,
        worker=worker,
        workspace=os.path.abspath(workspace),
        timeoutSeconds=timeout,
    )
    if wait:
        card = client.wait(card["taskId"])
    if as_json:
        print_json(card)
    else:
        print_card(card | {"summary": None})
        if not wait:
            click.echo(f"\nFollow it with: persona-tasks watch {card['taskId']}")
        elif card["resultDocumentId"]:
            click.echo()
            print_text(client.stream(card["taskId"], card["resultDocumentId"]))
    if wait and card["status"] != "completed":
        sys.exit(1)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@as_json_option
@click.pass_obj
def replay(home: Home, files: tuple[str, ...], as_json: bool) -> None:
    """Archive recorded JSONL transcripts, a task for each. No agent runs."""
    client = Client(home.path)
    cards: list[Json] = []
    pending: list[str] = []
    try:
        for file in files:
            while (task_id := _try_replay(client, file, may_wait=bool(pending))) is None:
                cards.append(client.wait(pending.pop(0)))
            pending.append(task_id)
    except TaskError:
        if cards or pending:
            click.echo(f"The first {len(cards) + len(pending)} files are now tasks.", err=True)
        raise
    cards += map(client.wait, pending)
    if as_json:
        print_json({"items": cards})
    else:
        print_cards(cards)
    for card in cards:
        if card["status"] != "completed" or not card["capture"]["complete"]:
            cause = card["capture"]["errorCode"] or card["status"]
            raise click.ClickException(f"{card['taskId']} is not whole: {cause}.")


@click.command()
@click.argument("task_id", metavar="TASK")
@as_json_option
@click.pass_obj
def cancel(home: Home, task_id: str, as_json: bool) -> None:
    """Stop a task. What was captured stays."""
    card = Client(home.path).call("tasks.cancel", taskId=task_id)
    if as_json:
        print_json(card)
    else:
        print_card(card)


@click.command()
def demo() -> None:
    """Delegate to a scripted agent through MCP, in a temporary home. Needs no key."""
    from persona_tasks.cli.tour import give_tour

    give_tour()


def _prompt_from_stdin() -> str:
    try:
        return sys.stdin.buffer.read(MAX_REQUEST_BYTES).decode("utf-8-sig")
    except UnicodeError:
        raise TaskError(Code.INVALID, "The prompt is not UTF-8 text. Save it as UTF-8.") from None


def _try_replay(client: Client, file: str, *, may_wait: bool) -> str | None:
    """The new task's id, or None if the queue is full and one of ours will make room."""
    try:
        return str(client.call("tasks.replay", path=os.path.abspath(file))["taskId"])
    except TaskError as error:
        if error.code is Code.QUEUE_CAPACITY and may_wait:
            return None
        raise TaskError(error.code, f"{click.format_filename(file)}: {error.message}") from None
