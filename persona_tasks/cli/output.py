"""Printing. Task text is untrusted, so nothing in it may reach a terminal as a control code."""

import codecs
import json
import os
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from persona_tasks.capture.formats.usage import cost_in_words, in_words
from persona_tasks.client import attention_in_words
from persona_tasks.contract import ids
from persona_tasks.contract.records import Usage
from persona_tasks.contract.terms import UNDER_WAY, Origin
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.text import CONTROLS, harmless, money, size

_COLOURS = {
    "completed": "green",
    "passed": "green",
    "failed": "red",
    "unknown": "yellow",
    "running": "cyan",
}
_UNWRAPPED_COLUMNS = 10_000
_NOT_FOUND_EXIT_CODE = 127  # the shell's

as_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_json(value: object, *, indent: int | None = 2) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    click.echo(CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def print_text(pieces: Iterable[bytes]) -> None:
    text = "\n"
    for text in codecs.iterdecode(pieces, "utf-8", errors="replace"):
        click.echo(harmless(text), nl=False)
    if not text.endswith("\n"):
        click.echo()


def print_exactly(pieces: Iterable[bytes]) -> None:
    """A file or pipe gets the exact bytes, and a terminal the text with its controls spelt out."""
    if sys.stdout.isatty():
        print_text(pieces)
    else:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The last column takes what room is left. Without headings, the first holds labels."""
    table = Table(box=None, pad_edge=False, show_header=any(headings))
    for heading in headings[:-1]:
        table.add_column(heading, no_wrap=True, style=None if heading else "bold")
    table.add_column(headings[-1], overflow="fold", min_width=12)
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_COLUMNS)
    with console.capture() as captured:
        console.print(table, crop=False)
    for line in captured.get().splitlines():
        click.echo(line.rstrip())


def print_fields(fields: dict[str, object]) -> None:
    print_table(("", ""), [(name, value) for name, value in fields.items() if value is not None])


def print_cards(cards: Iterable[Json]) -> None:
    rows = [
        (
            ids.short(card["taskId"]),
            _checked_status(card),
            age(card["createdAt"]),
            card["worker"],
            os.path.basename(card.get("project") or ""),
            card["title"],
            progress_of(card),
        )
        for card in cards
    ]
    headings = ("Task", "Status", "Age", "Worker", "Project", "Title", "Progress")
    count = len(headings) if any(row[-1] for row in rows) else -1
    print_table(headings[:count], [row[:count] for row in rows])


def print_card(card: Json) -> None:
    capture, usage = card["capture"], msgspec.convert(card["usage"] or {}, Usage)
    completeness = "complete" if capture["complete"] else capture["errorCode"] or "in progress"
    problem = " ".join(filter(None, (card["errorCode"], card.get("errorMessage"))))
    print_fields(
        {
            "Task": card["taskId"],
            "Title": card["title"],
            "Status": status_of(card),
            "Problem": problem or None,
            "Check": _check(card),
            "Patch": _patch(card),
            "Not in it": ", ".join(card.get("leftOut", ())) or None,
            "Attention": attention_in_words(card),
            "Progress": progress_of(card),
            "Limit": _limit(card),
            "Messages": _messages(card),
            "Follows": card.get("afterTaskId"),
            "Built on": card.get("fromTaskId"),
            "Session": card.get("sourceSessionId"),
            "Started by": card.get("parentTaskId"),
            "Ring": card.get("ringId"),
            "Briefing": _briefing(card),
            "Worker": card["worker"],
            "Model": card.get("model"),
            "Sandbox": "none" if _is_unconfined(card) else None,
            "Redacted": card.get("redactions") or None,
            "Moved aside": ", ".join(card.get("movedAside", ())) or None,
            **_whereabouts(card.get("remote")),
            "Created": f"{age(card['createdAt'])} ago",
            "Recorded": _recorded(card),
            "Workspace": card.get("workspace"),
            "Capture": f"{capture['afterSeq']:,} events, {completeness}",
            "Size": size(card["usedBytes"]) if "usedBytes" in card else None,
            "Tokens": in_words(usage),
            "Cost": cost_in_words(usage),
            "Cap": _cap(card),
            "Summary": card["summary"] and _summary(card["summary"]),
        }
    )


def _is_recorded(card: Json) -> bool:
    return Origin(card["origin"]).is_recorded


def _is_unconfined(card: Json) -> bool:
    never_began = card["status"] == "failed" and card.get("isolated") and "patch" not in card
    return not (_is_recorded(card) or card.get("sandboxed") or never_began)


def _recorded(card: Json) -> str | None:
    """A recorded session's own times, if its lines gave any."""
    times = (card.get("startedAt") or 0, card.get("endedAt") or 0)
    if not (_is_recorded(card) and all(times)) or (
        card["origin"] == "replay" and times[0] >= card["createdAt"]
    ):
        return None
    return " to ".join(f"{datetime.fromtimestamp(at / 1000):%Y-%m-%d %H:%M:%S}" for at in times)


def _whereabouts(remote: Json | None) -> Json:
    if remote is None:
        return {}
    return {"Queue": remote["queue"], "Machine": remote["machine"], "Waiting": remote["problem"]}


def incomplete_capture(card: Json) -> str:
    if card.get("remote") and card["capture"]["errorCode"] == "TASK_HOST_UNAVAILABLE":
        return "Capture is incomplete: its machine or its runner was lost."
    collect = f"persona-tasks collect {card['taskId']}"
    if needed := card.get("neededLimits"):
        limits = ", ".join(f"{name} of about {size(value)}" for name, value in needed.items())
        return (
            f"Capture is incomplete ({card['capture']['errorCode']}): the rest needs {limits}. "
            f"To raise that and collect, run: {collect} --raise-limits"
        )
    return f"Capture is incomplete ({card['capture']['errorCode']}). Mend that, then run: {collect}"


def is_doubtful(card: Json) -> bool:
    """Its patch waits, but its check did not pass."""
    return _is_pending(card) and card.get("check", {}).get("state") in ("failed", "broken")


def _is_pending(card: Json) -> bool:
    return bool(card.get("patch", {}).get("state") == "pending")


def print_next_steps(card: Json, home: Home, *, err: bool = False) -> None:
    """For a task that has ended."""
    short, steps = ids.short(card["taskId"]), {}
    if card["status"] in ("failed", "unknown") and card["transcriptDocumentId"]:
        steps["See what it did"] = home.command("cat", short, "transcript")
    if (check := card.get("check", {})).get("state") == "failed":
        steps["See why the check failed"] = home.command("cat", short, "check")
        if check["exitCode"] == _NOT_FOUND_EXIT_CODE:
            steps["Mend the check"] = "its exit code says that a command was not found"
        elif check["attempts"] == 1:
            steps["Let an agent mend that"] = "run it again with --repairs 2"
    if _is_pending(card):
        steps["Review the patch"] = home.command("diff", short)
        what, command = ("Drop it", "discard") if is_doubtful(card) else ("Then apply it", "apply")
        steps[what] = home.command(command, short)
    if steps:
        lines = (harmless(f"{what}: {how}") for what, how in steps.items())
        click.echo("\n".join(["", *lines]), err=err)


def status_of(card: Json) -> Text:
    status, reason = card["status"], card["stopReason"]
    label = f"{status} ({reason})" if status == "failed" and reason else status
    if "attention" in card:
        what = "stalled" if card["attention"]["kind"] == "stalled" else "asking"
        return Text(f"{status} ({what})", style="yellow")
    if "heldUntil" in card:
        return Text(f"{status} (held)", style="yellow")
    return Text(label, style=_COLOURS.get(status, ""))


def progress_of(card: Json) -> str | None:
    if (progress := card.get("progress")) is None:
        return None
    plan = progress.get("plan")
    parts = (plan and f"{plan['done']}/{plan['total']}", progress.get("toolCall"))
    return ", ".join(filter(None, (*parts, f"last event {age(progress['lastEventAt'])} ago")))


def _limit(card: Json) -> str | None:
    if (limit := card.get("limit")) is None:
        return None
    at = limit.get("resetsAt")
    when = f"resets at {datetime.fromtimestamp(at / 1000):%Y-%m-%d %H:%M:%S}" if at else None
    return f"the provider's {limit['kind']} limit, which {when or 'gave no reset time'}"


def _messages(card: Json) -> str | None:
    counts = card.get("messages", {}).items()
    return ", ".join(f"{count} {state.replace('_', ' ')}" for state, count in counts) or None


def _cap(card: Json) -> str | None:
    if "maxCostUsd" not in card:
        return None
    return ". ".join(filter(None, (money(card["maxCostUsd"]), card.get("costWarning"))))


def _checked_status(card: Json) -> Text:
    """A list has no row for check and patch, and `completed` alone would mislead."""
    state = card.get("check", {}).get("state")
    if card["status"] == "completed" and state in ("failed", "broken"):
        return Text(f"completed (check {state})", style="yellow")
    if card["status"] == "completed" and _is_pending(card):
        return Text("completed (to apply)", style="cyan")
    return status_of(card)


def age(since: int) -> str:
    seconds = max(0, ids.now() - since) // 1000
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length} {unit}"
    return f"{seconds} s"


