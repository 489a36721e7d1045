"""`apply` and `discard`, by the owner and by a persona."""

import contextlib
import os
import subprocess
import sys

import httpx2
import pytest

from persona_tasks.runner.patches import writing
from tests.support.copies import isolated, patch_of
from tests.support.rig import Rig, refused
from tests.support.scan import files_holding
from tests.support.user import files_in, git, repository, write

LINES = "".join(f"{number}\n" for number in range(1, 21))


def apply(rig, card):
    return rig.call("tasks.apply", taskId=card["taskId"])


def test_it_merges_with_the_users_edits_commits_nothing_and_can_be_repeated(here):
    project = repository(here.workspace, {"a": LINES, "old/b": LINES * 2, "c": "c\n"})
    write(project, {"a": f"dirty\n{LINES}"})
    card = isolated(here, "echo end >> a; mv old/b b; chmod +x c; ln -s a link")
    write(project, {"a": f"dirtier\n{LINES}", "old/b": f"mine\n{LINES * 2}", "c": "mine\n"})
    (project / "c").chmod(0o640)
    git(project, "gc", "--prune=now")
    assert (applied := apply(here, card))["patch"]["state"] == "applied" and not applied[
        "duplicate"
    ]
    assert files_in(project) == {
        "a": (f"dirtier\n{LINES}end\n".encode(), False),
        "b": (f"mine\n{LINES * 2}".encode(), False),
        "c": (b"mine\n", True),
        "link": "a",
    }
    assert (project / "c").stat().st_mode & 0o777 == 0o750
    assert sorted(os.listdir(project)) == [".git", "a", "b", "c", "link"]
    assert (git(project, "log", "--format=%s"), git(project, "diff", "--cached")) == ("First", "")
    write(project, {"a": "rewritten\n"})
    assert apply(here, card)["duplicate"] and (project / "a").read_text() == "rewritten\n"
    with refused("TASK_APPLY_REFUSED", "applied"):
        here.call("tasks.discard", taskId=card["taskId"])


def test_a_conflict_names_its_paths_and_changes_no_file(here):
    names = ("both", "binary", "deleted", "edited", "fine", "linked/file")
    write(here.workspace, dict.fromkeys(names, "1\n") | {"binary": "\0"})
    work = "for f in both binary edited fine linked/file made; do echo 2 >> $f; done; rm deleted"
    card = isolated(here, f"{work}; mkdir folder; touch folder/x file")
    mine = dict.fromkeys(("both", "binary", "deleted", "made", "folder", "file/x"), "1\n3\n")
    write(here.workspace, mine)
    (here.workspace / "edited").unlink()
    outside = (here.workspace / "linked").rename(here.workspace.with_suffix(".outside"))
    (here.workspace / "linked").symlink_to(outside)
    before = files_in(here.workspace.parent)
    paths = "binary, both, deleted, edited, file, folder/x, linked/file, made."
    with refused("TASK_APPLY_CONFLICT", paths):
        apply(here, card)
    assert files_in(here.workspace.parent) == before
    assert here.card(card["taskId"])["patch"]["state"] == "pending"


@pytest.mark.parametrize(
    "path", [".claude/settings.json", "sub/.MCP.json", "hooks/pre-commit", "../beside"]
)
def test_it_never_writes_what_a_worker_in_the_sandbox_could_not(here, path):
    project = repository(here.workspace, {"app/hooks/pre-commit": ""})
    git(project, "config", "core.hooksPath", "app/hooks")
    work = f"mkdir -p .claude sub; echo run > {path}; touch fine"
    card = isolated(here, work, "free-sh", workspace=str(project / "app"))
    with refused("TASK_APPLY_REFUSED", path.removeprefix("../")):
        apply(here, card)
    assert git(project, "status", "--short") == ""


