"""The first minutes, and what makes the commands quick to type."""

import os
import pty
import re
import shlex
import subprocess
import tomllib

import pytest

from persona_tasks.settings import load_settings
from tests.support.history import Claude
from tests.support.learning import Project
from tests.support.rig import PROGRAM


def on_terminal(rig, *arguments, typed="", **variables):
    outer, inner = pty.openpty()
    command = [PROGRAM, "--home", rig.home.path, *arguments]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    environment = os.environ | {"TERM": "xterm"} | variables
    with subprocess.Popen(command, cwd=rig.workspace, env=environment, **streams) as process:
        os.close(inner)
        os.write(outer, typed.encode())
        shown = b""
        while True:
            try:
                shown += os.read(outer, 4096) or None
            except (OSError, TypeError):  # the terminal is closed
                break
    os.close(outer)
    return process.returncode, shown.decode()


@pytest.fixture
def newcomer(rig, monkeypatch):
    """A user with a stand-in for OpenCode, one old session, and no settings."""
    (programs := rig.folder / "bin").mkdir()
    (programs / "opencode").write_text("#!/bin/sh\nexit 1\n")
    (programs / "opencode").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.defpath}")
    monkeypatch.setenv("HOME", str(user := rig.folder / "user"))
    session = Claude("s").talk("Where is the bilby?", "In its burrow.")
    session.write(session.place(user))
    rig.home.config.unlink()
    return rig


def test_init_writes_settings_asks_nothing_and_ends_with_a_command(newcomer):
    lines = newcomer.cli("init").stdout.splitlines()
    written = newcomer.home.config.read_text()
    assert tomllib.loads(written)["workers"]["opencode"] == {"preset": "opencode"}
    assert any("connect opencode" in each for each in lines) and any(" import" in e for e in lines)
    assert lines[-1].startswith(f"  persona-tasks --home {newcomer.home.path} ")
    assert f'  export PATH="$PATH":{os.path.dirname(PROGRAM)}' in lines
    assert not (newcomer.folder / "user/.config").exists()
    assert newcomer.home.keys.stat().st_mode & 0o777 == 0o600
    assert newcomer.connection.running_daemon() is None
    examples = re.sub(r"(?m)^# (?=\[|\w+ = )", "", written)
    newcomer.home.config.write_text(examples)
    assert "other" in load_settings(newcomer.home.config).workers
    assert newcomer.cli("init").stdout.startswith("Kept")
    assert newcomer.home.config.read_text() == examples


def test_on_a_terminal_init_connects_and_imports(newcomer):
    code, shown = on_terminal(newcomer, "init", typed="y\ny\ny\n")
    assert code == 0 and "Connected opencode" in shown and "When you like" not in shown
    assert newcomer.search("bilby")


def test_a_command_and_a_page_say_when_the_settings_have_changed(rig):
    assert rig.cli("list").stderr == ""
    rig.configure(max_running=1)
    assert rig.cli("list").stderr.count("config.toml has changed") == 1
    with rig.http() as owner:
        assert "config.toml has changed" in owner.get("/").text
    rig.cli("restart")
    assert rig.cli("list").stderr == ""


def test_help_has_groups_and_whole_sentences(shared):
    text = shared.cli("--help").stdout
    assert re.findall(r"(?m)^(\w.*):$", text)[:2] == ["Options", "Every day"]
    assert text.partition("Every day:")[2].split()[0] == "run"
    for each in (text.partition("Options:")[2], shared.cli("lessons", "--help").stdout):
        assert not re.search(r"[a-z,;]\.\.\.$", each, re.M)


def test_a_prefix_or_last_names_a_task(shared):
    first, last = (shared.run(f"echo {word}")["taskId"] for word in ("first", "second"))
    assert shared.cli("cat", first[5:13].upper()).stdout == "first\n"
    assert shared.cli("cat", first[:14]).stdout == "first\n"
    assert shared.cli("cat", "last").stdout == "second\n"
    assert shared.cli("list").stdout.splitlines()[1].split()[0] == last[5:13]
    for command in (("cancel", "last"), ("forget", "--yes", "last"), ("run", "--after=last", "x")):
        assert "only in commands that read" in shared.cli(*command, check=False).stderr
    assert "No task's id begins" in shared.cli("show", "0" * 20, check=False).stderr
    assert "1 task" in shared.cli("forget", "--yes", first[5:13]).stdout


