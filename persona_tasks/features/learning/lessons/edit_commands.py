"""The `lessons` commands that add a lesson or change one."""

import os
import re
from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.output import as_json_option
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.contract.terms import (
    Belief,
    LessonKind,
    LinkType,
    Load,
    Scope,
    Track,
)
from persona_tasks.features.learning.printing import Decorator, answer, call, choice, options

_PAIR: dict[str, Any] = {"nargs": 2, "multiple": True, "metavar": "NAME VALUE"}

_watched = click.option("--revalidate-on", "revalidateOn", **_PAIR)
_reach = options(
    click.option("--scope", type=click.Choice([Scope.GLOBAL.value, Scope.PROJECT.value], False)),
    printing.project_option,
    click.option("--match", **_PAIR, help="A condition for it to apply."),
    _watched,
)
_wording = options(
    click.option("--kind", type=choice(LessonKind)),
    click.option("--title"),
    click.option("--statement"),
    click.option("--steps"),
    click.option("--why"),
    click.option("--generalize"),
    click.option("--invalidates-when", "invalidatesWhen"),
    click.option("--context", help="When to load it."),
    click.option("--case-summary", "caseSummary"),
    click.option("--tag", "tags", multiple=True),
    click.option("--track", type=choice(Track)),
    click.option("--load", type=choice(Load)),
    _reach,
)
_citing = options(
    click.option(
        "--cite", multiple=True, metavar="TASK DOCUMENT FROM:TO", type=(names.TASK, str, str)
    ),
    click.option("--cite-file", multiple=True, type=click.Path(resolve_path=True), metavar="FILE"),
)
_linking = options(
    click.argument("link", type=choice(LinkType)),
    click.argument("other", metavar="OTHER", type=names.LESSON),
)
_OPERATIONS: dict[str, tuple[str, Decorator]] = {
    "edit": ("Change a lesson's fields.", _wording),
    "scope": ("Change where a lesson applies.", _reach),
    "evidence": ("Add evidence.", _citing),
    "assess": ("Set the belief.", options(click.argument("belief", type=choice(Belief)), _citing)),
    "refute": ("Mark a lesson as ruled out. It needs a reason.", _citing),
    "supersede": ("Replace a lesson by one with these fields.", options(_wording, _citing)),
    "revalidate": ("Note that a lesson still holds.", options(_watched, _citing)),
    "link": ("Link a lesson to another.", _linking),
    "retire": ("Take a lesson out of use, as out of date.", options()),
    "withdraw": ("Take a lesson out of use, as a mistake.", options()),
    "restore": ("Put a lesson back into use. It needs a reason.", options()),
}


@click.command("add")
@_wording
@_citing
@click.option("--signal", "signalIds", multiple=True, metavar="ID", help="What it answers.")
@as_json_option
def _add(as_json: bool, **given: Any) -> None:
    """Add a lesson, current at once. It needs --title and --statement.

    It is a global constraint unless --kind and --project say otherwise.
    """
    arguments = _arguments(given) | {"kind": given["kind"] or LessonKind.CONSTRAINT}
    answer(call("lessons.add", arguments), as_json, printing.print_saved)


def _revision(op: str, summary: str, own_options: Decorator) -> click.Command:
    @click.command(op, help=summary)
    @click.argument("lesson_id", metavar="LESSON", type=names.LESSON)
    @own_options
    @click.option("--reason")
    @click.option("--expected-version", "expectedVersion", type=int, metavar="N")
    @as_json_option
    def revise(lesson_id: str, as_json: bool, other: str | None = None, **given: Any) -> None:
        arguments = _arguments(given) | {"op": op, "lessonId": lesson_id, "otherLessonId": other}
        answer(call("lessons.revise", arguments), as_json, printing.print_saved)

    return revise


def _arguments(given: Json) -> Json:
    cited = [_citation(*each) for each in given.get("cite", ())]
    cited += [{"kind": "file", "ref": each} for each in given.get("cite_file", ())]
    arguments = {name: value for name, value in given.items() if not name.startswith("cite")}
    arguments |= {name: dict(given[name]) for name in ("match", "revalidateOn") if given.get(name)}
    if given.get("scope") == Scope.PROJECT and not given["project"]:
        arguments["project"] = os.getcwd()
    return arguments | {"evidence": cited}


def _citation(task_id: str, document_id: str, span: str) -> Json:
    if not (found := re.fullmatch(r"([0-9]{0,15}):([0-9]{0,15})", span)):
        raise click.BadParameter("write a range as 120:340, or : for all", param_hint="--cite")
    end = int(found[2]) if found[2] else None
    return {"taskId": task_id, "documentId": document_id, "from": int(found[1] or 0), "to": end}


COMMANDS = [_add, *(_revision(op, *details) for op, details in _OPERATIONS.items())]