def test_a_patch_that_lost_a_key_is_refused_and_one_beside_a_key_is_not(rig):
    key = "quoll-0123456789"
    rig.home.keys.write_text(f"API_KEY={key}\n")
    rig.configure(resume_days=0)
    write(rig.workspace, {"settings": f"{key}\n{LINES}"})
    leaky = isolated(rig, "head -1 settings > text; (printf '\\0'; cat text) > binary; touch fine")
    beside = isolated(rig, "echo end >> settings")
    assert leaky["redactions"] == 2 and "+[redacted:API_KEY]" in patch_of(rig, leaky)
    with refused("TASK_APPLY_REFUSED", "redacted", ": binary, text."):
        apply(rig, leaky)
    apply(rig, beside)
    assert files_in(rig.workspace) == {"settings": (f"{key}\n{LINES}end\n".encode(), False)}
    assert files_holding(key, rig.home.path) == [rig.home.keys]


def test_a_persona_decides_only_for_a_workspace_that_it_could_have_named(here):
    card = here.delegate("echo 1 > a", isolate=True)
    stranger = {"workspace": str(here.workspace.with_suffix(".other"))}
    for action in ("apply", "discard"):
        with refused("TASK_WORKSPACE"):
            here.tool(stranger, action=action, taskId=card["taskId"])
    with refused("TASK_WORKSPACE"):
        here.tool(stranger, action="create", prompt="cat a", fromTaskId=card["taskId"])
    assert here.tool(action="apply", taskId=card["taskId"])["patch"]["state"] == "applied"


def test_the_commands_print_apply_and_discard(here):
    write(here.workspace, {"a": "1\n"})
    said = here.cli("run", "echo 2 > a", "--isolate", "--check", "exit 4", "--wait", check=False)
    assert said.returncode == 3
    assert "failed with exit code 4" in said.stdout and "pending: 1 file, +1 -1" in said.stdout
    first = here.call("tasks.list", limit=1)["items"][0]["taskId"]
    here.cli("run", "echo 3 > a", "--from", first, "--wait", cwd="/")
    second = here.call("tasks.list", limit=1)["items"][0]["taskId"]
    assert "discarded" in here.cli("discard", first).stdout
    assert not (here.home.runs / first / "copy").exists()
    assert "-1\n+2\n" in here.cli("diff", first).stdout
    assert "TASK_APPLY_REFUSED" in here.cli("apply", first, check=False).stderr
    assert "Applied to" in here.cli("apply", second).stdout
    assert (here.workspace / "a").read_text() == "3\n"
    assert "--isolate" in here.cli("diff", here.run("true")["taskId"], check=False).stderr


DYING = """
import os, sys
from pathlib import Path
from persona_tasks.runner.patches import writing
from persona_tasks.runner.patches.merging import Edit
from persona_tasks.runner.patches.stored import Version

def version(text):
    return text and Version(0o100644, text.encode())

steps, folder = int(sys.argv[1]), Path(sys.argv[2])

def die(event, arguments):
    global steps
    if event in ("os.rename", "os.mkdir", "os.rmdir", "os.remove") and (steps := steps - 1) < 0:
        os._exit(9)

changes = [("a", "1", "2"), ("d", None, "2"), ("d/x", "1", None)]
changes += [("f", "1", None), ("f/n/x", None, "2")]
edits = [Edit(path, version(old), version(new), None) for path, old, new in changes]
sys.addaudithook(die)
writing.write(edits, folder / "project", "task", folder / "journal", print)
"""


def test_a_kill_at_any_step_leaves_all_or_nothing(tmp_path):
    old, new = dict.fromkeys(("a", "d/x", "f"), "1"), dict.fromkeys(("a", "d", "f/n/x"), "2")
    outcomes = []
    while "whole" not in outcomes:
        write((folder := tmp_path / str(len(outcomes))) / "project", old)
        run = subprocess.run([sys.executable, "-c", DYING, str(len(outcomes)), folder], stdout=-1)
        assert run.returncode in (0, 9)
        done = []
        writing.settle(folder / "journal", done.append)
        outcomes.append("whole" if run.returncode == 0 else "done" if done else "undone")
        wanted = old if outcomes[-1] == "undone" else new
        assert files_in(folder / "project") == {k: (v.encode(), False) for k, v in wanted.items()}
        assert sorted(os.listdir(folder / "project")) == ["a", "d", "f"]
    assert outcomes.count("undone") > 8 and "done" in outcomes


