"""Learning's commands against a real daemon. Most run in this process, which is much quicker."""

import json
import re
import subprocess
import sys

import pytest

from persona_tasks.features.learning.lessons.health_command import plot
from tests.support.commands import run_here
from tests.support.learning import Project, cite, ok, reading
from tests.support.lesson_files import PRINCIPLES, write_files
from tests.support.rig import SCRIPTS, refused

HOSTILE = "x\x1b]0;owned\x07\x9b31m\u202e\r[bold]\nForged line"


@pytest.fixture(scope="module")
def source(shared):
    return shared.run("echo 'The port was taken by another server.'")


@pytest.fixture
def project(shared, source, monkeypatch):
    made = Project(shared, source)
    monkeypatch.chdir(made.folder)
    return made


@pytest.fixture
def cli(shared):
    def run(*arguments, **more):
        done = run_here(shared, *arguments, **more)
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return run


def test_other_commands_do_not_load_learnings():
    find = "from persona_tasks.cli.main import commands; commands.get_command(None, 'list')"
    probe = f"import sys; {find}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert "persona_tasks.cli.reading" in loaded
    assert [
        name for name in loaded if re.fullmatch(r".*features\..*\.(commands|plugin)", name)
    ] == []


def test_import_previews_and_asks_and_export_does_not_overwrite(cli, project):
    write_files(project.folder, {"principles.md": PRINCIPLES})
    line = ("lessons", "import", "principles.md", "--project", ".")
    assert re.search(r"principles.md:10 +new +always +why +Test", cli(*line, input="n\n", code=1))
    assert "would propose 2 lessons" in cli(*line, "--preview")
    assert "Proposed 2 lessons" in cli(*line, input="y\n")
    assert "Nothing is new" in cli(*line)
    first, second = (each["lessonId"] for each in cli(*line, "--yes", "--json")["items"])
    assert re.search(f"{second[7:15]} .*needs why", cli("inbox"))
    cli("lessons", "edit", second, "--why", "Tapes rot.")
    assert cli("lessons", "accept", first, second).count("is in use") == 2
    line = ("lessons", "export", "out", "--format", "evo-memory", "--project", ".")
    assert "Wrote 2 lessons" in cli(*line)
    done = project.rig.cli(*line, cwd=project.folder, check=False)
    assert done.returncode == 1 and "--force" in done.stderr
    cli(*line, "--force")
    assert "why: Tapes rot." in (project.folder / "out/principles.md").read_text()


def test_the_owner_takes_a_lesson_through_every_revision(cli, project, source):
    def revise(op, lesson_id, *more):
        return cli("lessons", op, lesson_id, *more, "--reason", "Seen.", "--json")

    citing = ("--cite", source["taskId"], source["resultDocumentId"])
    said = ("--title", "Ports", "--statement", "Sockets collide.", "--scope", "project")
    one = cli("lessons", "add", *said, "--kind", "diagnosis", "--tag", "net", "--json")["lessonId"]
    revise("scope", one, "--match", "os", "linux", "--revalidate-on", "node", "20")
    revise("evidence", one, *citing, "4:8")
    assert revise("assess", one, "provisional")["belief"] == "provisional"
    write_files(project.folder, {"proof.txt": "Still so."})
    revise("revalidate", one, "--revalidate-on", "node", "22", "--cite-file", "proof.txt")
    shown = cli("lessons", "show", one)
    for part in ("os=linux", "node=22", "  | port\n", "proof.txt", "revalidated", "net"):
        assert part in shown
    assert "Sockets collide." in cli("lessons", "recall", "sockets")
    assert "1 incompatible" in cli("lessons", "recall", "sockets", "--condition", "os", "mac")
    for op, state in (("retire", "archived"), ("restore", "current")):
        assert revise(op, one)["lifecycle"] == state
    two = revise("supersede", one, "--statement", "Sockets linger.")["lessonId"]
    revise("link", two, "related_to", one)
    assert revise("refute", two, *citing, ":")["belief"] == "refuted"
    assert revise("withdraw", two)["lifecycle"] == "withdrawn"
    listed = cli("lessons", "list", "sockets", "--lifecycle", "superseded")
    assert one[7:15] in listed and two[7:15] not in listed
    with refused("LEARN_VERSION_CONFLICT"):
        revise("edit", one, "--title", "Late", "--expected-version", "1")
    with refused("LEARN_INVALID_ARGUMENT", "learning.distiller"):
        cli("lessons", "distill")


