"""`persona-tasks lessons`: read lessons and decide on them."""

import os
from functools import partial
from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.output import age, as_json_option
from persona_tasks.contract import ids
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.contract.terms import DistilMode, LessonKind, Lifecycle, Track
from persona_tasks.features.learning.files import commands
from persona_tasks.features.learning.lessons import edit_commands
from persona_tasks.features.learning.printing import BELIEFS, LIFECYCLES, answer, call, choice, say

_TEXTS = {
    "statement": "Statement",
    "steps": "Steps",
    "why": "Why",
    "generalize": "In general",
    "invalidatesWhen": "Stops holding when",
    "context": "Load it when",
    "caseSummary": "The case",
    "refutedBecause": "Refuted because",
}


@click.group(commands=[*edit_commands.COMMANDS, *commands.COMMANDS])
def lessons() -> None:
    """List, change, accept, import and export lessons."""


@lessons.command("list")
@click.argument("query", required=False)
@click.option("--lifecycle", type=choice(Lifecycle))
@click.option("--track", type=choice(Track))
@printing.paging_options
@as_json_option
def _list(as_json: bool, **arguments: Any) -> None:
    """List lessons, newest first."""

    def row(each: Json) -> list[object]:
        standing = (LIFECYCLES[each["lifecycle"]], BELIEFS[each["belief"]])
        return [ids.short(each["lessonId"]), *standing, each["load"], each["track"], each["title"]]

    headings = ("Lesson", "State", "Belief", "Load", "Track", "Title")
    answer(
        call("lessons.list", arguments), as_json, lambda p: printing.print_page(p, headings, row)
    )


@lessons.command("show")
@click.argument("lesson_id", metavar="LESSON", type=names.LESSON_TO_READ)
@as_json_option
def _show(lesson_id: str, as_json: bool) -> None:
    """Show a lesson with its evidence, links and history."""
    answer(call("lessons.get", {"lessonId": lesson_id}), as_json, _print_lesson)


def _decision(name: str, summary: str) -> None:
    @lessons.command(name, help=summary)
    @click.argument("named", metavar="ID...", nargs=-1, required=True, type=names.LESSON)
    @click.option("--reason")
    @as_json_option
    def decide(named: tuple[str, ...], reason: str | None, as_json: bool) -> None:
        changes = [each for each in named if each.startswith("change-")]
        proposals = [each for each in named if each not in changes]
        arguments = {"lessonIds": proposals, "changeIds": changes, "reason": reason}
        show = partial(_print_decided, name, changes)
        answer(call(f"lessons.{name}", arguments), as_json, show)


_decision("accept", "Accept proposals and changes: all of them, or none.")
_decision("reject", "Reject proposals and changes: all of them, or none.")
_decision("reopen", "Undo a rejection, so that they wait in the inbox again.")


@lessons.command("recall")
@click.argument("query", default="")
@printing.project_option
@click.option("--condition", "conditions", nargs=2, multiple=True, metavar="NAME VALUE")
@click.option("--kind", type=choice(LessonKind))
@click.option("--track", type=choice(Track))
@click.option("--history", is_flag=True, help="Also proposals and retired lessons.")
@as_json_option
def _recall(as_json: bool, conditions: Any, project: str | None, **arguments: Any) -> None:
    """Show what a query would recall in this folder, or in --project. Nothing is counted."""
    where = {"conditions": dict(conditions), "project": project or os.getcwd()}
    answer(call("lessons.recall", arguments | where), as_json, _print_recalled)


@lessons.command("distill")
@click.option("--mode", type=choice(DistilMode), help="Default: incremental.")
@as_json_option
def _distill(mode: str | None, as_json: bool) -> None:
    """Start a distillation or a scan for conflicts."""

    def show(reply: Json) -> None:
        task_id = reply["taskId"]
        say(
            f"Follow it with: persona-tasks watch {ids.short(task_id)}"
            if task_id
            else "Nothing to distil."
        )

    answer(call("lessons.distill", {"mode": mode}), as_json, show)


def _print_decided(verb: str, change_ids: list[str], decided: Json) -> None:
    """The reply has an item for each proposal, and then one for each change."""
    changes = list(dict.fromkeys(change_ids))
    count = len(decided["items"]) - len(changes)
    for saved in decided["items"][:count]:
        printing.print_saved(saved)
    for change_id, saved in zip(changes, decided["items"][count:], strict=True):
        undo = f" To undo that: persona-tasks lessons reopen {change_id}" * (verb == "reject")
        say(f"The change to lesson {ids.short(saved['lessonId'])} is {verb}ed.{undo}")


def _print_texts(lesson: Json) -> None:
    for name, label in _TEXTS.items():
        printing.print_quoted(label, lesson.get(name, ""))


def _print_lesson(lesson: Json) -> None:
    stats = lesson["stats"]
    health = "" if stats["health"] is None else f", health {stats['health']:.0%}"
    fields = {
        "Lesson": f"{lesson['lessonId']} v{lesson['version']}",
        "Title": lesson["title"],
        "Kind": f"{lesson['kind']}, by {lesson['author']}",
        "State": LIFECYCLES[lesson["lifecycle"]],
        "Belief": BELIEFS[lesson["belief"]],
        "Caveats": ", ".join(lesson["caveats"]),
        "Missing": ", ".join(lesson["missing"]),
        "Load": lesson["load"],
        "Track": lesson["track"],
        "Scope": lesson["scopeId"] or lesson["scope"],
        "Match": printing.pairs(lesson["match"]),
        "Watches": printing.pairs(lesson["revalidateOn"]),
        "Tags": ", ".join(lesson["tags"]),
        "Use": f"{stats['shown']:,} shown, {stats['adopted']:,} adopted{health}",
        "Like": ", ".join(each["lessonId"] for each in lesson["duplicates"]),
        "May conflict": ", ".join(each["lessonId"] for each in lesson["conflicts"]),
    }
    printing.print_filled(fields)
    _print_texts(lesson)
    printing.print_evidence(lesson["evidence"])
    links = ((each["lessonId"], each["link"], each["otherLessonId"]) for each in lesson["links"])
    printing.print_section(("Lesson", "Link", "Other"), links)
    events = (
        (
            age(e["at"]),
            e["type"].replace("epistemic_state", "belief").replace("_", " "),
            e["actor"],
            e["reason"],
        )
        for e in lesson["history"]
    )
    printing.print_section(("Age", "Event", "By", "Reason"), events)


def _print_recalled(found: Json) -> None:
    for lesson in found["lessons"]:
        standing = (
            lesson["group"],
            BELIEFS[lesson["belief"]],
            lesson["fit"],
            *lesson.get("caveats", ()),
        )
        fields = {
            "Lesson": lesson["lessonId"],
            "Title": lesson["title"],
            "Standing": ", ".join(standing),
            "Conditions": printing.pairs(lesson.get("conditions", {})),
            "Disputed by": ", ".join(lesson.get("disputedWith", ())),
        }
        printing.print_filled(fields)
        _print_texts(lesson)
        click.echo()
    for excerpt in found["excerpts"]:
        printing.print_quoted(f"Retained from {excerpt['taskId']}", excerpt["text"])
    left = found["filteredOut"]
    say(
        f"{len(found['lessons']):,} recalled. Left out: {left['outOfScope']:,} out of scope, "
        f"{left['incompatible']:,} incompatible, {left['overBudget']:,} over budget."
    )
    if found["tooLongLessonIds"]:
        say(f"Too long to recall: {', '.join(found['tooLongLessonIds'])}")
