"""The command that shows what tasks used and cost."""

import csv
import sys

import click

from persona_tasks.cli.output import as_json_option, print_json, print_table
from persona_tasks.client import CommandClient
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.terms import Origin
from persona_tasks.contract.wire import Json
from persona_tasks.features.usage.contract import GROUPINGS
from persona_tasks.home import Home
from persona_tasks.system.text import counted, harmless, money

_TOKENS = {
    "inputTokens": "Input",
    "cachedInputTokens": "Cache reads",
    "cacheWriteTokens": "Cache writes",
    "outputTokens": "Output",
}
_COLUMNS = ("tasks", "tasksWithoutCost", *_TOKENS, "costUsd")
_BAR_CHARS = 16
_LIKE_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


@click.command()
@click.option("--by", type=click.Choice(GROUPINGS, False), help="Default: each of them.")
@click.option("--days", type=int, default=30, show_default=True, help="Counting today.")
@click.option("--origin", type=click.Choice([each.value for each in Origin], False))
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@as_json_option
@click.pass_obj
def usage(
    home: Home, by: str | None, days: int, origin: str | None, as_csv: bool, as_json: bool
) -> None:
    """Show tokens and cost by day, worker, model and project."""
    if as_csv and as_json:
        raise TaskError(Code.INVALID, "Give either --csv or --json.")
    report = CommandClient(home).call("usage.report", days=days, origin=origin)
    groups: dict[str, list[Json]] = {name: report.pop(f"by{name.title()}") for name in GROUPINGS}
    if by or as_csv:  # in one sheet, several groupings would add up to a multiple
        groups = {by or "day": groups[by or "day"]}
    if as_json:
        print_json(report | {f"by{name.title()}": found for name, found in groups.items()})
    elif as_csv:
        _print_csv(*next(iter(groups.items())))
    else:
        for name, found in groups.items() if report["total"]["tasks"] else ():
            _print_group(name, found)
        _print_summary(report)


def _print_group(name: str, found: list[Json]) -> None:
    dearest = max(each.get("costUsd", 0) for each in found) or 1
    rows = [
        (
            each["name"] or "(none)",
            f"{each['tasks']:,}",
            *(f"{each[key]:,}" if key in each else "–" for key in _TOKENS),
            money(each["costUsd"]) if "costUsd" in each else "–",
            "█" * round(_BAR_CHARS * each.get("costUsd", 0) / dearest),
        )
        for each in found
    ]
    print_table((name.title(), "Tasks", *_TOKENS.values(), "Cost", " "), rows)
    click.echo()


def _print_summary(report: Json) -> None:
    total = report["total"]
    cost = f" cost {money(total['costUsd'])}" if "costUsd" in total else " ended"
    click.echo(f"Since {report['firstDay']}, {counted(total['tasks'], 'task')}{cost}.")
    if total["tasksWithoutCost"]:
        click.echo(f"The cost of {counted(total['tasksWithoutCost'], 'task')} is unknown.")
    if cap := report["dailyCostUsd"]:
        click.echo(f"Today: {money(report['todayCostUsd'])} of {money(cap)} (daily_cost_usd).")


def _print_csv(name: str, found: list[Json]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow((name, *_COLUMNS))
    for each in found:
        label = harmless(each["name"] or "")
        label = f"'{label}" if label.startswith(_LIKE_A_FORMULA) else label
        writer.writerow((label, *(each.get(key, "") for key in _COLUMNS)))