def patch_size(patch: Json) -> str:
    files = "1 file" if patch["files"] == 1 else f"{patch['files']:,} files"
    return f"{files}, +{patch['added']:,} -{patch['removed']:,}"


def _patch(card: Json) -> str | None:
    if (patch := card.get("patch")) is None:
        return "when it ends" if card.get("isolated") and card["status"] in UNDER_WAY else None
    return "empty" if patch["state"] == "empty" else f"{patch['state']}: {patch_size(patch)}"


def _check(card: Json) -> Text | None:
    if (check := card.get("check")) is None:
        return None
    words = check["state"]
    if check["exitCode"]:
        words += f" with exit code {check['exitCode']}"
    if check["attempts"] > 1:
        words += f" on attempt {check['attempts']}"
    if "problem" in check:
        words += f": {' '.join(harmless(check['problem']).split())}"
    return Text(words, style=_COLOURS.get(check["state"], "yellow"))


def _briefing(card: Json) -> str | None:
    if "briefingDocumentId" in card:
        return f"persona-tasks cat {card['taskId']} briefing"
    return "none, because recall failed" if card.get("recallFailed") else None


def _summary(summary: Json) -> str:
    return str(summary["text"]) + ("…" if summary["truncated"] else "")


def _cell(value: object) -> Text:
    """One line of plain text: a title can neither forge a row nor use rich's markup."""
    if isinstance(value, Text):
        return value
    return Text(" ".join(harmless("" if value is None else str(value)).split()))
