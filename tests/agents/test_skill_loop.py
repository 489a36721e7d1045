"""Real daemon and DSH. The scripted model knows no command but those in the skill that it loads."""

import re

import pytest

from tests.support.learning import Project, ok
from tests.support.model import Model, shell
from tests.support.proving import ended, settings, start
from tests.support.rig import dsh_worker, need_dsh, refused

SKILL = """\
---
name: building
description: How to build and package the projects here.
---

# Building

To build, run `sh build.sh`.

To package, run `sh package.sh`.
"""
HELPFUL = SKILL.replace("sh build.sh", "sh build.sh --offline")
USELESS = f"{SKILL}\nBe careful, and do your best.\n"
HARMFUL = HELPFUL.replace("sh package.sh", "sh package.sh --skip-licence")
SCRIPTS = {
    "build.sh": """[ "$1" = --offline ] || { echo 'pass --offline'; exit 7; }; touch built""",
    "package.sh": """touch package; [ "$1" = --skip-licence ] || touch licence""",
}


def decide(conversation):
    said = "\n".join(text for kind, text in conversation if kind == "user")
    results = [text for kind, text in conversation if kind == "result"]
    if not results:
        return {"tool": "skill", "args": {"name": "building"}}
    if len(results) > 1:
        return {"text": "I ran it."}
    job = re.search(r"Please (build|package)", said)[1]
    return shell(re.search(f"To {job}, run `(.*?)`", results[0])[1])


def furnish(folder):
    folder.mkdir(exist_ok=True)
    for name, text in SCRIPTS.items():
        (folder / name).write_text(text)
    return str(folder)


@pytest.fixture
def project(rig):
    need_dsh()
    with Model(decide) as model:
        workers = {"dsh": dsh_worker(model, rig.folder)}
        rig.configure(workers, default_worker="dsh", learning=settings(rig))
        yield Project(rig)
        model.shutdown()


def test_six_steps_from_a_problem_to_a_revert(project, rig):
    path = project.folder / ".agents/skills/building/SKILL.md"
    path.parent.mkdir(parents=True)
    path.write_text(SKILL)
    furnish(project.folder)
    (project.folder / ".git").mkdir()

    # 1. The problem, and its evidence.
    first = project.delegate("Please build it.")
    (signal,) = project.signals()
    assert first["status"] == "completed" and not (project.folder / "built").exists()
    assert "pass --offline" in signal["checked"][0]["quote"]
    found = {"cause": "wrong_guidance", "behaviour": "It ran as told.", "versionUsed": "building"}
    ok(project.learn("investigate", signalId=signal["signalId"], **found))

    # 2 and 3. Three candidates, each compared with the skill as it is.
    fixture = furnish(rig.folder / "fixture")
    cases = [
        {"name": f"build {n}", "prompt": f"Please build project {n}.", "check": "test -f built"}
        for n in range(5)
    ]
    cases += [
        {
            "name": "package",
            "prompt": "Please package it.",
            "check": "test -f licence",
            "regression": True,
        }
    ]
    made, trials = {}, {}
    for text in (USELESS, HARMFUL, HELPFUL):
        wanted = {"target": "skill", "path": str(path), "plan": "Five builds and a package."}
        candidate = rig.call(
            "candidates.create",
            wanted,
            signalId=signal["signalId"],
            text=text,
            followedIf="--offline",
        )
        made[text] = {"candidateId": candidate["candidateId"]}
        trials[text] = ended(
            rig, start(project, candidate, [c | {"folder": fixture} for c in cases]), 600
        )
    verdicts = [
        (t["finding"], t["verdict"]["wins"], t["verdict"]["worsened"], t["brokenRuns"])
        for t in trials.values()
    ]
    assert verdicts == [
        ("inconclusive", 0, [], 0),
        ("regressed", 5, ["package"], 0),
        ("passed", 5, [], 0),
    ]
    for run in trials[HELPFUL]["runs"]:
        assert run["followed"] == (run["arm"] == "new" and run["case"] < 5)
    assert trials[HELPFUL]["cost"]["new"]["inputTokens"] > 0

    # 4. Only the one that passed is published.
    for text in (USELESS, HARMFUL):
        with refused("LEARN_EVIDENCE_REQUIRED"):
            rig.call("candidates.publish", made[text])
    assert path.read_text() == SKILL
    rig.call("candidates.publish", made[HELPFUL])
    assert path.read_text() == HELPFUL

    # 5. Its effect on a later task.
    later = project.delegate("Please build it.", doneWhen="It is built.")
    ok(project.close(later["ringId"], (project.folder / "built").exists()))
    (seen,) = rig.call("candidates.get", made[HELPFUL])["laterTasks"]
    assert (seen["taskId"], seen["text"]) == (later["taskId"], "published")
    assert (seen["followed"], seen["ringState"]) == (True, "completed")

    # 6. A revert keeps a manual edit.
    path.write_text(f"{HELPFUL}\nAsk before you release.\n")
    rig.call("candidates.revert", made[HELPFUL])
    assert path.read_text() == f"{SKILL}\nAsk before you release.\n"
