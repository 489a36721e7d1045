"""The command that prunes."""

import contextlib
import sys
from datetime import datetime
from typing import Any

import click

from persona_tasks.cli import offline, output
from persona_tasks.cli.options import options_of, with_absolute_project
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.pruning import Prune
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import counted, size


@click.command()
@options_of(Prune)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@as_json_option
@click.pass_obj
def prune(home: Home, /, yes: bool, as_json: bool, **options: Any) -> None:
    """Free the space of old tasks. Excerpts, lessons and what they cite stay."""
    if options["olderThan"] is None:
        raise TaskError(Code.INVALID, "Say which tasks, for example with --older-than 90d.")
    wanted = with_absolute_project(options)
    if not yes:
        with offline.calls(home) as call:
            preview = call("prune.preview", wanted)
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            _print_preview(preview)
        if preview["tasks"]:
            click.confirm("Prune them? That cannot be undone.", abort=True, err=True)
        wanted["olderThan"] = preview["before"]
    with offline.calls(home) as call:
        done = call("prune.commit", wanted)
    if as_json:
        print_json(done)
    elif yes or done["tasks"]:
        click.echo(f"Pruned {counted(done['tasks'], 'task')}, {size(done['freedBytes'])}.")
        _print_spared(done if yes else {})


def _print_preview(preview: Json) -> None:
    before = f"{datetime.fromtimestamp(max(0, preview['before']) / 1000):%Y-%m-%d %H:%M}"
    if preview["tasks"]:
        output.print_cards(preview["largest"])
        tasks, freed = counted(preview["tasks"], "task"), size(preview["freedBytes"])
        click.echo(f"\nTo prune: {tasks}, {freed}, that ended before {before}.")
        click.echo("Their receipts, excerpts and cited ranges stay, and so do lessons.")
    else:
        click.echo(f"There is no task to prune that ended before {before}.")
        click.echo("Imported sessions are pruned only with --origin import.")
    _print_spared(preview)


def _print_spared(reply: Json) -> None:
    if reply.get("spared"):
        click.echo(
            f"Spared: {counted(reply['spared'], 'task')}, for a pending patch or other open work."
        )
