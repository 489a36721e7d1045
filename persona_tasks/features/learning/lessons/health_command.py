"""`persona-tasks health`: how the lessons are doing."""

import math

import click

from persona_tasks.cli.output import as_json_option, print_fields
from persona_tasks.contract import ids
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning.contract.replies import NO_TRIAL
from persona_tasks.features.learning.printing import answer, call, counts, print_section

_BARS = "·▁▂▃▄▅▆▇█"
_TRENDS = ("corrections", "failures", "repeats", "shown", "adopted")


@click.command()
@as_json_option
def health(as_json: bool) -> None:
    """Show learning's trends, the pass rates of lessons, advice and conflicts."""
    answer(call("lessons.health", {}), as_json, _print_health)


def plot(values: list[int]) -> str:
    """A bar for each value, scaled to the largest. Only zero is a dot."""
    return "".join(_BARS[math.ceil(each * (len(_BARS) - 1) / max(1, *values))] for each in values)


def _rate(passes: Json) -> str:
    passed, checked = passes["passed"], passes["checked"]
    return f"{passed:,} of {checked:,} ({passed / checked:.0%})" if checked else "no task"


def _print_health(found: Json) -> None:
    totals, settings = found["statistics"], found["settings"]
    rate = totals["repeatMistakeRate"]
    print_fields(
        {
            "Playbook": settings["playbook"] if settings["enabled"] else "learning is off",
            "Distiller": settings["distiller"] or "none",
            "Lessons": counts(totals["lessons"]),
            "Signals": counts(totals["signals"]),
            "Rings": counts(totals["rings"]),
            "Use": f"{totals['shown']:,} shown, {totals['adopted']:,} adopted",
            "Always loaded": f"{totals['alwaysTokens']:,} of {settings['always_tokens']:,} tokens",
            "Repeat mistakes": None if rate is None else f"{rate:.0%}",
        }
    )
    trends = {name: [week[name] for week in totals["weeks"]] for name in _TRENDS}
    print_section(
        ("Trend", f"{len(totals['weeks'])} weeks", "Peak", "This week"),
        ((name, plot(values), max(values), values[-1]) for name, values in trends.items()),
    )
    if rates := found["passRates"]:
        rows = (
            (ids.short(e["lessonId"]), _rate(e["shown"]), _rate(e["notShown"]), e["title"])
            for e in rates
        )
        print_section(("Lesson", "Passed, if shown", "If not", "Title"), rows)
        click.echo(NO_TRIAL)
    advice = (
        (ids.short(each["lessonId"]), each["advice"].replace("_", " "), each["title"])
        for each in found["advice"]
    )
    print_section(("Lesson", "Advice", "Title"), advice)
    print_section(
        ("Conflict", "With", "Found by"),
        (
            (each["one"]["lessonId"], each["other"]["lessonId"], each["scanTaskId"] or "a link")
            for each in found["conflicts"]
        ),
    )
