"""Commands that show tasks and their documents."""

import re
from collections.abc import Iterator
from typing import Any

import click
from msgspec import structs

from persona_tasks.capture.formats.interpret import Interpreter
from persona_tasks.capture.formats.retelling import Retellings
from persona_tasks.capture.formats.steps import Step, StepRole
from persona_tasks.cli import names, output
from persona_tasks.cli.options import options_of, with_absolute_project
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.client import Client, CommandClient, as_seen
from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.requests import Filter
from persona_tasks.contract.terms import UNDER_WAY, Channel
from persona_tasks.contract.wire import DOCUMENT_NAMES, Json
from persona_tasks.home import Home
from persona_tasks.system.text import counted, harmless, size

_WATCH_SECONDS = 0.25
_WATCHED_CHARS = 500
_FILES = 1000


@click.command("list")
@options_of(Filter)
@click.option("--limit", type=int, default=20, show_default=True)
@click.option("--cursor", help="Go on from an earlier page.")
@as_json_option
@click.pass_obj
def list_tasks(home: Home, /, as_json: bool, **options: Any) -> None:
    """List tasks, newest first."""
    client, wanted = CommandClient(home), with_absolute_project(options)
    page = client.call("tasks.list", wanted)
    if as_json:
        print_json(page)
    elif not page["items"]:
        is_filtered = any(options[name] for name in Filter.__struct_encode_fields__)
        first = harmless(f"No tasks yet. Start one with: {home.command('run')} PROMPT")
        click.echo("No task matches." if is_filtered else first)
        if not options["origin"]:
            _point_to_imports(client, wanted)
    else:
        output.print_cards(page["items"])
        if not page["complete"]:
            click.echo(f"\n{page['total']:,} in all. For more, add --cursor {page['nextCursor']}")


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK_TO_READ)
@click.option("--offset", type=int, default=0, help="Documents to skip.")
@click.option("--limit", type=int, default=20, show_default=True, help="Documents to list.")
@as_json_option
@click.pass_obj
def show(home: Home, task_id: str, offset: int, limit: int, as_json: bool) -> None:
    """Show a task's card, its report and files, and its first events."""
    client = CommandClient(home)
    task = client.call("tasks.get", taskId=task_id, documentOffset=offset, documentLimit=limit)
    if as_json:
        print_json(task)
        return
    output.print_card(task)
    click.echo()
    files = [] if offset else client.call("tasks.files", taskId=task_id, limit=_FILES)["items"]
    files.sort(key=lambda each: each["documentId"] != task["resultDocumentId"])
    listed = [*files, *(each for each in task["documents"] if each not in files)]
    rows = [
        (each["documentId"], size(each["bytes"]), each.get("sourcePath", each["name"]))
        for each in listed
    ]
    output.print_table(("Document", "Size", "Name"), rows)
    if not task["documentsComplete"]:
        more = f"--offset {task['nextDocumentOffset']}"
        click.echo(f"\n{task['documentCount']:,} in all. For more, add {more}")
    output.print_next_steps(task, home)


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK_TO_READ)
@click.argument("document", default="report", type=names.DOCUMENT)
@click.pass_obj
def cat(home: Home, task_id: str, document: str) -> None:
    """Print a task's report, or another of its documents.

    DOCUMENT is report, patch, check, transcript, prompt, briefing, or a name or an id that
    `show` lists.
    A file or pipe gets the exact bytes. A terminal gets control codes spelt out.
    """
    client = CommandClient(home)
    try:
        output.print_exactly(client.stream(task_id, _document_id(client, task_id, document)))
    except TaskError as error:
        if error.code is not Code.DOCUMENT_NOT_FOUND or document not in DOCUMENT_NAMES:
            raise
        card = client.call("tasks.get", taskId=task_id, documentLimit=1)
        raise TaskError(error.code, _why_absent(card, document, home)) from None


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK_TO_READ)
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line, then the card.")
@click.pass_obj
def watch(home: Home, task_id: str, as_json: bool) -> None:
    """Follow a task from its first event to its end. Ctrl-C leaves it running."""
    client, interpreter = CommandClient(home), Interpreter()
    retellings = Retellings()
    previous = None
    for event in _follow(client, task_id):
        if as_json:
            print_json(event, indent=None)
            continue
        steps = interpreter.steps(_line_of(client, task_id, event), Channel(event["channel"]))
        for step in filter(None, map(retellings.news, steps)):
            if step.role not in (StepRole.USAGE, StepRole.OTHER):
                _print_step(step, previous)
                previous = step
    card = client.wait(task_id)
    if as_json:
        print_json(card, indent=None)
    else:
        click.echo("\n\n" if previous else "", nl=False)
        output.print_card(card)
        output.print_next_steps(card, home)


