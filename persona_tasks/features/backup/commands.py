"""Commands that forget, verify, back up and restore."""

import contextlib
import os
import sys
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from persona_tasks.cli import offline, output
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.cli.service import stop_daemon
from persona_tasks.connection import Connection
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import counted, harmless, size

_existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("task_ids", metavar="[TASK]...", nargs=-1)
@click.option("--message", "messages", nargs=2, multiple=True, metavar="SESSION EVENT")
@click.option("--conversation", "conversations", multiple=True, metavar="SESSION")
@click.option("--record", "record_ids", multiple=True, metavar="ID", help="Takes its whole task.")
@click.option("--lesson", "lesson_ids", multiple=True, metavar="ID")
@click.option("--include-exposed", is_flag=True, help="Also tasks that hold an erased lesson.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@as_json_option
@click.pass_obj
def forget(
    home: Home,
    task_ids: tuple[str, ...],
    messages: tuple[tuple[str, str], ...],
    conversations: tuple[str, ...],
    record_ids: tuple[str, ...],
    lesson_ids: tuple[str, ...],
    include_exposed: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Forget tasks, lessons, or all that came from a message, conversation or record. No undo."""
    refs: list[Json] = [{"sourceSessionId": s, "sourceEventId": event} for s, event in messages]
    refs += [{"sourceSessionId": session, "wholeConversation": True} for session in conversations]
    targets: Json = {"taskIds": task_ids, "sourceRefs": refs, "recordIds": record_ids}
    targets |= {"lessonIds": lesson_ids, "includeExposed": include_exposed}
    if not yes:
        with offline.calls(home) as call:
            preview = call("forget.preview", targets)
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            if preview["tasks"]:
                output.print_cards(preview["tasks"])
                click.echo()
            _print_reach(preview, "To forget")
        if not (preview["revokedTaskIds"] or preview["erasedCounts"] or refs):
            raise TaskError(Code.NOT_FOUND, "Nothing matches. Check the ids.")
        click.confirm("Forget this for good?", abort=True, err=True)
    with offline.calls(home) as call:
        receipt = call("forget.commit", targets)
    if as_json:
        print_json(receipt)
    else:
        _print_reach(receipt, "Forgotten")
    if not receipt["localCleanupComplete"]:
        left = ", ".join(
            f"{each['taskId'] or 'the catalogue'} ({each['code']})" for each in receipt["cleanup"]
        )
        raise click.ClickException(f"It is unreadable, but cleanup is still going on for {left}.")
    if any(isinstance(target, str) for target in receipt["unmatchedTargets"]):
        raise click.ClickException("An id matched nothing. Check it.")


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


def _print_reach(reach: Json, heading: str) -> None:
    unmatched = [
        each if isinstance(each, str) else _describe_ref(each) for each in reach["unmatchedTargets"]
    ]
    tasks, excerpts = reach["revokedTaskCount"], len(reach["revokedRecordIds"])
    counts = f"{counted(tasks, 'task')}, {counted(excerpts, 'excerpt')}"
    counts += "".join(
        f", {counted(count, 'citation' if kind == 'evidence' else kind)}"
        for kind, count in reach["erasedCounts"].items()
    )
    exposed = ", ".join(reach["exposedTaskIds"])
    conflicts = ", ".join(each["path"] for each in reach["editConflicts"])
    untraced = reach["untraceableTaskCount"]
    fields = {
        heading: counts,
        "Lessons": ", ".join(reach["erasedLessonIds"]),
        "To revert": ", ".join(reach["publishedPaths"]),
        "Edit conflicts": conflicts and f"{conflicts} (take the forgotten text out by hand)",
        "Exposed": exposed and f"{exposed} (to forget these too, add --include-exposed)",
        "No match": ", ".join(unmatched),
        "Untraceable": untraced and f"{counted(untraced, 'task')}, whose host named no source",
        "Out of reach": ", ".join(reach["outOfReach"]).replace("_", " "),
    }
    output.print_fields({name: value for name, value in fields.items() if value})


def _describe_ref(ref: Json) -> str:
    return f"{ref['sourceSessionId']} {ref.get('sourceEventId', '(whole conversation)')}"
