"""`persona-tasks changes`: make a candidate, publish it, and revert it."""

import os
from pathlib import Path
from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.output import as_json_option
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.contract.trials import MAX_GUIDANCE_BYTES
from persona_tasks.features.learning.printing import answer, call, say
from persona_tasks.features.learning.trials import printing as trial_printing
from persona_tasks.features.learning.trials import run_commands
from persona_tasks.features.learning.trials.printing import place_of

_TARGETS = {"SKILL.md": "skill", "AGENTS.md": "agents"}

_candidate = click.argument("candidate_id", metavar="CANDIDATE")


@click.group(commands=run_commands.COMMANDS, invoke_without_command=True)
@click.option(
    "--lesson", "lessonId", metavar="ID", type=names.LESSON_TO_READ, help="List only this lesson's."
)
@printing.paging_options
@as_json_option
@click.pass_context
def changes(context: click.Context, /, as_json: bool, **arguments: Any) -> None:
    """List candidates for a skill, an AGENTS.md or a memory hint; try, publish and revert them."""
    if context.invoked_subcommand is None:
        answer(call("candidates.list", arguments), as_json, trial_printing.print_candidates)
    elif as_json:
        raise click.UsageError(f"Put --json after {context.invoked_subcommand}.")


@changes.command("new")
@click.option(
    "--lesson", "lessonId", metavar="ID", type=names.LESSON, help="Start from an accepted lesson."
)
@click.option("--signal", "signalId", metavar="ID", help="Or from an investigated signal.")
@click.option("--file", metavar="PATH", help="The SKILL.md or AGENTS.md to change.")
@click.option("--memory", "memoryId", metavar="ID", help="Or the memory that a hint corrects.")
@click.option("--memory-version", "memoryVersion", metavar="V", help="Of a host's own memory.")
@click.option("--factual", is_flag=True, help="Checks of the facts stand in for a trial.")
@click.option("--plan", required=True, help="How it will be validated.")
@click.option(
    "--text-file",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="The whole new text; - is stdin. Without it, the lesson is added.",
)
@click.option("--title")
@click.option("--followed-if", "followedIf", metavar="TEXT", help="A tool call holds this.")
@as_json_option
def _new(file: str | None, text_file: str | None, as_json: bool, **arguments: Any) -> None:
    """Make a candidate. Nothing is written yet."""
    if bool(arguments["lessonId"]) == bool(arguments["signalId"]):
        raise click.UsageError("Give either --lesson or --signal.")
    if arguments["signalId"] and not text_file:
        raise click.UsageError("With --signal, give the new text in --text-file.")
    if bool(file) == bool(arguments["memoryId"]):
        raise click.UsageError("Give either --file or --memory.")
    if file:
        if arguments["factual"] or arguments["memoryVersion"]:
            raise click.UsageError("--factual and --memory-version go with --memory.")
        if Path(file).name not in _TARGETS:
            raise click.UsageError("--file must be named SKILL.md or AGENTS.md.")
        arguments["path"] = os.path.abspath(os.path.expanduser(file))
    arguments["target"] = _TARGETS[Path(file).name] if file else "memory"
    arguments["text"] = _read(text_file) if text_file else None
    answer(call("candidates.create", arguments), as_json, trial_printing.print_made)


@changes.command("show")
@_candidate
@as_json_option
def _show(candidate_id: str, as_json: bool) -> None:
    """Show a candidate with its evidence, diff, trials and later tasks."""
    found = call("candidates.get", {"candidateId": candidate_id})
    answer(found, as_json, trial_printing.print_candidate)


@changes.command("publish")
@_candidate
@printing.yes_option
@as_json_option
def _publish(candidate_id: str, yes: bool, as_json: bool) -> None:
    """Write the text that was validated."""
    found = call("candidates.get", {"candidateId": candidate_id})
    if not yes:
        if found["obstacle"]:
            raise TaskError(Code.LEARN_INVALID_TRANSITION, found["obstacle"])
        with printing.before_answer(as_json):
            say(f"{found['title']}: {place_of(found)}")
            trial_printing.print_grounds(found)
            click.echo()
        click.confirm("Publish this?", abort=True, err=True)
    published = call("candidates.publish", {"candidateId": candidate_id, "sha256": found["sha256"]})
    answer(published, as_json, _print_published)


@changes.command("revert")
@_candidate
@as_json_option
def _revert(candidate_id: str, as_json: bool) -> None:
    """Take a published change out again, and keep later edits."""
    found = call("candidates.revert", {"candidateId": candidate_id})
    done = f"Reverted {found['path']}." if found["path"] else "Withdrew the hint."
    answer(found, as_json, lambda _: say(done))


@changes.command("keep")
@_candidate
@as_json_option
def _keep(candidate_id: str, as_json: bool) -> None:
    """Leave a published change in place, although its lesson has changed."""
    found = call("candidates.keep", {"candidateId": candidate_id})
    answer(found, as_json, lambda _: say(f"Kept {candidate_id}."))


@changes.command("discard")
@_candidate
@as_json_option
def _discard(candidate_id: str, as_json: bool) -> None:
    """Drop a draft, or the note of an edit conflict."""
    done = call("candidates.discard", {"candidateId": candidate_id})
    answer(done, as_json, lambda _: say(f"Discarded {candidate_id}."))


def _read(path: str) -> str:
    with click.open_file(path, "rb") as file:
        content: bytes = file.read(MAX_GUIDANCE_BYTES + 1)
    if len(content) > MAX_GUIDANCE_BYTES:
        raise TaskError(Code.INVALID, f"{path} is over 256 KiB. Shorten it.")
    try:
        return content.decode()
    except UnicodeError:
        raise TaskError(Code.INVALID, f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _print_published(found: Json) -> None:
    if found["mode"] == "shadow":
        key = "files" if found["path"] else "memory"
        say(f'Nothing was written: learning.{key} is "shadow". To publish, set it to "enforce".')
        return
    say(f"Wrote {found['path']}." if found["path"] else f"Added {found['hintLessonId']} to recall.")
    say(trial_printing.APPLIED)
    say(f"See how later tasks go with: persona-tasks changes show {found['candidateId']}")
