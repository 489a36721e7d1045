"""Commands that start, steer and stop tasks."""

import os
import re
import sys
from pathlib import Path
from typing import Any

import click

from persona_tasks import feature
from persona_tasks.cli import names
from persona_tasks.cli.options import options_of
from persona_tasks.cli.output import (
    as_json_option,
    incomplete_capture,
    print_card,
    print_json,
    print_next_steps,
    print_text,
)
from persona_tasks.cli.waiting import wait_showing_progress
from persona_tasks.client import CommandClient
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import MAX_REQUEST_BYTES, Json
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_CHECK_FAILED = 3  # 2 is for wrong arguments


@click.command()
@click.argument("prompt")
@options_of(feature.create_request())
@click.option(
    "--wait",
    is_flag=True,
    help="Wait and print the report. Exit with 1 if the task did not complete, and with 3 if it "
    "did but its check did not pass.",
)
@as_json_option
@click.pass_obj
def run(home: Home, /, prompt: str, wait: bool, as_json: bool, **options: Any) -> None:
    """Start a task. With - the prompt comes from stdin."""
    client = CommandClient(home)
    arguments = {name: value for name, value in options.items() if value not in (None, ())}
    workspace = arguments.get("workspace")
    after = arguments.get("afterTaskId") or arguments.get("fromTaskId")
    if not _runs_elsewhere(home, arguments.get("worker"), after, client) and (
        workspace or not after
    ):
        arguments["workspace"] = _workspace(workspace, home)
    if attached := arguments.get("attachments"):
        arguments["attachments"] = [_attachment(each, home) for each in attached]
    card = client.call(
        "tasks.run", arguments, prompt=_prompt_from_stdin() if prompt == "-" else prompt
    )
    if wait:
        if not as_json:
            click.echo(f"Waiting for {card['taskId']}. Ctrl-C leaves it running.", err=True)
            if card["status"] == "queued" and card.get("errorMessage"):
                click.echo(harmless(card["errorMessage"]), err=True)
        card = wait_showing_progress(client, card["taskId"])
    if as_json:
        print_json(card)
    else:
        _print_run(client, card, home, has_waited=wait)
    if not wait:
        return
    if card["status"] != "completed":
        sys.exit(1)
    if "check" in card and card["check"]["state"] != "passed":
        sys.exit(_CHECK_FAILED)
    if not card["resultDocumentId"] and not card["capture"]["complete"]:
        raise click.ClickException(incomplete_capture(card))


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK)
@click.argument("text")
@as_json_option
@click.pass_obj
def send(home: Home, task_id: str, text: str, as_json: bool) -> None:
    """Steer a task, or answer its question. With - the text comes from stdin."""
    prompt, client = _prompt_from_stdin() if text == "-" else text, CommandClient(home)
    arguments = {"taskId": task_id, "prompt": prompt, "requestId": ids.mint("request")}
    try:
        sent = client.call("tasks.send", arguments)
    except TaskError as error:
        if error.code is not Code.HOST_UNAVAILABLE:
            raise
        sent = client.call("tasks.send", arguments)  # the daemon may have died under the first
    if as_json:
        print_json(sent)
    elif sent["answered"]:
        click.echo("Answered.")
    elif sent["delivery"] == "steered":
        click.echo("Steered: the worker has it in its running turn.")
    else:
        show = harmless(home.command("show", ids.short(task_id)))
        click.echo(f"Queued for the worker. To see if it got it, run: {show}")


@click.command()
@click.argument("worker", type=names.WORKER)
@as_json_option
@click.pass_obj
def resume(home: Home, worker: str, as_json: bool) -> None:
    """Start WORKER's queued tasks before its provider's limit resets."""
    found = CommandClient(home).call("workers.resume", worker=worker)
    if as_json:
        print_json(found)
    else:
        click.echo(harmless(found.get("reason") or f"No limit holds the tasks of {worker} now."))


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK)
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
@click.argument("task_id", metavar="TASK", type=names.TASK)
@click.option("--raise-limits", is_flag=True, help="First raise each budget that is too small.")
@as_json_option
@click.pass_obj
def collect(home: Home, task_id: str, raise_limits: bool, as_json: bool) -> None:
    """Resume a capture that a full budget or disk halted."""
    card = CommandClient(home).call("tasks.collect", taskId=task_id, raiseLimits=raise_limits)
    if as_json:
        print_json(card)
    else:
        print_card(card)
    if card["capture"]["errorCode"]:
        raise click.ClickException(incomplete_capture(card))


def _print_run(client: CommandClient, card: Json, home: Home, *, has_waited: bool) -> None:
    task_id = card["taskId"]
    folder = client.call("tasks.get", taskId=task_id, documentLimit=1)["workspace"]
    print_card(card | {"summary": None, "workspace": folder})
    if not has_waited:
        click.echo(harmless(f"\nFollow it with: {home.command('watch', ids.short(task_id))}"))
        return
    if card["resultDocumentId"]:
        click.echo()
        print_text(client.stream(task_id, card["resultDocumentId"]))
    print_next_steps(card, home, err=True)


def _attachment(typed: str, home: Home) -> str:
    """A file of that name comes first."""
    task, _, document = typed.partition("/")
    if not os.path.lexists(typed) and re.fullmatch("(task-)?[0-9a-f]+|last", task):
        return f"{names.TASK_TO_READ.resolve(task, home)}/{document or 'report'}"
    return os.path.abspath(typed)


def _runs_elsewhere(
    home: Home, worker: str | None, after: str | None, client: CommandClient
) -> bool:
    """Whether the worker is on another machine, where this folder means nothing."""
    if after:
        return "remote" in client.call("tasks.get", taskId=after, documentLimit=1)
    from persona_tasks.settings import load_settings  # other commands need not load the drivers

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
    if given is None and home.is_accidental_workspace(folder):
        cause = harmless(f"{folder} is no project, so the task gets an empty folder.")
        click.echo(f"{cause} Go to a project's folder, or name one with --workspace.", err=True)
        return None
    return str(folder)


def _prompt_from_stdin() -> str:
    try:
        return sys.stdin.buffer.read(MAX_REQUEST_BYTES).decode("utf-8-sig")
    except UnicodeError:
        raise TaskError(Code.INVALID, "The prompt is not UTF-8 text. Save it as UTF-8.") from None
