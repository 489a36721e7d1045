"""The command that forgets."""

import contextlib
import sys

import click

from persona_tasks.cli import names, offline, output
from persona_tasks.cli.output import as_json_option, print_json
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import counted


@click.command()
@click.argument("task_ids", metavar="[TASK]...", nargs=-1, type=names.TASK_TO_FORGET)
@click.option(
    "--message",
    "messages",
    nargs=2,
    multiple=True,
    metavar="SESSION EVENT",
    help="All that one message led to.",
)
@click.option(
    "--conversation",
    "conversations",
    multiple=True,
    metavar="SESSION",
    help="All that a conversation led to.",
)
@click.option("--record", "record_ids", multiple=True, metavar="ID", help="Takes its whole task.")
@click.option(
    "--lesson",
    "lesson_ids",
    multiple=True,
    metavar="ID",
    type=names.LESSON_TO_FORGET,
    help="A lesson, with its history.",
)
@click.option(
    "--include-exposed",
    is_flag=True,
    help="Also tasks that hold an erased lesson, or part of an erased session.",
)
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
    conflicts = ", ".join(map(_describe_conflict, reach["editConflicts"]))
    untraced = reach["untraceableTaskCount"]
    fields = {
        heading: counts,
        "Lessons": ", ".join(reach["erasedLessonIds"]),
        "To revert": ", ".join(reach["publishedPaths"]),
        "Edit conflicts": conflicts and f"{conflicts} (take the forgotten text out by hand)",
        "Exposed": exposed and f"{exposed} (to forget these too, add --include-exposed)",
        "No match": ", ".join(unmatched),
        "From now on": any(isinstance(each, dict) for each in reach["unmatchedTargets"])
        and "nothing is delegated or imported from a conversation or message that is forgotten",
        "Untraceable": untraced and f"{counted(untraced, 'task')}, whose host named no source",
        "Out of reach": ", ".join(reach["outOfReach"]).replace("_", " "),
    }
    output.print_fields({name: value for name, value in fields.items() if value})


def _describe_conflict(conflict: Json) -> str:
    lines = ", ".join(map(str, conflict["lines"]))
    return f"{conflict['path']} at line {lines}" if lines else str(conflict["path"])


def _describe_ref(ref: Json) -> str:
    return f"{ref['sourceSessionId']} {ref.get('sourceEventId', '(whole conversation)')}"
