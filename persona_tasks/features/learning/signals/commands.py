"""`persona-tasks signals`: what may teach something, and the owner's word on each."""

from typing import Any

import click

from persona_tasks.cli import names
from persona_tasks.cli.output import age, as_json_option
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.contract.terms import Cause, SignalKind, SignalState
from persona_tasks.features.learning.printing import answer, call, choice, say

_signal = click.argument("signal_id", metavar="SIGNAL")


@click.group()
def signals() -> None:
    """List signals, record their cause, and agree or disagree with their triage."""


@signals.command("list")
@click.option("--state", type=choice(SignalState))
@click.option("--kind", type=choice(SignalKind))
@click.option("--full", is_flag=True, help="Also evidence, triage and what was in play.")
@printing.paging_options
@as_json_option
def _list(full: bool, as_json: bool, **arguments: Any) -> None:
    """List signals, newest first."""
    page = call("signals.list", arguments)
    answer(page, as_json, _print_in_full if full and page["items"] else _print_briefly)


@signals.command("investigate")
@_signal
@click.argument("cause", type=choice(Cause))
@click.option("--behaviour", required=True, help="What was seen.")
@click.option("--version-used", "versionUsed", required=True, help="Of the guidance, or none.")
@click.option(
    "--fix-source",
    "fixSource",
    type=click.Choice(["user", "inference"]),
    help="Whose idea the fix is. Default: inference.",
)
@click.option(
    "--lesson", "lessonId", metavar="ID", type=names.LESSON, help="The guidance in question."
)
@as_json_option
def _investigate(signal_id: str, as_json: bool, **arguments: Any) -> None:
    """Record a signal's cause."""
    answer(call("signals.investigate", arguments | {"signalId": signal_id}), as_json, _print_state)


def _judging(name: str, summary: str, *, agrees: bool) -> None:
    @signals.command(name, help=summary)
    @_signal
    @as_json_option
    def judge(signal_id: str, as_json: bool) -> None:
        saved = call("signals.judge", {"signalId": signal_id, "agrees": agrees})
        answer(saved, as_json, lambda _: say(f"You {name} with the triage of {signal_id}."))


_judging("agree", "Agree with where triage sent a signal.", agrees=True)
_judging("disagree", "Disagree with where triage sent a signal.", agrees=False)


@signals.command("close")
@_signal
@as_json_option
def _close(signal_id: str, as_json: bool) -> None:
    """Close a signal that teaches nothing."""
    answer(call("signals.close", {"signalId": signal_id}), as_json, _print_state)


@signals.command("reopen")
@_signal
@as_json_option
def _reopen(signal_id: str, as_json: bool) -> None:
    """Undo the closing of a signal."""
    answer(call("signals.reopen", {"signalId": signal_id}), as_json, _print_state)


def _print_state(saved: Json) -> None:
    signal_id = saved["signalId"]
    next_step = {
        "closed": f"To undo that: persona-tasks signals reopen {signal_id}",
        "investigated": f"Make a lesson of it: persona-tasks lessons add --signal {signal_id} …",
    }
    say(f"The signal is {saved['state']}. {next_step.get(saved['state'], '')}")


def _print_briefly(page: Json) -> None:
    def row(each: Json) -> tuple[object, ...]:
        target = (each["triage"] or {}).get("target")
        when = age(each["createdAt"])
        return each["signalId"], each["kind"], each["state"], target, when, each["summary"]

    printing.print_page(page, ("Signal", "Kind", "State", "Target", "Age", "Summary"), row)


def _print_in_full(page: Json) -> None:
    for each in page["items"]:
        triage, found = each["triage"], each["investigation"]
        fields = {
            "Signal": each["signalId"],
            "State": f"{each['kind']}, {each['state']}, {age(each['createdAt'])} ago",
            "Summary": f"{each['summary']} {each['detail']}",
            "Triage": triage and f"{triage['target'] or 'no target'}: {triage['rationale']}",
            "You": {True: "agree", False: "disagree"}.get(each["ownerAgrees"]),
            "Cause": found and f"{found['cause']}: {found['behaviour']}",
            "Lessons": "; ".join(f"{e['lessonId']} {e['title']}" for e in each["lessons"]),
            "Memories": ", ".join(each["recordsInPlay"]),
        }
        printing.print_filled(fields)
        printing.print_evidence(each["checked"])
        click.echo()
    printing.print_continuation(page)