@pytest.mark.parametrize(("dies_in", "state"), [("_sync", "pending"), ("settle", "applied")])
def test_the_next_daemon_settles_an_apply_that_was_cut_short(rig, dies_in, state):
    write(rig.workspace, {"a": "1\n"})
    card = isolated(rig, "echo 2 > a")
    rig.kill_daemon()
    preamble = "import os; from persona_tasks.runner.patches import writing\n"
    preamble += f"writing.{dies_in} = lambda *_: os._exit(9)"
    with rig.serving(preamble) as served:
        with rig.http() as owner, pytest.raises(httpx2.TransportError):
            owner.post("/api/v1/tasks.apply", json={"taskId": card["taskId"]})
        served.wait()
    assert rig.card(card["taskId"])["patch"]["state"] == state
    assert files_in(rig.workspace) == {"a": (b"2\n" if state == "applied" else b"1\n", False)}
    assert not rig.home.applying.exists()


def test_a_patch_and_its_checks_are_searched_exported_and_restored_from_a_backup(rig):
    write(rig.workspace, {"a": "1\n"})
    work = "repair = lambda told: say('Again.'); open('a', 'w').write('dugong'); say('Done.')"
    card = isolated(rig, work, "acp", check="echo dingo | rev; false", repairs=1)
    assert rig.search("dugong", kind="patch") and len(rig.search("ognid", kind="check_output"))
    rig.cli("export", card["taskId"], "--format", "folder", "--output", out := rig.folder / "out")
    wanted = {"changes.patch", "checks/2-check.txt", "checks/1-earlier-report.md"}
    assert wanted <= files_in(out).keys()
    rig.cli("backup", backup := rig.folder / "backup")
    with contextlib.closing(Rig(rig.folder, rig.folder / "restored")) as restored:
        restored.cli("restore", backup)
        assert apply(restored, card)["check"] == card["check"]
    assert (rig.workspace / "a").read_text() == "dugong"


def editing(rig, command, **more):
    card = isolated(rig, f"os.system({command!r}); say('Done.')", "acp", **more)
    return card | {"after": {"afterTaskId": card["taskId"]}, "on": {"fromTaskId": card["taskId"]}}


def test_a_follow_up_brings_back_what_the_user_undid_and_can_undo_what_was_applied(here):
    project = repository(here.workspace, {"f": LINES})
    first = editing(here, "sed -i 2cA f")
    apply(here, first)
    undoing = editing(here, "sed -i 2c2 f", **first["after"])
    assert undoing["patch"]["state"] == "empty" and not apply(here, undoing)["duplicate"]
    assert (project / "f").read_text() == LINES
    write(project, {"f": LINES.replace("19", "mine")})
    apply(here, editing(here, "sed -i 10cB f", **first["after"]))
    assert [line for line in (project / "f").read_text().split() if line.isalpha()] == [
        "A",
        "B",
        "mine",
    ]


def test_the_tasks_that_a_patch_was_built_on_count_as_applied_with_it(here):
    first = editing(here, "seq 30 > f; touch old")
    for command in ("sed -i 2cB f", "sed -i 25cC f; mv old new"):
        apply(here, editing(here, command, **first["after"]))
    assert apply(here, first)["duplicate"] and sorted(files_in(here.workspace)) == ["f", "new"]
    assert (here.workspace / "f").read_text().split()[1::23] == ["B", "C"]
    assert here.call("tasks.discard", taskId=first["taskId"])["patch"]["state"] == "applied"


def test_a_chain_of_reviews_can_be_applied_step_by_step(here):
    write(here.workspace, {"f": "1\n"})
    first = editing(here, "echo A > f; echo A > kept")
    second = editing(here, "echo B > f", **first["on"])
    apply(here, first)
    third = editing(here, "echo C > f", **second["on"])
    apply(here, second)
    apply(here, third)
    assert files_in(here.workspace) == {"f": (b"C\n", False), "kept": (b"A\n", False)}
