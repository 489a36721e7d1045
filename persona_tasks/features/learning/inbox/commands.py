"""`persona-tasks inbox`: all that waits for the owner, each with the command that answers it."""

import os
import shlex
from itertools import chain
from typing import Any

import click

from persona_tasks.cli.output import age, as_json_option, print_cards
from persona_tasks.contract import ids
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.printing import answer, call, print_section, say
from persona_tasks.features.learning.trials import printing as trial_printing
from persona_tasks.home import Home
from persona_tasks.system.text import CONTROLS, counted

_DECIDE = "Answer with: persona-tasks lessons accept|reject ID..."


@click.command()
@click.option("--dismiss", metavar="REQUEST", help="Decline the persona's request to forget.")
@printing.paging_options
@as_json_option
def inbox(dismiss: str | None, as_json: bool, **arguments: Any) -> None:
    """Show all that waits for you, from patches to proposed lessons."""
    if dismiss:
        answer(call("forget.dismiss", {"requestId": dismiss}), as_json, lambda _: say("Dismissed."))
    else:
        answer(call("lessons.inbox", arguments), as_json, _print_inbox)


def _print_inbox(found: Json) -> None:
    overview = call("tasks.overview", {})
    sections = (overview[name]["items"] for name in ("patchesToReview", "failedChecks"))
    tasks = {card["taskId"]: card for card in chain(overview["needingAttention"], *sections)}
    waiting = {
        "task": len(tasks),
        "proposal": found["proposalCount"],
        "change": len(found["changes"]),
        "critical ring": len(found["criticalRings"]),
        "open ring": len(found["ringsToClose"]),
        "forget request": len(found["forgetRequests"]),
        "doubted publication": len(found["doubted"]),
    }
    listed = ", ".join(counted(count, noun) for noun, count in waiting.items() if count)
    say(f"Waiting: {listed}." if listed else "Nothing is waiting.")
    if tasks:
        click.echo()
        print_cards(tasks.values())
        click.echo("\nRead one with: persona-tasks show TASK")
    proposals = (
        (
            ids.short(each["lessonId"]),
            each["author"],
            each["kind"],
            each["load"],
            _flags(each),
            each["title"],
        )
        for each in found["proposals"]
    )
    print_section(("Proposal", "By", "Kind", "Load", "Flags", "Title"), proposals)
    printing.print_continuation(found)
    for change in found["changes"]:
        revision = change["revision"]
        said = [f"{k}: {v}" for k, v in revision.items() if k not in ("lessonId", "op")]
        label = f"{change['changeId']}: {revision.get('op', 'edit')} {change['lessonId']}"
        printing.print_quoted(label, "\n".join([change["lesson"]["title"], *said]))
    if found["proposals"] or found["changes"]:
        click.echo(f"\nRead one with: persona-tasks lessons show ID\n{_DECIDE}")
    if rings := found["criticalRings"]:
        rows = (
            (each["ringId"], f"{each['task']} (done when: {each['doneWhen']})") for each in rings
        )
        print_section(("Critical ring", "Task"), rows)
        click.echo("\nAnswer with: persona-tasks goals approve|refuse RING")
    if rings := found["ringsToClose"]:
        rows = ((each["ringId"], each["doneWhen"]) for each in rings)
        print_section(("Ring whose task has ended", "Done when"), rows)
        click.echo("\nAnswer with: persona-tasks goals close RING done|not-done")
    if count := found["signalCount"]:
        say(f"{counted(count, 'signal')} may teach something. See: persona-tasks signals list")
    for request in found["forgetRequests"]:
        click.echo(f"\nThe persona asked {age(request['createdAt'])} ago to forget this.")
        click.echo(f"  Commit:  {_command('forget', *_forget_arguments(request['targets']))}")
        click.echo(f"  Decline: {_command('inbox', '--dismiss', request['requestId'])}")
    trial_printing.print_doubted(found["doubted"])
    runs = (
        (ids.short(r["taskId"]), r["mode"], age(r["createdAt"]), _yield(r))
        for r in found["distillations"]
    )
    print_section(("Distillation", "Mode", "Age", "Result"), runs)


def _flags(lesson: Json) -> str:
    flags = [f"needs {name}" for name in lesson["missing"]]
    flags += [name.removesuffix("s") for name in ("duplicates", "conflicts") if lesson[name]]
    return ", ".join([*flags, *(each for each in lesson["caveats"] if each != "unreviewed")])


def _yield(run: Json) -> str:
    if run["finishedAt"] is None:
        return "running"
    found = {"proposal": "lessonIds", "change": "changeIds", "conflict": "conflicts"}
    made = ", ".join(counted(len(run[name]), noun) for noun, name in found.items() if run[name])
    return " ".join([f"{made or 'nothing'}.", *run["problems"]])


def _forget_arguments(targets: Json) -> list[str]:
    arguments = [part for each in targets["recordIds"] for part in ("--record", each)]
    for ref in targets["sourceRefs"]:
        if "sourceEventId" in ref:
            arguments += ["--message", ref["sourceSessionId"], ref["sourceEventId"]]
        else:
            arguments += ["--conversation", ref["sourceSessionId"]]
    return [*arguments, *targets["taskIds"]]


def _command(*arguments: str) -> str:
    """A line to paste into a shell. The persona chose these ids, so each is quoted."""
    home: Home = click.get_current_context().obj
    place = () if home.path == Home(None).path else ("--home", str(home.path))
    return " ".join(map(_quoted, ("persona-tasks", *place, *arguments)))


def _quoted(word: str) -> str:
    if not (CONTROLS.search(word) or "\n" in word or "\t" in word):
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"
