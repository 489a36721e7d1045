"""Commands for work on other machines."""

import re
import socket
from importlib.util import find_spec

import click

from persona_tasks.cli.output import print_json
from persona_tasks.client import CommandClient
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.home import Home
from persona_tasks.system.text import counted, harmless

_ADDRESS = r"https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:(?P<port>[0-9]{1,5}))?/?"
_NAME = r"[\w.-]{1,64}"


@click.command()
@click.option("--daemon", "url", required=True, metavar="URL", help="The daemon's address.")
@click.option("--queue", "queues", required=True, multiple=True, help="A task queue to serve.")
@click.option("--name", help="What the owner sees. Default: this machine's host name.")
@click.option(
    "--ca-file", type=click.Path(exists=True, dir_okay=False), help="To trust the daemon by."
)
@click.pass_obj
def worker(
    home: Home, url: str, queues: tuple[str, ...], name: str | None, ca_file: str | None
) -> None:
    """Run a daemon's tasks on this machine, with the workers of this home's config.toml."""
    name = name or socket.gethostname()[:64]
    address = re.fullmatch(_ADDRESS, url)
    if not address or int(address["port"] or 1) > 65_535:
        raise click.BadParameter(
            "write it as https://HOST or https://HOST:PORT", param_hint="--daemon"
        )
    if not all(re.fullmatch(_NAME, each) for each in (name, *queues)):
        raise click.UsageError("A name or queue is 1 to 64 letters, digits, '.', '_' or '-'.")
    if find_spec("temporalio") is None:
        raise TaskError(Code.HOST_UNAVAILABLE, "Install persona-tasks with its `temporal` extra.")
    from persona_tasks.features.remote.machine.serving import Options, serve

    serve(home, Options(url, list(dict.fromkeys(queues)), name, ca_file))


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def machines(home: Home, as_json: bool) -> None:
    """Show which queues have machines."""
    cluster = CommandClient(home).call("machines.list")
    if as_json:
        print_json(cluster)
        return
    if not cluster["queues"]:
        click.echo('No worker has host = "temporal", so every task runs on this machine.')
    for queue in cluster["queues"]:
        state = queue["problem"] or f"served by {', '.join(queue['machines'])}"
        click.echo(harmless(f"Queue {queue['queue']} ({', '.join(queue['workers'])}): {state}"))
    for each in cluster["machines"]:
        state = f"runs {counted(each['running'], 'task')}" if each["isPresent"] else "is away"
        click.echo(harmless(f"Machine {each['name']} {state}"))
