"""What learning's commands share: their options, and how they print a reply."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from typing import Any

import click

from persona_tasks.cli.output import print_fields, print_json, print_table
from persona_tasks.client import CommandClient
from persona_tasks.contract import ids
from persona_tasks.contract.wire import Json
from persona_tasks.system.text import harmless

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

LIFECYCLES = {
    "proposed": "waiting for you",
    "current": "in use",
    "rejected": "rejected",
    "superseded": "replaced",
    "withdrawn": "withdrawn",
    "archived": "retired",
}
BELIEFS = {
    "unassessed": "not assessed",
    "provisional": "provisional",
    "supported": "supported",
    "contested": "contested",
    "refuted": "refuted",
    "inconclusive": "inconclusive",
    "not_applicable": "needs no proof",
}


def choice(terms: type[StrEnum]) -> click.Choice[str]:
    return click.Choice([term.value for term in terms], case_sensitive=False)


def options(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


paging_options = options(
    click.option("--limit", type=int, default=20, show_default=True),
    click.option("--cursor", help="Go on from an earlier page."),
)
project_option = click.option(
    "--project", type=click.Path(exists=True, file_okay=False, resolve_path=True), metavar="DIR"
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def call(action: str, arguments: Json) -> Json:
    """An option that was not given is left out."""
    given = {name: value for name, value in arguments.items() if value not in (None, ())}
    return CommandClient(click.get_current_context().obj).call(action, given)


def answer(reply: Json, as_json: bool, show: Callable[[Json], None]) -> None:
    if as_json:
        print_json(reply)
    else:
        show(reply)


def before_answer(as_json: bool) -> contextlib.AbstractContextManager[object]:
    """What is printed within goes to stderr, if stdout is for the JSON."""
    return contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout)


def say(text: str) -> None:
    click.echo(" ".join(harmless(text).split()))


def print_filled(fields: Json) -> None:
    print_fields({name: value for name, value in fields.items() if value})


def print_quoted(label: str, text: str) -> None:
    """Behind a bar, so that no line of it can pass for the command's own."""
    if text:
        click.echo()
        say(label)
        click.echo("\n".join(f"  | {line}".rstrip() for line in harmless(text).split("\n")))


def print_section(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if listed := list(rows):
        click.echo()
        print_table(headings, listed)


def print_page(
    page: Json, headings: Sequence[str], row: Callable[[Json], Sequence[object]]
) -> None:
    if not page["items"]:
        click.echo(f"No {headings[0].lower()}s.")
        return
    print_table(headings, map(row, page["items"]))
    print_continuation(page)


def print_continuation(page: Json) -> None:
    if page["nextCursor"]:
        click.echo(f"\nFor more, add --cursor {page['nextCursor']}")


def print_evidence(checked: Iterable[Json]) -> None:
    for each in checked:
        where = each.get("ref")
        if "taskId" in each:
            where = f"{each['taskId']} {each['documentId']} {each.get('from', 0)}:{each['to']}"
        label = f"Evidence ({each.get('relation', 'supports')}, {each['integrity']}): {where}"
        print_quoted(label, each.get("quote") or each.get("excerpt") or f"({each['kind']})")


def print_saved(saved: Json) -> None:
    short, belief = ids.short(saved["lessonId"]), saved["belief"]
    doubt = (
        "" if belief in ("not_applicable", "unassessed") else f" It counts as {BELIEFS[belief]}."
    )
    undo = f" To undo that: persona-tasks lessons reopen {short}" * (
        saved["lifecycle"] == "rejected"
    )
    say(f"Lesson {short} is {LIFECYCLES[saved['lifecycle']]}.{doubt}{undo}")
    for label, name in (("repeats", "duplicateLessonIds"), ("contradicts", "conflictLessonIds")):
        if saved[name]:
            say(f"Perhaps it {label} {', '.join(map(ids.short, saved[name]))}.")


def pairs(values: Json) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def counts(values: Json) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in values.items()) or "none"
