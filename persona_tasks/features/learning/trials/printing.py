"""Candidates and trials, printed."""

import click

from persona_tasks.cli.output import age, print_fields
from persona_tasks.contract.wire import Json
from persona_tasks.features.learning import printing
from persona_tasks.features.learning.printing import print_quoted, print_section, say
from persona_tasks.system.text import counted

APPLIED = "Applied means written, not effective."

_ANSWER_DOUBT = "Answer with: persona-tasks changes revert|keep CANDIDATE"
_FOLLOWED = {True: "yes", False: "no", None: "unknown"}


def place_of(candidate: Json) -> str:
    return str(candidate["path"] or f"a hint on {candidate['memoryId']}")


def print_candidates(page: Json) -> None:
    def row(each: Json) -> tuple[object, ...]:
        trials = ", ".join(filter(None, (str(each["attempts"]), each["finding"])))
        when = age(each["createdAt"])
        return each["candidateId"], each["stage"], trials, when, place_of(each), each["title"]

    printing.print_page(page, ("Candidate", "Stage", "Trials", "Age", "Target", "Title"), row)
    if any(each["stage"] == "applied" for each in page["items"]):
        click.echo(f"\n{APPLIED}")
    print_doubted([each for each in page["items"] if each["doubt"]])
    if conflicts := page["editConflicts"]:
        print_section(("Edit conflict", "File"), ((e["candidateId"], e["path"]) for e in conflicts))
        click.echo("\nForgotten text is still in these files. Take it out by hand, then run:")
        click.echo("persona-tasks changes discard CANDIDATE")


def print_doubted(candidates: list[Json]) -> None:
    rows = ((e["candidateId"], e["doubt"], place_of(e), e["title"]) for e in candidates)
    print_section(("Still published", "Its lesson is", "Target", "Title"), rows)
    if candidates:
        click.echo(f"\n{_ANSWER_DOUBT}")


def print_made(made: Json) -> None:
    say(f"Made {made['candidateId']}, for {place_of(made)}.")
    print_grounds(made)
    click.echo()
    if not made["factual"]:
        say(f"Try it with: persona-tasks changes trial {made['candidateId']} CASES")
    elif made["obstacle"]:
        say(f"It cannot be published. {made['obstacle']}")
    else:
        say(f"Publish it with: persona-tasks changes publish {made['candidateId']}")


def print_candidate(found: Json) -> None:
    is_open, stats = found["stage"] in ("draft", "validated"), found["hintStats"]
    shadowed = found["shadowedAt"] and age(found["shadowedAt"])
    fields = {
        "Candidate": found["candidateId"],
        "Title": found["title"],
        "Stage": found["stage"] + (f". {APPLIED}" if found["stage"] == "applied" else ""),
        "Target": f"{place_of(found)} {found['memoryVersion']}",
        "Mode": found["mode"],
        "Shadow": shadowed and f"would have been published {shadowed} ago; nothing was written",
        "From": found["lessonId"] or found["signalId"],
        "Followed if": found["followedIf"],
        "SHA-256": found["sha256"],
        "Hint": stats and f"{found['hintLessonId']}, shown {counted(stats['shown'], 'time')}",
        "Obstacle": is_open and found["obstacle"],
        "Doubt": found["doubt"] and f"Its lesson is {found['doubt']}. {_ANSWER_DOUBT}",
    }
    printing.print_filled(fields)
    print_quoted("Plan", found["plan"])
    printing.print_evidence(found["evidence"])
    print_quoted("Diff", found["diff"])
    _print_fact_checks(found)
    for trial in found["trials"]:
        click.echo()
        print_trial(trial)
    rows = (
        (
            each["taskId"],
            f"{each['text']} {(each['version'] or '')[:8]}",
            _FOLLOWED[each["followed"]],
            each["status"],
            each["ringState"] and f"{each['ringState']}, validity {each['validity']}",
        )
        for each in found["laterTasks"]
    )
    print_section(("Later task", "Text", "Followed", "Status", "Ring"), rows)
    if found["laterTasks"]:
        click.echo("\nThese are observations, not a comparison.")


def print_grounds(found: Json) -> None:
    """What a decision to publish rests on: the diff, and every attempt to validate it."""
    print_quoted("Diff", found["diff"])
    _print_fact_checks(found)
    print_section(("Trial", "Result"), ((t["trialId"], _result(t)) for t in found["trials"]))


def print_trial(trial: Json) -> None:
    verdict = trial["verdict"]
    idle = ", ".join(verdict["guardingNothing"]) if verdict else ""
    broken = f", {trial['brokenRuns']:,} broken" if trial["brokenRuns"] else ""
    print_fields(
        {
            "Trial": f"{trial['trialId']}, begun {age(trial['createdAt'])} ago",
            "Result": _result(trial),
            "Worsened": verdict and (", ".join(verdict["worsened"]) or None),
            "Guards nothing": f"{idle}, which failed with both texts" if idle else None,
            "Runs": f"{trial['runsDone']:,} of {trial['runsTotal']:,}{broken}",
            "Cost, old": _cost(trial["cost"]["old"]),
            "Cost, new": _cost(trial["cost"]["new"]),
        }
    )
    rows = (
        (
            each["result"],
            _tally(each["old"]),
            _tally(each["new"]),
            each["name"] + (" (regression)" if each["regression"] else ""),
        )
        for each in (verdict["cases"] if verdict else ())
    )
    print_section(("Result", "Old", "New", "Case"), rows)


def print_runs(trial: Json) -> None:
    def row(run: Json) -> tuple[object, ...]:
        name = trial["setup"]["cases"][run["case"]]["name"] if trial["setup"] else run["case"] + 1
        unended = "running" if run["taskId"] else "waiting"
        return (
            name,
            run["arm"],
            run["outcome"] or (unended if trial["state"] == "running" else "not run"),
            _FOLLOWED[run["followed"]] if run["outcome"] else None,
            run["taskId"],
            run["checkTaskId"],
            run["problem"],
        )

    say(f"{trial['trialId']}: {_result(trial)}")
    paired = sorted(trial["runs"], key=lambda run: (run["case"], run["arm"] == "new"))
    headings = ("Case", "Arm", "Outcome", "Followed", "Task", "Check", "Problem")
    print_section(headings, map(row, paired))


def _print_fact_checks(found: Json) -> None:
    rows = (
        (each["aspect"], "passed" if each["passed"] else "failed", each["finding"])
        for each in found["factChecks"]
    )
    print_section(("Fact check", "Result", "Finding"), rows)


def _result(trial: Json) -> str:
    if not (verdict := trial["verdict"]):
        return str(trial["state"] if trial["state"] != "finished" else trial["finding"])
    votes = ", ".join(f"{name} {verdict[name]}" for name in ("wins", "losses", "ties", "unclear"))
    return f"{verdict['finding']}: {votes}, p = {verdict['pValue']:.3g}"


def _tally(tally: Json) -> str:
    broken = f", {tally['broken']} broken" if tally["broken"] else ""
    return f"{tally['successes']} of {sum(tally.values())}{broken}"


def _cost(cost: Json) -> str:
    if cost["inputTokens"] is None:
        return f"{cost['seconds']:,} s, no tokens reported"
    return f"{cost['seconds']:,} s, {cost['inputTokens']:,} tokens in, {cost['outputTokens']:,} out"
