"""The `lessons` commands that read and write files."""

import os
from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.output import as_json_option, print_table
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.contract.terms import Track
from persona_tasks.features.learning.printing import answer, call, choice, say
from persona_tasks.system.text import counted

_LISTED = 1000
_FORMATS = click.Choice(["evo-memory", "skill", "bundle"], case_sensitive=False)


@click.command("import")
@click.argument("path", type=click.Path(exists=True))
@printing.project_option
@click.option("--preview", is_flag=True, help="Only show what it would do.")
@printing.yes_option
@as_json_option
def _import(path: str, project: str | None, preview: bool, yes: bool, as_json: bool) -> None:
    """Propose the lessons of a file, an evo-memory folder or a skill's folder.

    They are global unless --project names a folder.
    """
    arguments = {"path": os.path.abspath(path), "project": project}
    found = call("lessons.import", arguments | {"preview": preview or not yes})
    is_asking = not (preview or yes) and _new_count(found)
    if is_asking:
        with printing.before_answer(as_json):
            _print_entries(found)
        click.confirm(f"Propose {counted(_new_count(found), 'lesson')}?", abort=True, err=True)
        found = call("lessons.import", arguments | {"expectedSha256": found["sha256"]})
    if not (is_asking or as_json):
        _print_entries(found)
    answer(found, as_json, _print_outcome)


@click.command("export")
@click.argument("path", metavar="DIR|FILE")
@click.option("--format", "form", type=_FORMATS, required=True)
@click.option("--force", is_flag=True, help="Replace files that exist.")
@click.option(
    "--lesson", "lessonIds", multiple=True, metavar="ID", type=names.LESSON, help="Only these."
)
@click.option("--track", type=choice(Track))
@printing.project_option
@click.option("--description", help="When an agent should load the skill.")
@click.option("--excerpts", is_flag=True, help="Put quotes from the evidence into the bundle.")
@as_json_option
def _export(path: str, form: str, as_json: bool, **arguments: Any) -> None:
    """Write the lessons in use to a folder, or all of learning to one bundle file."""
    made = call("lessons.export", arguments | {"path": os.path.abspath(path), "format": form})
    lessons, files = counted(len(made["lessonIds"]), "lesson"), counted(len(made["paths"]), "file")
    answer(made, as_json, lambda _: say(f"Wrote {lessons} in {files} to {path}."))


def _new_count(found: Json) -> int:
    return sum(each["isNew"] for each in found["items"])


def _print_entries(found: Json) -> None:
    def outcome(item: Json) -> str:
        if not item["isNew"]:
            return "known"
        return f"replaces {item['supersedes']}" if item["supersedes"] else "new"

    rows = [
        (f"{e['file']}:{e['line']}", outcome(e), e["load"], ", ".join(e["missing"]), e["title"])
        for e in sorted(found["items"], key=lambda each: not each["isNew"])
    ]
    if rows:
        print_table(("Entry", "Outcome", "Load", "Missing", "Title"), rows[:_LISTED])
        if len(rows) > _LISTED:
            click.echo(f"And {len(rows) - _LISTED:,} more, which --preview --json lists.")
        click.echo()
    for note in found["notes"]:
        say(note)


def _print_outcome(found: Json) -> None:
    new = counted(_new_count(found), "lesson")
    if found["taskId"]:
        say(f"Proposed {new}, archived as {found['taskId']}. Review with: persona-tasks inbox")
    else:
        say(f"It would propose {new}." if _new_count(found) else "Nothing is new.")


COMMANDS = [_import, _export]
