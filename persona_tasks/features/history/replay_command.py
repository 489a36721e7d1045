"""The command that archives recorded sessions."""

import os

import click

from persona_tasks.cli.output import (
    as_json_option,
    print_cards,
    print_json,
)
from persona_tasks.client import Client, CommandClient
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import harmless


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False))
@as_json_option
@click.pass_obj
def replay(home: Home, files: tuple[str, ...], as_json: bool) -> None:
    """Archive recorded JSONL transcripts, a task for each. No agent runs."""
    client = CommandClient(home)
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
    for card, file in zip(cards, files, strict=True):
        if card["status"] == "completed" and card["resultDocumentId"] is None:
            name = harmless(click.format_filename(file))
            click.echo(f"Warning: {name} has no report in a known JSONL format.", err=True)
    for card in cards:
        # A session that failed or was interrupted is whole, and its card's message says how.
        was_stopped = card["stopReason"] == "timeout" or (
            card["status"] == "cancelled" and "errorMessage" not in card
        )
        if was_stopped or card["errorCode"] or not card["capture"]["complete"]:
            cause = card["capture"]["errorCode"] or card.get("errorMessage") or card["status"]
            raise click.ClickException(f"{card['taskId']} is not whole: {cause.rstrip('.')}.")


def _try_replay(client: Client, file: str, *, may_wait: bool) -> str | None:
    """The new task's id, or None if the queue is full and one of ours will make room."""
    try:
        return str(client.call("tasks.replay", path=os.path.abspath(file))["taskId"])
    except TaskError as error:
        if error.code is Code.QUEUE_CAPACITY and may_wait:
            return None
        raise TaskError(error.code, f"{click.format_filename(file)}: {error.message}") from None
