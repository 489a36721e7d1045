"""One of each thing that the pages on learning show."""

import sys

from tests.support.learning import Project, cite, ok

HOSTILE = "\"'></textarea></select><img src=x onerror=alert(1)><svg onload=alert(2)>"

# It finds one lesson in its first input, and says one thing that is no lesson.
DISTILLER = """
import json, re, sys
first = re.search(r"(signal|ring|lesson)-[0-9a-f]{32}", sys.stdin.read())[0]
found = {"kind": "diagnosis", "title": "Distilled", "statement": "The linker was missing."}
print(json.dumps({"lessons": [found | {"inputIds": [first]}, 1]}))
"""


def with_distiller(rig):
    workers = {"distiller": {"driver": "command", "command": [sys.executable, "-c", DISTILLER]}}
    workers["echo"] = {"driver": "command", "command": ["cat"]}
    rig.configure(workers, learning={"distiller": "distiller", "distil_at_signals": 1000})


def asked_to_forget(rig, card):
    reply = rig.connection.call_tool("memory_forget", {"taskId": card["taskId"]}, {})
    return reply["result"]["pendingOwner"]


def fill(rig, mark):
    """Every text ends in `mark`. Returns the addresses of the pages, the main ones first."""

    def texts(**given):
        return {name: f"{text}{mark}" for name, text in given.items()}

    def lists(**given):
        return {name: [text] for name, text in texts(**given).items()}

    with_distiller(rig)
    source = rig.run(f"Error: port 8080 is taken by another server.{mark}", "echo")
    rig.retain(source)
    project = Project(rig, source)
    project.folder = rig.workspace / f"shop{mark.replace('/', '')}"
    project.folder.mkdir()
    log = {"kind": "log", **texts(ref="ci.log", locator="line 7", revision="r2", excerpt="Taken.")}
    evidence = [cite(source), log | texts(method="Read the log", rationale="It names the port.")]
    wording = texts(
        title="Check the port before starting the server",
        steps="List the listeners, then pick a free port.",
        why="A stale server answers, so the tests pass against old code.",
        generalize="Check shared resources first.",
        invalidatesWhen="Ports are assigned by the system.",
        context="Starting a server",
        caseSummary="A leftover server held the port.",
    )
    wording |= {"kind": "procedure", "track": "debug", "tags": [f"port{mark}"[:64]]}
    wording |= {"match": texts(os="linux"), "revalidateOn": texts(node="22"), "evidence": evidence}
    statement = f"The server fails to start while its port is taken.{mark}"
    lesson = project.accepted(statement, **wording)
    rival = project.accepted(f"Any port will do for the server.{mark}", **texts(title="Ports"))
    why = texts(reason="Seen again today.")
    ok(project.revise(lesson, "link", link="contradicts", otherLessonId=rival, **why))
    rig.call("lessons.revise", lessonId=lesson, **texts(context="Before the tests"), **why)
    ok(project.revise(lesson, "edit", load="always", **texts(steps="Use port 0."), **why))
    ok(project.revise(rival, "retire", **why))
    project.propose(statement, **wording | texts(title="Free the port first"))
    project.propose(f"Any port will not do.{mark}", **texts(title="Not every port is free"))

    goal = ok(project.goal("open", **texts(title="Make the tests reliable")))["goalId"]
    plan = texts(task="Start the server on a port", doneWhen="It answers.")
    plan |= texts(assumption="The port is free.", reason="The tests need it.")
    ring = ok(project.goal("start_ring", goalId=goal, **plan))["ringId"]
    result = texts(summary="It answers now.") | lists(findings="A stale server ran.", risks="None.")
    result |= {"evidence": evidence, "adoptedLessonIds": [lesson]}
    ok(project.goal("close_ring", ringId=ring, doneWhenMet=True, **result))
    review = {"alignment": "drifted", "assumptionBroke": True, **texts(nextFocus="Clean up.")}
    ok(project.goal("review_ring", ringId=ring, **review))
    reflection = lists(worked="Small steps", failed="Guessing", planGaps="No cleanup")
    reflection |= lists(goodCriteria="It answers", poorCriteria="Fast", doDifferently="Read logs")
    ok(project.goal("close", goalId=goal, **texts(summary="They pass."), **reflection))
    briefed = project.delegate("Start the server on a port", worker="echo", **texts(doneWhen="Up."))
    critical = project.create("true", critical=True, **texts(title="Deploy", doneWhen="Live."))

    project.hook("message", f"That's wrong, use another port.{mark}", messageId="m1")
    raised = project.learn(
        "signal", kind="failure", ringId=ring, evidence=evidence, **texts(summary="It was taken.")
    )
    findings = texts(behaviour="It used port 8080.", versionUsed="1")
    signal = ok(raised)["signalId"]
    ok(project.learn("investigate", signalId=signal, cause="wrong_guidance", **findings))
    rig.client.wait(rig.call("lessons.distill")["taskId"])
    assert asked_to_forget(rig, source)
    (correction,) = rig.call("signals.list", kind="correction")["items"]
    return [
        *("/inbox", "/lessons", "/goals", "/signals", "/health"),
        *(f"/lessons/{lesson}{form}" for form in ("", "/edit", "/link", "/assess")),
        *(f"/goals/{goal}", "/rings", f"/rings/{ring}", f"/signals/{correction['signalId']}"),
        *(f"/tasks/{task['taskId']}" for task in (briefed, critical)),
        *(f"/changes/new?{origin}" for origin in (f"lesson={lesson}", f"signal={signal}")),
        f"/forget?lesson={lesson}",
    ]
