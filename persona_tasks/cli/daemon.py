"""Commands for the daemon and its budgets."""

import os
import sys
from importlib.metadata import version

import click
import msgspec

from persona_tasks.cli.output import as_json_option, print_fields, print_json, print_table
from persona_tasks.cli.service import restart_daemon, stop_daemon
from persona_tasks.client import CommandClient
from persona_tasks.connection import Connection
from persona_tasks.contract.errors import TaskError
from persona_tasks.contract.replies import BudgetWarning, DaemonInfo
from persona_tasks.contract.wire import Json, decode_body, to_json
from persona_tasks.home import Home
from persona_tasks.settings import check_keys, load_settings
from persona_tasks.system.loading import defer_models, lasting_imports
from persona_tasks.system.text import parse_size, size


@click.command()
@click.pass_obj
def stop(home: Home) -> None:
    """Cancel the workers, archive what they left, and stop the daemon."""
    from persona_tasks.runner.control import Runners, has_live_runner, has_remote_run

    connection = Connection(home)
    if connection.running_daemon():
        stop_daemon(connection, keep_workers=False)
    elif has_live_runner(home) or has_remote_run(home):
        try:
            stop_daemon(connection, keep_workers=False)
        except TaskError as error:  # no daemon can start, but the workers must still end
            Runners(home).end_runners(os.listdir(home.runs))
            click.echo(f"The workers' last output is not archived yet. {error.message}", err=True)
    else:
        click.echo("The daemon is not running.")
        return
    click.echo("Stopped.")


@click.command()
@click.pass_obj
def restart(home: Home) -> None:
    """Restart the daemon, to read new settings. Workers go on."""
    check_keys(load_settings(home.config), home)  # a mistake should not cost the running daemon
    connection = Connection(home)
    if running := connection.running_daemon():
        restart_daemon(connection, running)
    click.echo(f"Running as process {connection.call('daemon.info', {})['pid']}.")


@click.command()
@as_json_option
@click.pass_obj
def info(home: Home, as_json: bool) -> None:
    """Say whether the daemon is running. Starts nothing."""
    stopped = DaemonInfo(False, None, None, str(home.socket()), version("persona-tasks"))
    found = Connection(home).running_daemon() or to_json(stopped)
    if as_json:
        print_json(found)
    else:
        fields = {name.capitalize(): value for name, value in found.items()}
        print_fields(fields | {"Running": "yes" if found["running"] else "no", "Home": home.path})


@click.command()
@click.pass_obj
def mcp(home: Home) -> None:
    """Serve the persona's tools over MCP on stdio."""
    with lasting_imports():
        defer_models()
        import anyio

        from persona_tasks.tools.proxy import serve_stdio

    anyio.run(serve_stdio, home)


@click.command()
@click.argument("action")
@click.argument("arguments", metavar="[JSON]", default="{}")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@click.pass_obj
def call(home: Home, action: str, arguments: str) -> None:
    """Perform any owner action and print its JSON. With - the arguments come from stdin."""
    body = sys.stdin.buffer.read() if arguments == "-" else os.fsencode(arguments)
    try:
        print_json(CommandClient(home).call(action, decode_body(body)))
    except TaskError as error:
        print_json(to_json(error.failure()))
        sys.exit(1)


@click.command()
@click.option("--max-tasks", "maxTasks", type=int)
@click.option("--max-archive-bytes", "maxArchiveBytes", type=parse_size, metavar="SIZE")
@click.option("--max-task-bytes", "maxTaskBytes", type=parse_size, metavar="SIZE")
@click.option("--max-document-bytes", "maxDocumentBytes", type=parse_size, metavar="SIZE")
@click.option("--max-import-tasks", "maxImportTasks", type=int)
@click.option("--max-import-bytes", "maxImportBytes", type=parse_size, metavar="SIZE")
@as_json_option
@click.pass_obj
def limits(home: Home, /, as_json: bool, **changes: int | None) -> None:
    """Show the budgets and the workers, or change budgets. A SIZE is like 64MiB."""
    client = CommandClient(home)
    if any(value is not None for value in changes.values()):
        client.call("tasks.configureLimits", changes)
    found = client.call("tasks.inspect")
    if as_json:
        print_json(found)
    else:
        _print_limits(found)


def _print_limits(found: Json) -> None:
    allowed, used, imported = found["limits"], found["usage"], found["importUsage"]
    archive_use = f"{size(used['bytes'])} ({size(found['storedBytes'])} on disk)"
    rows = [
        ("maxTasks", f"{allowed['maxTasks']:,}", f"{used['tasks']:,}"),
        ("maxArchiveBytes", size(allowed["maxArchiveBytes"]), archive_use),
        ("maxTaskBytes", size(allowed["maxTaskBytes"]), ""),
        ("maxDocumentBytes", size(allowed["maxDocumentBytes"]), ""),
        ("maxImportTasks", f"{allowed['maxImportTasks']:,}", f"{imported['tasks']:,}"),
        ("maxImportBytes", size(allowed["maxImportBytes"]), size(imported["bytes"])),
    ]
    print_table(("Limit", "Value", "Used"), rows)
    for warning in msgspec.convert(found.get("warnings", []), list[BudgetWarning]):
        click.secho(warning.in_words(), fg="yellow")
    click.echo()
    workers = [(worker["name"], worker.get("reason", "yes")) for worker in found["workers"]]
    print_table(("Worker", "Available"), workers)
