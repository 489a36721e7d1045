"""`persona-tasks goals`: goals, their rings and their reflections."""

from collections.abc import Iterator
from typing import Any

import click

from persona_tasks.cli.output import age, as_json_option, print_fields
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.contract.terms import Validity
from persona_tasks.features.learning.printing import answer, call, choice, print_quoted, say

_RING_HEADINGS = ("Ring", "State", "Validity", "Age", "Task")
_REFLECTED = {
    "worked": "Worked",
    "failed": "Failed",
    "planGaps": "Gap in the plan",
    "goodCriteria": "Good criterion",
    "poorCriteria": "Poor criterion",
    "doDifferently": "Do differently",
}


@click.group()
def goals() -> None:
    """List goals and rings, and approve, close or judge a ring."""


@goals.command("list")
@printing.paging_options
@as_json_option
def _list(as_json: bool, **arguments: Any) -> None:
    """List goals, newest first."""

    def row(goal: Json) -> tuple[object, ...]:
        rings = printing.counts(goal["ringCounts"])
        return goal["goalId"], _state(goal), age(goal["createdAt"]), rings, goal["title"]

    headings = ("Goal", "State", "Age", "Rings", "Title")
    answer(call("goals.list", arguments), as_json, lambda p: printing.print_page(p, headings, row))


@goals.command("rings")
@printing.paging_options
@as_json_option
def _rings(as_json: bool, **arguments: Any) -> None:
    """List rings, with a goal or without, newest first."""
    page = call("rings.list", arguments)
    answer(page, as_json, lambda _: printing.print_page(page, _RING_HEADINGS, _ring_row))


@goals.command("show")
@click.argument("record_id", metavar="GOAL|RING")
@as_json_option
def _show(record_id: str, as_json: bool) -> None:
    """Show a goal with its rings and reflections, or one ring."""
    if record_id.startswith("ring-"):
        answer(call("rings.list", {"ringId": record_id})["items"][0], as_json, _print_ring)
    else:
        (goal,) = call("goals.list", {"goalId": record_id})["items"]
        answer(goal | {"rings": list(_rings_of(record_id))[::-1]}, as_json, _print_goal)


def _answering(name: str, summary: str, *, allow: bool) -> None:
    @goals.command(name, help=summary)
    @click.argument("ring_id", metavar="RING")
    @as_json_option
    def decide(ring_id: str, as_json: bool) -> None:
        saved = call("rings.answer", {"ringId": ring_id, "allow": allow})
        answer(
            saved, as_json, lambda _: say("Approved." if allow else "Refused, so it is skipped.")
        )


_answering("approve", "Let a critical ring start.", allow=True)
_answering("refuse", "Skip a critical ring, and cancel its task.", allow=False)


@goals.command("close")
@click.argument("ring_id", metavar="RING")
@click.argument("verdict", type=click.Choice(["done", "not-done"], case_sensitive=False))
@click.option("--summary", help="What came of it.")
@as_json_option
def _close(ring_id: str, verdict: str, summary: str | None, as_json: bool) -> None:
    """Close a ring: say whether what counted as done was met."""
    arguments = {"ringId": ring_id, "doneWhenMet": verdict == "done", "summary": summary}
    saved = call("rings.close", arguments)
    answer(saved, as_json, lambda _: say(f"The ring is closed as {verdict.replace('-', ' ')}."))


@goals.command("judge")
@click.argument("ring_id", metavar="RING")
@click.argument("validity", type=choice(Validity))
@as_json_option
def _judge(ring_id: str, validity: str, as_json: bool) -> None:
    """Say whether a closed ring's result is right."""
    saved = call("rings.judge", {"ringId": ring_id, "validity": validity})
    answer(saved, as_json, lambda _: say(f"{ring_id} is judged {validity}."))


def _rings_of(goal_id: str) -> Iterator[Json]:
    cursor = None
    while True:
        page = call("rings.list", {"goalId": goal_id, "limit": 200, "cursor": cursor})
        yield from page["items"]
        if (cursor := page["nextCursor"]) is None:
            return


def _state(goal: Json) -> str:
    return "closed" if goal["closedAt"] else "open"


def _ring_row(ring: Json) -> tuple[object, ...]:
    return ring["ringId"], ring["state"], ring["validity"], age(ring["createdAt"]), ring["task"]


def _print_goal(goal: Json) -> None:
    print_fields({"Goal": goal["goalId"], "Title": goal["title"], "State": _state(goal)})
    printing.print_section(_RING_HEADINGS, map(_ring_row, goal["rings"]))
    for each in goal["reflections"]:
        notes = [f"{label}: {note}" for name, label in _REFLECTED.items() for note in each[name]]
        print_quoted(
            f"Reflection, {age(each['createdAt'])} ago", "\n".join([each["summary"], *notes])
        )


def _print_ring(ring: Json) -> None:
    result, review = ring["result"] or {}, ring["review"] or {}
    doubts = {"assumptionBroke": "an assumption broke", "affectsFuture": "it affects later rings"}
    found = [review.get("alignment"), *(text for name, text in doubts.items() if review.get(name))]
    fields = {
        "Ring": ring["ringId"],
        "Goal": ring["goalId"],
        "Task": ring["taskId"],
        "Step": ring["task"],
        "Done when": ring["doneWhen"],
        "Assumption": ring["assumption"],
        "Reason": ring["reason"],
        "State": ring["state"] + " (critical)" * ring["critical"],
        "Validity": ring["validity"],
        "Result": result.get("summary"),
        "Findings": "; ".join(result.get("findings", ())),
        "Risks": "; ".join(result.get("risks", ())),
        "Review": ", ".join(filter(None, found)),
        "Next": review.get("nextFocus"),
        "Shown": ", ".join(ring["shownLessonIds"]),
        "Adopted": ", ".join(ring["adoptedLessonIds"]),
    }
    printing.print_filled(fields)
