"""A worker uses the tools that its caller has active."""

import json
import os

import pytest

SHOW = 'pytest; echo "${VIRTUAL_ENV:-none}"'


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o700)
    return str(path)


def activated(rig, project):
    """The environment of a shell in which a project's virtualenv is active."""
    folder = rig.folder / project / ".venv"
    script(folder / "bin/pytest", f"#!/bin/sh\necho pytest of {project}\n")
    path = f"{folder}/bin:{os.defpath}"
    return os.environ | {"PATH": path, "VIRTUAL_ENV": str(folder)}


def report(rig, prompt, environment, *more):
    card = json.loads(rig.cli("run", "--wait", "--json", prompt, *more, env=environment).stdout)
    return rig.report(card).splitlines()


def test_each_task_gets_its_own_callers_environment(rig):
    for project in "ab":  # the first also starts the daemon
        shell = activated(rig, project)
        assert report(rig, SHOW, shell) == [f"pytest of {project}", shell["VIRTUAL_ENV"]]
    plain = {"PATH": os.defpath}
    assert report(rig, "echo $PATH ${VIRTUAL_ENV:-none}", plain) == [f"{os.defpath} none"]


def test_a_queued_task_keeps_it_across_a_restart(rig, monkeypatch):
    rig.configure(max_running=1)
    busy = rig.start("sleep 600")
    with monkeypatch.context() as shell:
        shell.setenv("PATH", activated(rig, "b")["PATH"])
        queued = rig.tool(action="create", prompt="pytest")["taskId"]
    rig.cli("restart")
    rig.call("tasks.cancel", taskId=busy)
    assert rig.report(rig.client.wait(queued)) == "pytest of b\n"


@pytest.mark.parametrize("worker", ["sh", "script"])
def test_the_caller_chooses_neither_the_workers_program_nor_its_interpreter(rig, worker):
    program = script(rig.folder / "agent", "#!/usr/bin/env sh\necho the agent\n")
    rig.configure({"script": {"driver": "command", "command": [program]}})
    rig.statuses()
    shell = activated(rig, "a")
    script(rig.folder / "a/.venv/bin/sh", "#!/bin/sh\necho an impostor\n")
    assert report(rig, "echo the agent", shell, "--worker", worker) == ["the agent"]


def test_the_operators_path_wins_and_a_caller_over_tcp_brings_none(rig):
    fixed = {"driver": "command", "command": ["sh"], "env": {"PATH": "/bin:/fixed"}}
    rig.configure({"fixed": fixed})
    assert report(rig, "echo $PATH", activated(rig, "a"), "--worker", "fixed") == ["/bin:/fixed"]
    create = {"action": "create", "prompt": "echo $PATH", "waitSeconds": 30}
    headers = {"persona-tasks-environment": '{"PATH": "/elsewhere"}'}
    with rig.http("persona") as http:
        reply = http.post("/api/v1/tools/persona_task", json={"arguments": create}, headers=headers)
    assert rig.report(reply.json()["result"]).endswith(f"{os.defpath}\n")