def test_a_critical_run_waits_in_the_inbox_and_is_briefed(cli, project, shared):
    lesson_id = project.accepted("Walruses need a fresh port.")
    line = ("run", "exit 0 # walruses", "--done-when", "It exits.", "--critical", "--json")
    card, unbriefed = cli(*line), cli(*line, "--no-brief")
    assert card["ringId"] in cli("inbox")
    assert re.search(f"(?s)queued.*{card['ringId']}", cli("show", card["taskId"]))
    assert "is skipped" in cli("goals", "refuse", unbriefed["ringId"])
    assert "Approved" in cli("goals", "approve", card["ringId"])
    assert "completed" in cli("watch", card["taskId"])
    assert "Walruses need" in shared.cli("cat", card["taskId"], "briefing").stdout
    with refused("TASK_DOCUMENT_NOT_FOUND", "no lessons"):
        cli("cat", unbriefed["taskId"], "briefing")
    asked = cli("forget", "--lesson", lesson_id, input="y\n")
    assert len(re.findall(f"Lessons +{lesson_id}\nExposed +{card['taskId']}", asked)) == 2
    receipt = cli("forget", "--lesson", lesson_id, "--include-exposed", "--yes", "--json")
    assert receipt["revokedTaskIds"] == [card["taskId"]]


@pytest.mark.long
def test_forget_says_that_a_reader_of_the_catalogue_holds_up_the_cleanup(cli, project):
    lesson_id = project.accepted("Soon gone.")
    with reading(project.rig) as db:
        db.execute("BEGIN")
        db.execute("SELECT count(*) FROM lessons")
        said = cli("forget", "--lesson", lesson_id, "--yes", code=1)
    assert "the catalogue (COMPACTION_DUE)" in said


@pytest.mark.parametrize("session", ["it's $(touch ran)", "two\nlines\x1b"])
def test_the_inbox_gives_a_command_that_commits_the_personas_forget(cli, project, shared, session):
    project.session = session
    lesson_id = project.accepted("From a conversation.")
    target = {"sourceSessionId": session, "wholeConversation": True}
    assert shared.connection.call_tool("memory_forget", target, {})["result"]["pendingOwner"]
    (command,) = re.findall("Commit: +(.*)", cli("inbox"))
    shell = {"env": {"PATH": str(SCRIPTS)}, "input": b"y\n", "capture_output": True}
    subprocess.run(["/bin/bash", "-c", command], check=True, **shell)
    with refused("LEARN_FORGOTTEN"):
        project.lesson(lesson_id)
    assert "Commit:" not in cli("inbox")


def test_goals_signals_and_health_show_hostile_text_harmlessly(cli, project, source):
    lesson_id = project.accepted(f"Herons {HOSTILE}", title=HOSTILE, tags=[HOSTILE])
    proposal = project.propose("Another.", title=HOSTILE)
    change = ok(project.revise(lesson_id, "edit", statement=HOSTILE))["changeId"]
    goal_id = project.goal("open", title=HOSTILE)["goalId"]
    ring_id = project.ring(f"Herons {HOSTILE}", goalId=goal_id)["ringId"]
    ok(project.close(ring_id, findings=[HOSTILE], adoptedLessonIds=[lesson_id]))
    ok(project.goal("close", goalId=goal_id, summary=HOSTILE, failed=[HOSTILE]))
    seen = {"kind": "correction", "summary": HOSTILE, "evidence": [cite(source)]}
    signal_id = ok(project.learn("signal", ringId=ring_id, **seen))["signalId"]
    for line, wanted in {
        "inbox": change,
        "lessons list": lesson_id[7:15],
        f"lessons show {lesson_id}": "1 adopted",
        "lessons recall herons": lesson_id,
        "goals list": "1 completed",
        "goals rings": ring_id,
        f"goals show {goal_id}": "Failed: x",
        f"goals show {ring_id}": lesson_id,
        "signals list": "skill",
        "signals list --full": lesson_id,
    }.items():
        shown = cli(*line.split(), color=True)
        assert wanted in shown and "\\x1b]0;owned" in shown and cli(*line.split(), "--json")
        assert not re.search("[\x1b\x07\x9b\u202e\r]|\nForged", shown), line
    assert re.search("corrections +·{11}█ +1 +1", cli("health"))
    assert cli("health", "--json")["statistics"]["weeks"][-1]["corrections"] == 1

    assert "rejected" in cli("lessons", "reject", proposal, change)
    cli("signals", "disagree", signal_id)
    found = ("--behaviour", "It guessed.", "--version-used", "none")
    assert "investigated" in cli("signals", "investigate", signal_id, "missing_guidance", *found)
    assert "closed" in cli("signals", "close", signal_id)
    assert project.signals()[0]["ownerAgrees"] is False
    cli("goals", "judge", ring_id, "incorrect")
    assert cli("goals", "show", goal_id, "--json")["rings"][0]["validity"] == "incorrect"


def test_a_plot_tells_little_from_nothing():
    assert (plot([0, 1, 50, 100]), plot([0, 0])) == ("·▁▄█", "··")
