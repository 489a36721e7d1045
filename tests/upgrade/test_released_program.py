"""This version takes over from the released program itself, which comes from git."""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.rig import PROGRAM, eventually
from tests.support.user import REAL_ENVIRONMENT

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
RELEASE = "248312b6cec98aa0719acc4b46dad8214c5aaeb5"
ITS_OWN_PACKAGES = ("babel==2.19.0", "merge3==1.0.0")

COMMAND_NAMES = """
import click, json
from persona_tasks.cli.main import commands

def names(command, path):
    for each in command.params:
        yield from (f"{path} {name}" for name in each.opts + each.secondary_opts if name[0] == "-")
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield f"{path} {name}"
        yield from names(command.get_command(context, name), f"{path} {name}")

print(json.dumps(list(names(commands, ""))))
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    files = subprocess.check_output(
        ["git", "archive", RELEASE, "persona_tasks", "schema"], cwd=ROOT
    )
    with tarfile.open(fileobj=io.BytesIO(files)) as tar:
        tar.extractall(folder, filter="data")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
    subprocess.run([*install, *ITS_OWN_PACKAGES], env=REAL_ENVIRONMENT, check=True)
    return folder


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output([sys.executable, "-P", *arguments], env=environment, text=True)


def test_a_worker_that_the_release_started_is_taken_over(rig, released):
    prompt = f"""
        echo before; until [ -e go ]; do sleep 0.1; done
        {PROGRAM} --home {rig.home.path} list 2>&1 | cut -d: -f1
    """
    run = ["-m", "persona_tasks", "--home", rig.home.path, "run", "--json"]
    started = python(released, *run, "--workspace", rig.workspace, prompt)
    task_id = json.loads(started)["taskId"]
    eventually(lambda: (rig.home.runs / task_id / "claim").exists())
    assert "persona_tasks.hosts.runner" in rig.runner(task_id).cmdline()

    rig.cli("restart")
    assert rig.call("daemon.health")["failingJobs"] == []
    assert rig.card(task_id)["status"] == "running"
    (rig.workspace / "go").touch()
    card = rig.client.wait(task_id)
    assert (rig.report(card), card["capture"]["complete"]) == ("before\nTASK_FORBIDDEN\n", True)


def test_every_command_and_option_of_the_release_remains(released):
    before, now = (set(json.loads(python(each, "-c", COMMAND_NAMES))) for each in (released, ROOT))
    assert " run --done-when" in before and before - now == set()


def field_names(schema, definitions, path=(), depth=0):
    """Each field and choice of a JSON Schema, with the fields that lead to it."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield from ((*path, choice) for choice in schema.get("enum", ()))
    inner = [(name, each) for name, each in schema.get("properties", {}).items()]
    inner += [(None, each) for each in schema.get("anyOf", ())]
    inner += [(None, schema[key]) for key in ("items", "additionalProperties") if schema.get(key)]
    for name, each in inner if depth < 12 else ():
        further = (*path, name) if name else path
        yield further
        yield from field_names(each, definitions, further, depth + 1)


def public_names(folder):
    actions, settings, tools = (
        json.loads((folder / f"schema/{name}.json").read_text())
        for name in ("actions", "settings", "tools")
    )
    yield from field_names(settings, settings["$defs"], ("settings",))
    yield from field_names(actions["failure"], actions["$defs"], ("failure",))
    for tool in tools["tools"]:
        yield from field_names(tool["inputSchema"], {}, (tool["name"],))
    for name, action in actions["actions"].items():
        for part in ("request", "reply"):
            yield from field_names(action[part], actions["$defs"], (name, action["access"], part))


def test_every_action_argument_field_and_setting_of_the_release_remains(released):
    before = set(public_names(released))
    assert ("persona_task", "afterTaskId") in before
    assert before - set(public_names(ROOT)) == set()
