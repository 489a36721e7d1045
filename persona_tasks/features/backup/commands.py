"""Commands that verify, back up and restore."""

import os
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from persona_tasks.cli import offline, output
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.cli.service import stop_daemon
from persona_tasks.connection import Connection
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import counted, harmless, size

_existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--salvage", is_flag=True, help="First rebuild the catalogue from packs and ledger.")
@as_json_option
@click.pass_obj
def verify(home: Home, salvage: bool, as_json: bool) -> None:
    """Check every chunk, document, index, counter and tombstone."""
    total: Json = {"tasks": 0, "documents": 0, "findings": []}
    if salvage:
        total["notRecovered"] = _salvage(home)
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with offline.calls(home) as call, bar:
        checking, cursor = bar.add_task("Verifying", total=None), None
        while True:
            page = call("archive.verify", {"cursor": cursor})
            for name in ("tasks", "documents", "findings"):
                total[name] += page[name]
            bar.update(checking, completed=total["tasks"], total=page["totalTasks"])
            if (cursor := page["nextCursor"]) is None:
                break
    if as_json:
        print_json(total)
    else:
        for loss in total.get("notRecovered", ()):
            click.echo(f"Not recovered: {loss}")
        tasks, documents = counted(total["tasks"], "task"), counted(total["documents"], "document")
        click.echo(f"Checked {tasks} and {documents}.")
    _fail_on_damage(total["findings"], quietly=as_json)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@click.option("--force", is_flag=True, help="Replace a file that is not this home's backup.")
@as_json_option
@click.pass_obj
def backup(home: Home, file: str, force: bool, as_json: bool) -> None:
    """Write the whole archive to one file. The daemon can go on running."""
    with offline.calls(home) as call:
        made = call("archive.backup", {"path": os.path.abspath(file), "force": force})
    if as_json:
        print_json(made)
    else:
        tasks = counted(made["tasks"], "task")
        click.echo(harmless(f"Wrote {tasks} ({size(made['bytes'])}) to {made['path']}."))
    for each in made["halted"]:
        click.echo(f"Warning: the backup lacks some output. {each['problem']}", err=True)
    _fail_on_damage(made["findings"], quietly=as_json)


@click.command()
@click.argument("file", type=_existing_file)
@click.option("--replace", is_flag=True, help="Delete the tasks that the home holds now.")
@click.option("--ledger", type=_existing_file, help="A newer forgotten.ledger to merge as well.")
@as_json_option
@click.pass_obj
def restore(home: Home, file: Path, replace: bool, ledger: Path | None, as_json: bool) -> None:
    """Put a backup in the home's place. The daemon must be stopped."""
    from persona_tasks.features.backup.restore import restore

    found = restore(home, file, replace=replace, ledger=ledger)
    if as_json:
        print_json(found)
    else:
        tasks = counted(found["tasks"], "task")
        click.echo(f"Restored {tasks}, {found['revokedTasks']:,} of them forgotten.")


def _salvage(home: Home) -> list[str]:
    from persona_tasks.daemon.lock import writer_lock
    from persona_tasks.features.backup.salvage import salvage

    offline.refuse_absent(home)
    connection = Connection(home)
    if connection.running_daemon():
        stop_daemon(connection, keep_workers=True)
    with writer_lock(home):
        return salvage(home)


def _fail_on_damage(findings: list[Json], *, quietly: bool) -> None:
    if findings and not quietly:
        rows = [(each["taskId"], each["documentId"], each["problem"]) for each in findings]
        output.print_table(("Task", "Document", "Damage"), rows)
    if findings:
        raise click.ClickException(
            "The archive is damaged. `verify --salvage` mends catalogue and ledger; "
            "a damaged pack needs a backup."
        )
