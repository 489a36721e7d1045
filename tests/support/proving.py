"""Candidates and trials on a `sh` worker, which runs its prompt and so can read its guidance."""

import contextlib
import json
import sqlite3
import uuid

from tests.support.rig import eventually, toml

BASE = "# Project\n\nBe kind.\n"
OBEY = "if grep -qs offline AGENTS.md; then echo sh build.sh --offline; touch built; fi"


def settings(rig, **more):
    return {"files": "enforce", "memory": "enforce", "publish_folders": [str(rig.workspace)]} | more


def write_cases(path, cases, **top):
    lines = [f"{key} = {toml(value)}" for key, value in top.items()]
    for case in cases:
        lines += ["[[case]]", *(f"{key} = {toml(value)}" for key, value in case.items())]
    path.write_text("\n".join(lines) + "\n")
    return str(path)


def building(count):
    return [
        {"name": f"c{n}", "prompt": f"{OBEY} # {n}", "check": "test -f built"} for n in range(count)
    ]


def candidate(project, statement="Build with --offline.", base=BASE, **more):
    """From an accepted lesson, for the project's AGENTS.md."""
    path = project.folder / "AGENTS.md"
    if base is not None:
        path.write_bytes(base.encode())
    wanted = {"target": "agents", "path": str(path), "plan": "Build five projects."} | more
    if "lessonId" not in wanted and "signalId" not in wanted:
        wanted["lessonId"] = project.accepted(statement, title="Building")
    return project.rig.call("candidates.create", wanted)


def validated(project, *arguments, **more):
    """A stored verdict stands in for the trial."""
    made = candidate(project, *arguments, **more)
    this = {"candidateId": made["candidateId"]}
    trial = this | {"trialId": uuid.uuid4().hex, "sha256": made["sha256"], "state": "finished"}
    body = json.dumps(trial | {"finding": "passed", "setup": None, "createdAt": 0})
    with contextlib.closing(sqlite3.connect(project.rig.home.catalogue)) as db, db:
        db.execute("INSERT INTO trials (id, body) VALUES (?, ?)", (trial["trialId"], body))
    return this, made


def start(project, made, cases, **top):
    path = write_cases(
        project.rig.folder / f"{project.session}.toml", cases, **{"repeats": 1} | top
    )
    return project.rig.call("trials.start", candidateId=made["candidateId"], cases=path)["trialId"]


def ended(rig, trial_id, seconds=150):
    def probe():
        trial = rig.call("trials.get", trialId=trial_id)
        return trial["state"] != "running" and trial

    return eventually(probe, seconds)
