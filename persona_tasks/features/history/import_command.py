"""The command that imports the agents' history."""

import contextlib
import os
import sys
from collections import defaultdict

import click

from persona_tasks.capture.formats.session import usual_places
from persona_tasks.cli.output import as_json_option, print_json, print_table
from persona_tasks.client import Client, CommandClient
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import counted, harmless, size

_OUTCOMES = ("imported", "updated", "unchanged", "skipped", "failed")
_POLL_SECONDS = 0.25
_MARGIN = 1.1  # a task also holds its first prompt and its report


@click.command("import")
@click.argument(
    "paths", metavar="[PATH]...", nargs=-1, type=click.Path(exists=True, readable=False)
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@as_json_option
@click.pass_obj
def import_history(home: Home, paths: tuple[str, ...], yes: bool, as_json: bool) -> None:
    """Import the sessions of Claude Code, Codex, OpenCode, Gemini CLI, DSH and pi.

    Without a PATH it looks in their usual places. It only reads them.
    """
    client = CommandClient(home)
    wanted = {"paths": list(map(os.path.abspath, paths)) or usual_places()}
    if not (yes and as_json):
        preview = client.call("import.preview", wanted)
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            _print_preview(preview)
        if preview["agents"] and not yes:
            click.confirm("Import them?", default=True, abort=True, err=True)
    done = _follow(client, client.call("import.start", wanted, waitSeconds=_POLL_SECONDS))
    if as_json:
        print_json({name: done[name] for name in (*_OUTCOMES, "problems")})
    else:
        _print_result(done, home)
    if done["error"]:
        raise click.ClickException(f"The import stopped early. {done['error']}")
    sys.exit(1 if done["failed"] else 0)


def _follow(client: Client, progress: Json) -> Json:
    again = {"importId": progress["importId"], "waitSeconds": _POLL_SECONDS}
    is_shown = not progress["done"]
    if is_shown:
        click.echo("Importing. After Ctrl-C, the daemon goes on with it.", err=True)
    with click.progressbar(length=100, file=sys.stderr, hidden=not is_shown) as bar:
        while not progress["done"]:
            progress = client.call("import.progress", again)
            bar.update(100 * progress["readBytes"] // max(1, progress["totalBytes"]) - bar.pos)
    return progress


def _print_preview(preview: Json) -> None:
    if not preview["agents"]:
        return
    found = [
        (each["agent"], f"{each['new']:,}", f"{each['changed']:,}", size(each["bytes"]))
        for each in preview["agents"]
    ]
    print_table(("Agent", "New sessions", "Changed", "Size"), found)
    tasks, room = preview["needs"]
    click.echo(
        f"\nThat needs {tasks['needed']:,} of {tasks['limit']:,} in maxImportTasks, "
        f"and about {size(room['needed'])} of {size(room['limit'])} in maxImportBytes."
    )
    options = [f"--max-import-tasks {tasks['needed']}"] if tasks["needed"] > tasks["limit"] else []
    if room["needed"] > room["limit"]:
        options.append(f"--max-import-bytes {int(room['needed'] * _MARGIN / 2**20) + 1}MiB")
    if options:
        advice = f"Not all will fit. First run: persona-tasks limits {' '.join(options)}"
        click.secho(advice, fg="yellow")


def _print_result(done: Json, home: Home) -> None:
    by_cause: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in done["problems"]:
        by_cause[each["outcome"], each["cause"]].append(each["path"])
    for (outcome, cause), paths in by_cause.items():
        click.echo(harmless(f"{outcome.title()}, {counted(len(paths), 'file')}: {cause}"))
        click.echo("\n".join(f"  {' '.join(harmless(path).splitlines())}" for path in paths))
    if not any(done[name] for name in (*_OUTCOMES, "error")):
        click.echo("No session was found. Name its file or folder: persona-tasks import PATH")
        return
    click.echo(", ".join(f"{done[name]:,} {name}" for name in _OUTCOMES) + ".")
    if done["imported"]:
        search, listing = (
            home.command("search", "WORDS"),
            home.command("list", "--origin", "import"),
        )
        click.echo(harmless(f"Next: {search}, or {listing}"))