def test_an_ambiguous_prefix_lists_its_matches_and_forgets_nothing(shared, source_of_lessons):
    project, by_digit = Project(shared, source_of_lessons), {}
    while (lesson := project.propose("It holds.", title="Twin"))[7] not in by_digit:
        by_digit[lesson[7]] = lesson
    problem = shared.cli("forget", "--yes", "--lesson", lesson[7], check=False).stderr
    assert lesson in problem and by_digit[lesson[7]] in problem and "Twin" in problem
    said = shared.cli("lessons", "accept", lesson[7:15]).stdout
    assert said.startswith(f"Lesson {lesson[7:15]} is in use.")


@pytest.fixture
def source_of_lessons(shared):
    return shared.run("echo 'The port was taken.'")


def test_the_shell_completes_tasks_and_workers_without_a_daemon(rig):
    task_id = rig.run("true")["taskId"]
    rig.stop()

    def completed(line):
        words = f"persona-tasks --home {rig.home.path} {line}"
        asking = {"COMP_WORDS": words, "COMP_CWORD": str(len(words.split(" ")) - 1)}
        variables = os.environ | asking | {"_PERSONA_TASKS_COMPLETE": "bash_complete"}
        return subprocess.check_output([PROGRAM], env=variables, text=True).split()

    assert completed("show ") == [f"plain,{task_id[5:13]}", "plain,last"]
    assert completed("apply task-") == [f"plain,{task_id}"]
    assert completed("cat last re") == ["plain,report"]
    assert completed("run --attach no") == ["file,no"]
    assert completed("run --worker py") == ["plain,python"]
    assert rig.connection.running_daemon() is None


def test_run_tells_a_failed_task_from_a_failed_check_and_says_what_to_do(shared):
    assert shared.cli("run", "--wait", "exit 7", check=False).returncode == 1
    done = shared.cli("run", "--wait", "--isolate", "--check=false", "touch new", check=False)
    assert done.returncode == 3
    steps = re.findall(r" (\w+) ([0-9a-f]{8})\b", done.stderr)
    assert [command for command, _ in steps] == ["cat", "diff", "discard"]
    short = steps[0][1]
    assert "--repairs" in done.stderr and short in shared.cli("inbox").stdout
    code, shown = on_terminal(shared, "apply", short, typed="n\n")
    assert code == 1 and "did not pass" in shown and not (shared.workspace / "new").exists()
    (shared.workspace / "new").write_text("mine")
    assert f"diff {short} | git apply --reject" in shared.cli("apply", short, check=False).stderr
    shared.cli("run", "--wait", "--isolate", "touch newer")
    assert "completed (to apply)" in shared.cli("list", "--limit=1").stdout


def test_a_hit_comes_with_the_command_that_reads_it(shared):
    said = [f"The numbat\nate {n} ants." for n in range(4)]
    shared.cli("import", "--yes", Claude("s").talk(*said).write(shared.folder / "log.jsonl"))
    shared.search("numbat")
    lines = shared.cli("search", "numbat 2", "--kind=event", "--limit=1").stdout.splitlines()
    command = shlex.split(lines[2])[3:]
    assert shared.cli(*command).stdout == "The numbat\nate 2 ants.\n"
    assert '"uuid"' in shared.cli("cat", command[1], f"event-{command[2]}").stdout
    assert lines[-1] == "For more, add --offset 1"
    assert "1 imported session, add --origin import" in shared.cli("list", "--worker=claude").stdout


def test_slips_are_named(shared):
    assert "Did you mean 'list'?" in shared.cli("lsit", check=False).stderr
    assert "is no project" in shared.cli("run", "true", cwd="/").stderr


def test_run_shows_progress_on_a_terminal(shared):
    work = "tool('make \\x1b[2Jall'); time.sleep(2.5); say('Built.')"
    code, shown = on_terminal(shared, "run", "--wait", "--worker=acp", "--title=Build", work)
    assert code == 0 and r"make \x1b[2Jall" in shown and "\x1b[2J" not in shown
    assert shown.rstrip().endswith("Built.")


def test_show_names_the_report_and_files_before_the_events(shared):
    (shared.workspace / "notes").write_text("# a comment")
    card = shared.run("seq 50; exit", attachments=[str(shared.workspace / "notes")])
    shared.snapshot(card, "result.txt", b"x")
    table = shared.cli("show", "last").stdout.partition("Document ")[2]
    names = [line.split()[-1] for line in table.splitlines() if line.startswith("doc-")]
    assert names[0] == "report.md" and names.index("result.txt") < names.index("event-1")
    assert shared.cli("cat", "last", "result.txt").stdout == "x"
    assert "a name that `show` lists" in shared.cli("cat", "last", "nothing", check=False).stderr
