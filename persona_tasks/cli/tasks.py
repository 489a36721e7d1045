"""Commands that start and stop tasks."""

import os
import sys
from pathlib import Path

import click

from persona_tasks.cli.output import (
    as_json_option,
    incomplete_capture,
    print_card,
    print_cards,
    print_json,
    print_text,
)
from persona_tasks.client import Client, CommandClient
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json
from persona_tasks.home import Home
from persona_tasks.settings import load_settings
from persona_tasks.system.loading import lasting_imports
from persona_tasks.system.text import harmless


@click.command()
@click.argument("prompt")
@click.option("--title")
@click.option("--worker", metavar="NAME", help="Default: default_worker.")
@click.option("--workspace", metavar="DIR", help="Default: this folder; for a remote worker, none.")
@click.option("--timeout", type=float, metavar="SECONDS")
@click.option("--after", metavar="TASK", help="Continue that task's conversation, in its folder.")
@click.option("--done-when", metavar="TEXT", help="Open a ring, and tell the worker its lessons.")
@click.option("--critical", is_flag=True, help="Start only once you have approved it.")
@click.option("--brief/--no-brief", default=None, help="Tell lessons. Default: to an agent.")
@click.option("--wait", is_flag=True, help="Wait, print the report, and fail unless it completed.")
@as_json_option
@click.pass_obj
def run(
    home: Home,
    prompt: str,
    title: str | None,
    worker: str | None,
    workspace: str | None,
    timeout: float | None,
    after: str | None,
    done_when: str | None,
    critical: bool,
    brief: bool | None,
    wait: bool,
    as_json: bool,
) -> None:
    """Start a task. With - the prompt comes from stdin."""
    client = CommandClient(home)
    if not _is_remote(home, worker, after, client) and (workspace or not after):
        workspace = _workspace(workspace, home)
    card = client.call(
        "tasks.run",
        prompt=_prompt_from_stdin() if prompt == "-" else prompt,
        title=title,
        worker=worker,
        workspace=workspace,
        afterTaskId=after,
        timeoutSeconds=timeout,
        doneWhen=done_when,
        critical=critical,
        brief=brief,
    )
    if wait:
        if not as_json:
            click.echo(f"Waiting for {card['taskId']}. Ctrl-C leaves it running.", err=True)
            if card["status"] == "queued" and card.get("errorMessage"):
                click.echo(harmless(card["errorMessage"]), err=True)
        card = client.wait(card["taskId"])
    if as_json:
        print_json(card)
    else:
        folder = client.call("tasks.get", taskId=card["taskId"], documentLimit=1)["workspace"]
        print_card(card | {"summary": None, "workspace": folder})
        if not wait:
            click.echo(f"\nFollow it with: persona-tasks watch {card['taskId']}")
        elif card["resultDocumentId"]:
            click.echo()
            print_text(client.stream(card["taskId"], card["resultDocumentId"]))
    if wait and card["status"] != "completed":
        sys.exit(1)
    if wait and not card["resultDocumentId"] and not card["capture"]["complete"]:
        raise click.ClickException(incomplete_capture(card))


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


@click.command()
@click.argument("task_id", metavar="TASK")
@as_json_option
@click.pass_obj
def cancel(home: Home, task_id: str, as_json: bool) -> None:
    """Stop a task. What was captured stays."""
    card = CommandClient(home).call("tasks.cancel", taskId=task_id)
    if as_json:
        print_json(card)
    else:
        print_card(card)


@click.command()
@click.argument("task_id", metavar="TASK")
@as_json_option
@click.pass_obj
def collect(home: Home, task_id: str, as_json: bool) -> None:
    """Resume a capture that a full budget or disk halted."""
    card = CommandClient(home).call("tasks.collect", taskId=task_id)
    if as_json:
        print_json(card)
    else:
        print_card(card)
    if card["capture"]["errorCode"]:
        raise click.ClickException(incomplete_capture(card))


@click.command()
@click.option("--page/--no-page", default=None, help="End with the owner's page. Default: ask.")
def demo(page: bool | None) -> None:
    """Delegate to a scripted agent through MCP, in a temporary home. Needs no key."""
    with lasting_imports():
        from persona_tasks.cli.demo.tour import give_tour

    give_tour(page)


def _is_remote(home: Home, worker: str | None, after: str | None, client: CommandClient) -> bool:
    """Then this folder means nothing to the worker."""
    if after:
        return "remote" in client.call("tasks.get", taskId=after, documentLimit=1)
    try:
        settings = load_settings(home.config)
    except TaskError:  # a daemon that runs has its own, and one that starts will say so
        return False
    name = worker or settings.default_worker or next(iter(settings.workers))
    return settings.queue_of(name) is not None


def _workspace(given: str | None, home: Home) -> str | None:
    try:
        folder = Path(os.path.realpath(given or "."))
    except FileNotFoundError:
        raise TaskError(Code.WORKSPACE, "The current folder is gone. Use --workspace.") from None
    return None if given is None and home.is_accidental_workspace(folder) else str(folder)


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
