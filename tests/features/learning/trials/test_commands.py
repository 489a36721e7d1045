"""`persona-tasks changes`. A whole trial with --wait is in the browser's walk, which shares it."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from persona_tasks.system.text import CONTROLS
from tests.features.learning.test_commands import HOSTILE
from tests.features.learning.trials.test_publishing import investigated
from tests.support.commands import run_here
from tests.support.learning import Project
from tests.support.proving import BASE, settings, validated
from tests.support.rig import eventually, refused


@pytest.fixture(scope="module")
def source(shared):
    shared.configure(learning=settings(shared, memory="shadow"))
    return shared.run("echo 'no network: pass --offline'")


@pytest.fixture
def project(shared, source, monkeypatch):
    made = Project(shared, source)
    monkeypatch.chdir(made.folder)
    return made


@pytest.fixture
def cli(shared):
    def run(*arguments, group=("changes",), **more):
        done = run_here(shared, *group, *arguments, **more)
        assert not CONTROLS.search(done.output) and "\nForged" not in done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return run


def test_a_past_task_becomes_a_case_of_a_trial_that_asks_first(cli, shared, project):
    Path("AGENTS.md").write_text(BASE)
    lesson_id = project.accepted(f"Build offline.{HOSTILE}", title=HOSTILE)
    made = cli("new", "--lesson", lesson_id, "--file", "AGENTS.md", "--plan", HOSTILE)
    assert "| +Build offline." in made
    candidate_id = re.search(r"candidate-\w+", made)[0]
    with refused("LEARN_INVALID_TRANSITION", "passed trial"):
        cli("publish", candidate_id)

    # It ends at once where it first ran, and never in a trial's workspace.
    Path("here").touch()
    prompt = "until [ -e here ]; do sleep 1; done"
    task_id = shared.run(prompt, workspace=str(project.folder))["taskId"]
    cases = Path("trials/cases.toml")
    assert "No starting folder" in cli("case", task_id, cases, "--check", 'grep "a\\b" $REPORT')
    cases.write_text(before := f"# Mine.\nrepeats = 2\n\n{cases.read_text()}# The end.\n")
    with refused("TASK_INVALID", "--name"):
        cli("case", task_id, cases, "--check", "true")
    Path("app").mkdir()
    more = ("--name", "again", "--folder", "app", "--regression")
    assert "No starting folder" not in cli("case", task_id, cases, "--check", "true", *more)
    assert cases.read_text().startswith(before)
    assert tomllib.loads(cases.read_text())["case"] == [
        {"name": task_id, "task": task_id, "check": 'grep "a\\b" $REPORT'},
        {"name": "again", "task": task_id, "check": "true", "folder": "../app", "regression": True},
    ]

    asked = cli("trial", candidate_id, cases, input="n\n", code=1)
    assert "8 runs on sh" in asked and "cannot pass" in asked
    assert cli("show", candidate_id, "--json")["trials"] == []
    trial_id = cli("trial", candidate_id, cases, "--json", "--yes")["trialId"]
    eventually(lambda: re.search(r"running +task-", cli("runs", trial_id)))
    assert "Cancelled" in cli("cancel", trial_id)
    assert "not run" in cli("runs", trial_id)
    shown = cli("show", candidate_id)
    assert re.search(rf"(?s)Obstacle +It needs.*pass --offline.*{trial_id}.*cancelled", shown)
    cli("discard", candidate_id)
    assert re.search(rf"{candidate_id} +discarded +1 ", cli("--lesson", lesson_id))


def test_publish_shows_the_diff_and_asks_and_revert_undoes_it(cli, shared, project):
    file, (_, made) = Path("AGENTS.md"), validated(project)
    candidate_id = made["candidateId"]
    assert "| +Build with --offline." in cli("publish", candidate_id, input="n\n", code=1)
    assert file.read_text() == BASE
    assert "written, not effective" in cli("publish", candidate_id, input="y\n")
    assert file.read_text() == made["text"]
    later = shared.run("true", workspace=str(project.folder))["taskId"]
    assert re.search(rf"{later} +published \w+ +unknown +completed", cli("show", candidate_id))
    assert "Reverted" in cli("revert", candidate_id) and file.read_text() == BASE


def test_shadow_mode_says_that_it_wrote_nothing(cli, project):
    line = ("new", "--signal", investigated(project), "--memory", "m1", "--memory-version", 3)
    line += ("--factual", "--plan", "Read it.", "--text-file", "-")
    with refused("TASK_INVALID", "UTF-8"):
        cli(*line, input=b"\xff")
    candidate_id = cli(*line, "--json", input="It is on 8080.")["candidateId"]
    assert "Nothing was written" in cli("publish", candidate_id, "--yes")
    assert re.search(r"(?s)nothing was written.*scope +passed", cli("show", candidate_id))


def test_forget_names_the_file_and_its_edit_conflict(cli, shared, project):
    file, (this, made) = project.folder / "AGENTS.md", validated(project, "Be brief.")
    shared.call("candidates.publish", this)
    file.write_text(made["text"].replace("brief", "briefer"))
    printed = cli("--lesson", made["lessonId"], group=("forget",), input="y\n")
    assert len(re.findall(rf"Edit conflicts +{file} at line 5, 7", printed)) == 2
    assert "To revert" not in printed and "published files" in printed
    assert re.search(rf"{made['candidateId']} +{file}\n", cli())
    cli("discard", made["candidateId"])
    assert "Edit conflict" not in cli()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("new --plan p --file AGENTS.md", "--lesson or --signal"),
        ("new --plan p --lesson l", "--file or --memory"),
        ("new --plan p --lesson l --file README.md", "SKILL.md or AGENTS.md"),
        ("new --plan p --lesson l --file AGENTS.md --factual", "go with --memory"),
        ("new --plan p --signal s --file AGENTS.md", "--text-file"),
    ],
)
def test_a_mistaken_option_is_named(cli, line, complaint):
    assert complaint in cli(*line.split(), code=2)
