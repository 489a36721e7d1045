"""The commands of `persona-tasks changes` that write cases and run trials."""

import os
import time
import tomllib
from functools import partial
from pathlib import Path

import click
import tomlkit
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from persona_tasks.cli import names
from persona_tasks.cli.output import as_json_option
from persona_tasks.client import CommandClient
from persona_tasks.connect import files
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.printing import answer, call, say
from persona_tasks.features.learning.trials.printing import print_runs, print_trial
from persona_tasks.home import Home
from persona_tasks.system.text import counted

_POLL_SECONDS = 0.3
_MAX_NAME_CHARS = 64

_cases = click.argument("cases", type=click.Path(dir_okay=False, path_type=Path))
_trial_id = click.argument("trial_id", metavar="TRIAL")


@click.command("trial")
@click.argument("candidate_id", metavar="CANDIDATE")
@_cases
@click.option("--worker", type=names.WORKER, help="It runs both the old and the new guidance.")
@printing.yes_option
@click.option("--wait", is_flag=True, help="Show progress, then the verdict.")
@as_json_option
@click.pass_obj
def _trial(
    home: Home,
    candidate_id: str,
    cases: Path,
    worker: str | None,
    yes: bool,
    wait: bool,
    as_json: bool,
) -> None:
    """Run the cases in a TOML file with the old and the new guidance."""
    arguments = {"candidateId": candidate_id, "cases": str(cases.absolute()), "worker": worker}
    plan = call("trials.preview", arguments)
    with printing.before_answer(as_json):
        _print_plan(plan)
    if not yes:
        click.confirm(f"Start {counted(plan['runs'], 'run')}?", abort=True, err=True)
    trial = call("trials.start", arguments | {"expectedDigest": plan["digest"]})
    if not as_json:
        say(f"Started {trial['trialId']}.")
    if wait:
        answer(_ended(home, trial), as_json, print_trial)
    else:
        follow = f"Follow it with: persona-tasks changes show {candidate_id}"
        answer(trial, as_json, lambda _: say(follow))


@click.command("runs")
@_trial_id
@as_json_option
def _runs(trial_id: str, as_json: bool) -> None:
    """List a trial's runs by case, each with its task and its check."""
    answer(call("trials.get", {"trialId": trial_id}), as_json, print_runs)


@click.command("cancel")
@_trial_id
@as_json_option
def _cancel(trial_id: str, as_json: bool) -> None:
    """Stop a trial. It stays listed."""
    trial = call("trials.cancel", {"trialId": trial_id})
    answer(trial, as_json, lambda _: say(f"Cancelled {trial_id}. It stays listed."))


@click.command("case")
@click.argument("task_id", metavar="TASK", type=names.TASK)
@_cases
@click.option("--check", required=True, metavar="COMMAND", help="Exits with 0 on success.")
@click.option("--name", help="By default, the task's id.")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    help="Each run starts in a copy of it.",
)
@click.option("--regression", is_flag=True, help="It must not get worse.")
@as_json_option
def _case(
    task_id: str,
    cases: Path,
    check: str,
    name: str | None,
    folder: str | None,
    regression: bool,
    as_json: bool,
) -> None:
    """Add a past task to a file of cases."""
    if not check.strip():
        raise click.UsageError("--check needs a shell command.")
    if len(name or "") > _MAX_NAME_CHARS:
        raise click.UsageError(f"--name has at most {_MAX_NAME_CHARS} characters.")
    call("tasks.get", {"taskId": task_id})  # refuses a mistyped or forgotten one
    # Not its title: this file is out of forget's reach, so it gets no word of the task's.
    entry: Json = {"name": name or task_id, "task": task_id, "check": check}
    if folder:
        entry["folder"] = os.path.relpath(folder, Path(os.path.realpath(cases)).parent)
    if regression:
        entry["regression"] = True
    for change in files.plan(cases, partial(_with_case, entry)):
        change.write(advice="Make it writable.")
    answer(entry, as_json, lambda _: _print_added(entry, cases))


def _print_plan(plan: Json) -> None:
    setup = plan["setup"]
    cases, repeats = counted(len(setup["cases"]), "case"), counted(setup["repeats"], "repeat")
    say(f"{counted(plan['runs'], 'run')} on {setup['worker']}: {cases}, {repeats}, old and new.")
    if not plan["canPass"]:
        say("Warning: it cannot pass. That takes five cases or more, besides regression cases.")


def _ended(home: Home, trial: Json) -> Json:
    """One client throughout, so that a daemon which is stopped meanwhile stays stopped."""
    console, trial_id = Console(stderr=True), trial["trialId"]
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    try:
        with CommandClient(home) as client, bar:
            running = bar.add_task("Runs", total=trial["runsTotal"])
            while trial["state"] == "running":
                time.sleep(_POLL_SECONDS)
                before, trial = trial["runsDone"], client.call("trials.get", trialId=trial_id)
                bar.update(running, completed=trial["runsDone"])
                if bar.disable and trial["runsDone"] != before:
                    click.echo(f"Runs: {trial['runsDone']} of {trial['runsTotal']}", err=True)
    except KeyboardInterrupt:
        click.echo(f"It goes on. To stop it: persona-tasks changes cancel {trial_id}", err=True)
        raise
    return trial


def _with_case(entry: Json, text: str) -> str:
    earlier = tomllib.loads(text).get("case", [])
    if not (isinstance(earlier, list) and all(isinstance(each, dict) for each in earlier)):
        raise ValueError("case must be a list of [[case]] tables")
    if any(each.get("name") == entry["name"] for each in earlier):
        raise ValueError(f"it has a case named {entry['name']!r} already. Give another --name")
    document = tomlkit.parse(text)
    document.setdefault("case", tomlkit.aot()).append(entry)
    edited = tomlkit.dumps(document)
    try:
        tomllib.loads(edited.encode().decode())  # as a trial will read it
    except ValueError:
        raise click.UsageError("An option holds a character that TOML cannot store.") from None
    return edited


def _print_added(entry: Json, cases: Path) -> None:
    say(f"Added the case {entry['name']} to {cases}.")
    if "folder" not in entry:
        say("No starting folder is set, so its runs start in an empty one. --folder sets one.")


COMMANDS = [_trial, _runs, _cancel, _case]
