"""The command that checks the set-up."""

import sys

import click

from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.contract.wire import to_json
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@click.command()
@as_json_option
@click.pass_obj
def doctor(home: Home, as_json: bool) -> None:
    """Check settings, home, disk, workers and connected hosts. No model is called."""
    from persona_tasks.cli.doctor.checks import run_checks

    results = []
    for result in run_checks(home):
        results.append(result)
        if not as_json:
            click.secho(f"{result.level:8}", fg=_COLOURS[result.level], nl=False)
            click.echo(harmless(f"{result.check:18} {result.message}"))
    if as_json:
        print_json({"items": [to_json(result) for result in results]})
    if any(result.level == "problem" for result in results):
        sys.exit(1)
