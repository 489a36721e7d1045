"""The command that writes a task out."""

import signal
import sys
from pathlib import Path

import click

from persona_tasks.cli import names
from persona_tasks.cli.output import print_exactly
from persona_tasks.client import CommandClient
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.features.export import saving
from persona_tasks.features.export.formats import FORMATS
from persona_tasks.features.export.source import ExportedTask
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_STDOUT = "-"


@click.command()
@click.argument("task_id", metavar="TASK", type=names.TASK_TO_READ)
@click.option("--format", "form", type=click.Choice(["folder", *FORMATS]), help="Default: folder.")
@click.option("--raw", is_flag=True, help="The event lines, for `replay`. Same as --format raw.")
@click.option("-o", "--output", metavar="PATH", help="A new name, or - for stdout. .zip: a zip.")
@click.pass_obj
def export(home: Home, task_id: str, form: str | None, raw: bool, output: str | None) -> None:
    """Write a task as a folder, a zip, Markdown, an ATIF trajectory or its raw events.

    Without --output, a folder or zip is named after the task, and the others go to stdout.
    """
    form = _chosen_format(form, raw, output)
    output = output or {"folder": task_id, "zip": f"{task_id}.zip"}.get(form, _STDOUT)
    if output != _STDOUT:
        saving.check_target(Path(output), home)
    elif form == "folder" or (form == "zip" and sys.stdout.isatty()):
        raise TaskError(Code.INVALID, f"A {form} cannot be printed. Give --output a path.")
    source = ExportedTask(CommandClient(home).call, task_id)
    if output == _STDOUT:
        print_exactly(FORMATS[form].blocks(source))
    else:
        _save(source, form, Path(output), home)
    if source.shortfall:
        click.echo(harmless(f"Warning: {source.shortfall}"), err=True)


def _chosen_format(form: str | None, raw: bool, output: str | None) -> str:
    is_zip_name = (output or "").lower().endswith(".zip")
    asked = {each for each in (form, raw and "raw", is_zip_name and "zip") if each}
    if len(asked) > 1:
        both = " and ".join(sorted(asked))
        raise TaskError(Code.INVALID, f"The options and the name ask for {both}. Choose one.")
    return asked.pop() if asked else "zip" if output == _STDOUT else "folder"


def _save(source: ExportedTask, form: str, target: Path, home: Home) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:  # which would leave the draft behind
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
    if form == "folder":
        saving.save_folder(source, target, home)
    else:
        saving.save_file(source, FORMATS[form], target, home)
    click.echo(harmless(click.format_filename(target)))