def _point_to_imports(client: Client, wanted: Json) -> None:
    if count := client.call("tasks.list", wanted, origin="import", limit=1, cursor=None)["total"]:
        click.echo(f"To see {counted(count, 'imported session')}, add --origin import")


def _document_id(client: Client, task_id: str, typed: str) -> str:
    """Of several files with that name, the latest."""
    if typed in DOCUMENT_NAMES or re.fullmatch(ids.DOCUMENT_ID, typed):
        return typed
    if event := re.fullmatch(r"event-([1-9]\d{0,14})", typed):
        page = client.call("tasks.events", taskId=task_id, afterSeq=int(event[1]) - 1, limit=1)
        found = page["items"]
    else:
        files = client.call("tasks.files", taskId=task_id, limit=_FILES)["items"]
        found = [each for each in files if typed in (each["name"], each.get("sourcePath"))]
    if not found:
        advice = f"Give {', '.join(DOCUMENT_NAMES)}, or a name that `show` lists."
        raise TaskError(Code.DOCUMENT_NOT_FOUND, f"The task has no {typed}. {advice}")
    return str(found[-1]["documentId"])


def _why_absent(card: Json, name: str, home: Home) -> str:
    if name == "briefing":
        return "Its worker was told no lessons."
    advice = f"See what it did with `{home.command('watch', ids.short(card['taskId']))}`."
    if card["capture"]["errorCode"]:
        advice = output.incomplete_capture(card)
    return f"The task is {card['status']} and has no {name}. {advice}"


def _follow(client: Client, task_id: str) -> Iterator[Json]:
    after_seq, has_ended, seen = 0, False, dict[str, object]()
    while True:
        page = client.call("tasks.events", taskId=task_id, afterSeq=after_seq, limit=500)
        yield from page["items"]
        after_seq = page["afterSeq"]
        if page["complete"]:
            if has_ended:
                return
            wanted = {"taskIds": [task_id], "waitSeconds": _WATCH_SECONDS}
            for card in client.call("tasks.wait", wanted | seen)["items"]:
                seen = as_seen(card)
                has_ended = card["status"] not in UNDER_WAY


def _line_of(client: Client, task_id: str, event: Json) -> bytes:
    """An event's bytes; of a huge one, only its start."""
    text: str | None = event["text"]
    if event["bytes"] <= MIB and (text is None or len(text) < event["chars"]):
        return b"".join(client.stream(task_id, event["documentId"]))
    return (text or "[binary]").encode()


def _print_step(step: Step, previous: Step | None) -> None:
    text = step.text
    if step.role is StepRole.TOOL_CALL and previous and step.continues(previous):
        if step == previous:
            return
        step = structs.replace(step, fragment=False)
    elif previous and step.retells and previous.retells and previous.role is step.role:
        if step.key == previous.key and text.startswith(previous.text):  # the output so far
            text, step = text[len(previous.text) :], structs.replace(step, fragment=True)
        else:
            step = structs.replace(step, fragment=False)
    if step.role is not StepRole.MESSAGE and len(text) > _WATCHED_CHARS:
        text = text[:_WATCHED_CHARS] + "…"
    if not (previous and step.continues(previous)):
        label = " ".join(f"{step.role.replace('_', ' ')} {step.name[:80]}".split())
        click.secho(("\n" if previous else "") + f"[{harmless(label)}] ", dim=True, nl=False)
    click.echo(harmless(text if step.fragment else text.rstrip()), nl=False)
