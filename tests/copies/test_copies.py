"""What an isolated worker finds, and that the user's project stays as it was."""

import os
import subprocess

import pytest

from tests.support.copies import isolated, patch_of
from tests.support.rig import WORKERS, Rig, eventually, need, need_sandbox, refused
from tests.support.scan import files_holding
from tests.support.user import editable_venv, files_in, git, repository, stamps_in, write


def test_a_copy_has_all_uncommitted_work_and_the_project_is_not_written_to(here, kind):
    project = repository(
        here.workspace, {"a": "1\n", "b": "1\n", "c": "1\n", ".gitignore": "log\n"}
    )
    write(project, {"a": "staged\n", "b": "unstaged\n", "new": "untracked\n", "log": "ignored\n"})
    git(project, "add", "a")
    status, before = git(project, "status", "--short"), stamps_in(project)
    work = """git status --short; cat log; git log --format=%s
        echo 2 >> c; git commit -qam Second; git checkout -qb other; git gc -q
        echo more >> new; echo x > log; echo x > own.mine; mkdir __pycache__; touch __pycache__/x"""
    card = isolated(here, work, f"{kind}sh")
    assert here.report(card) == f"{status}\nignored\nFirst\n"
    assert stamps_in(project) == before
    counts = {"files": 2, "added": 2, "removed": 0, "state": "pending"}
    assert counts.items() <= card["patch"].items() and card["isolated"]
    assert "+++ b/c\n@@ -1 +1,2 @@\n 1\n+2\n" in patch_of(here, card)


def test_edits_after_create_do_not_show_even_if_the_task_waits_for_a_slot(rig):
    rig.configure(max_running=1)
    write(rig.workspace, {"file": "then\n"})
    blocking = rig.start("until [ -e gate ]; do sleep 0.05; done")
    task_id = rig.start("cat file", isolate=True)
    write(rig.workspace, {"file": "now\n", "gate": ""})
    card = rig.client.wait(task_id)
    assert (rig.report(card), card["patch"]["state"]) == ("then\n", "empty")
    assert rig.card(blocking)["status"] == "completed"


def test_a_venv_works_without_a_reinstall_and_imports_the_copy(here, kind, monkeypatch):
    project = repository(here.workspace, {"src/app.py": "VALUE = 'live'\n"})
    venv = editable_venv(project)
    write(project, {f"node_modules/p{number}/index.js": "old\n" for number in range(150)})
    (project / "node_modules/own").symlink_to(project / "src")
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    before = stamps_in(project)
    work = """echo "VALUE = 'in the copy'" > src/app.py; show; .venv/bin/show
        cat node_modules/own/*.py
        echo new > node_modules/p1/index.js; rm -r node_modules/p2; touch .venv/added"""
    check = "show; cat node_modules/p1/index.js; test ! -e node_modules/p2 && test -e .venv/added"
    card = isolated(here, work, f"{kind}sh", check=check)
    assert here.report(card) == "in the copy\n" * 2 + "VALUE = 'in the copy'\n"
    assert here.content(card, card["check"]["documentId"]) == b"in the copy\nnew\n"
    assert (card["check"]["state"], card["patch"]["files"]) == ("passed", 1)
    assert stamps_in(project) == before


def test_a_venv_outside_the_project_imports_the_copy_too(here, kind, monkeypatch):
    write(here.workspace, {"src/app.py": "VALUE = 'live'\n"})
    venv = editable_venv(here.workspace).rename(here.workspace.with_suffix(".venv"))
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    showing = "python -c 'import app; print(app.VALUE)'"
    card = isolated(here, f"echo VALUE = 42 > src/app.py; {showing}", f"{kind}sh", check=showing)
    assert (here.report(card), here.content(card, card["check"]["documentId"])) == ("42\n", b"42\n")


def test_ignored_changes_are_named_and_what_is_added_to_git_there_is_in_the_patch(here, kind):
    project = repository(here.workspace, {".gitignore": "dist\nlib\nsame\ncache\n"})
    write(project, {f"dist/{number}": "" for number in range(250)} | {"same/a": ""})
    (project / "out").symlink_to("../elsewhere")
    work = """touch dist/added dist/built; git add -f dist/added; rm out
        mkdir lib cache; touch lib/needed cache/CACHEDIR.TAG
        touch conftest.py; echo conftest.py >> .git/info/exclude"""
    card = isolated(here, work, f"{kind}sh")
    assert [name.partition("/")[0] for name in card["leftOut"]] == ["conftest.py", "dist", "lib"]
    here.call("tasks.apply", taskId=card["taskId"])
    assert (project / "dist/added").exists() and card["patch"]["files"] == 2


def test_a_check_does_not_pass_on_what_the_user_built_meanwhile(here):
    need_sandbox()
    project = repository(here.workspace, {".gitignore": "build\n", "source": "broken\n"})
    write(project, {f"build/{number}": "" for number in range(250)})
    make = "test build/program -nt source || cp source build/program; grep fixed build/program"
    first = isolated(here, "say('Done.')", "acp")
    write(project, {"source": "fixed\n", "build/program": "fixed\n"})
    card = here.run("say('Done.')", "acp", afterTaskId=first["taskId"], check=make)
    assert card["check"]["state"] == "failed"


def test_a_worker_that_removes_its_whole_copy_has_deleted_every_file(here):
    write(here.workspace, {"a": "1\n"})
    assert isolated(here, 'rm -r "$PWD"', "free-sh")["patch"]["removed"] == 1


def test_a_subfolder_of_a_linked_worktree_with_a_submodule(here, kind):
    library = repository(here.workspace / "library", {"lib.txt": "1\n"})
    main = repository(here.workspace / "main", {"top.txt": "top\n", "app/a.txt": "1\n"})
    git(main, "submodule", "add", library, "app/vendor")
    git(main, "commit", "-m", "Second")
    git(main, "worktree", "add", linked := here.workspace / "linked", "-b", "feature")
    git(linked, "submodule", "update", "--init")
    before = stamps_in(here.workspace)
    work = """git branch --show-current; cat ../top.txt; git status --short
        echo 2 > vendor/lib.txt; git -C vendor commit -qam Inner
        echo 2 > a.txt; git commit -qam Outer; git log --format=%s"""
    card = isolated(here, work, f"{kind}sh", workspace=str(linked / "app"), check="git log -1")
    assert here.report(card) == "feature\ntop\nOuter\nSecond\nFirst\n"
    assert (card["check"]["state"], stamps_in(here.workspace)) == ("passed", before)
    assert "+++ b/app/vendor/lib.txt" in patch_of(here, card)
    here.call("tasks.apply", taskId=card["taskId"])
    assert git(linked, "status", "--short").split() == ["M", "app/a.txt", "m", "app/vendor"]


def test_a_workspace_that_its_repository_ignores_still_gives_a_patch(here, kind):
    write(repository(here.workspace, {".gitignore": "drafts\n"}), {"drafts/one/a": "1\n"})
    card = isolated(here, "echo 2 > a", f"{kind}sh", workspace=str(here.workspace / "drafts/one"))
    assert "+++ b/a\n" in patch_of(here, card)


def test_a_tracked_file_is_in_the_patch_whatever_the_worker_does_to_git(here):
    repository(here.workspace, {"kept.log": "1\n", "gone": "1\n"})
    write(here.workspace, {".gitignore": "*.log\n"})
    work = "rm -rf .git gone; echo 2 > kept.log; mkdir d; echo 3 > d/new; chmod 0 d/new d"
    assert isolated(here, work, "free-sh")["patch"]["files"] == 3


def test_the_sandbox_guards_a_copy_as_it_guards_a_project(rig):
    need_sandbox()
    write(
        repository(rig.workspace, {"tests/t": "1\n", ".claude/s": "1\n"}), {"private/x": "quokka"}
    )
    inner = Rig(rig.folder, rig.workspace / ".persona")
    hiding = {
        "hidden": [str(rig.workspace / "private")],
        "writable": [str(rig.workspace / "tests")],
    }
    inner.configure({"sh": WORKERS["sh"] | hiding})
    denied = ("echo > tests/t", "echo > .claude/s", "touch .git/hooks/x", "mv .git g")
    denied += ("cat private/x", "cat .persona/config.toml")
    work = "".join(f"if ({each}) 2>&-; then exit 1; fi\n" for each in denied)
    try:
        card = isolated(inner, f"{work}echo {{}} > .mcp.json; touch ~/x", readOnly=["tests"])
        assert card["movedAside"] == [".mcp.json"] and card["patch"]["files"] == 1
        assert files_holding("quokka", inner.home.path) == []
        assert not list(rig.workspace.glob(".mcp*"))
    finally:
        inner.close()


@pytest.mark.parametrize("ending", ["failed", "cancelled", "unknown"])
def test_a_task_that_ends_in_any_way_has_its_patch(here, kind, ending):
    rest = "exit 3" if ending == "failed" else "echo ready; sleep 60"
    task_id = here.start(f"echo work > done; {rest}", f"{kind}sh", isolate=True, check="true")
    if ending != "failed":
        here.wait_for_event(task_id, "ready")
        here.kill_runner(task_id) if ending == "unknown" else here.call(
            "tasks.cancel", taskId=task_id
        )
    card = here.client.wait(task_id)
    assert (card["status"], card["patch"]["files"], "check" in card) == (ending, 1, False)
    assert files_in(here.workspace) == {}


def test_a_follow_up_goes_on_in_the_same_state_and_its_patch_holds_both(here, kind):
    project = repository(here.workspace, {"a": "1\n"})
    write(project, {f"node_modules/{number}": "" for number in range(250)})
    shell = "import subprocess; say(subprocess.getoutput({!r}))".format
    work = "echo 2 > a; git commit -qam Own; touch node_modules/x t; rm node_modules/1; pwd"
    first = isolated(here, shell(work), f"{kind}acp")
    write(project, {"later": ""})
    seen = (
        "echo 3 > a; git log -1 --format=%s; ls . node_modules/x node_modules/1 2>&- | xargs; pwd"
    )
    after = {"afterTaskId": first["taskId"], "readOnly": None if kind else ["t"]}
    second = here.run(shell(seen), None, **after)
    assert here.report(second) == f"Own\nnode_modules/x .: a node_modules t\n{here.report(first)}"
    assert "-1\n+3\n" in patch_of(here, second) and second["patch"]["files"] == 2
    here.forget(second["taskId"])
    third = here.run(shell("cat a; echo 4 > a"), None, **after)
    assert here.report(third) == "2"
    for card in (first, third):  # the second changes the very line that the first did
        here.call("tasks.apply", taskId=card["taskId"])
    assert (project / "a").read_text() == "4\n"
    with refused("TASK_INVALID", "a copy"):
        here.start("pass", None, isolate=False, **after)


def test_another_worker_starts_from_a_patch_and_is_forgotten_with_it(here, kind):
    write(here.workspace, {"a": "1\n"})
    first = isolated(here, "echo wombat > a", "free-sh")
    write(here.workspace, {"later": "mine\n"})
    review = here.run("cat a later; echo ok > notes", f"{kind}sh", fromTaskId=first["taskId"])
    assert (here.report(review), review["patch"]["files"]) == ("wombat\nmine\n", 2)
    write(here.workspace, {"a": "2\n"})
    late = here.run("true", f"{kind}sh", fromTaskId=first["taskId"])
    assert (late["errorCode"], late["capture"]["afterSeq"]) == ("TASK_APPLY_CONFLICT", 0)
    assert here.forget(first["taskId"])["revokedTaskCount"] == 3
    assert files_holding("wombat", here.home.path, here.workspace) == []


def test_forget_takes_the_copy_of_a_running_task(here, kind):
    task_id = here.start("echo numbat > a; echo ready; sleep 60", f"{kind}sh", isolate=True)
    here.wait_for_event(task_id, "ready")
    snapshot = here.call("tasks.archiveFile", taskId=task_id, path=str(here.workspace / "a"))
    assert here.content(snapshot, snapshot["document"]["documentId"]) == b"numbat\n"
    assert here.forget(task_id)["localCleanupComplete"]
    assert files_holding("numbat", here.home.path, here.workspace) == []


def test_what_cannot_be_isolated_never_runs_in_the_live_folder(here):
    with refused("TASK_WORKSPACE", "no project"):
        here.start("true", workspace=None, isolate=True)
    (here.workspace / "huge").touch()
    os.truncate(here.workspace / "huge", 9 * 2**30)
    card = here.run("touch ran", isolate=True)
    assert (card["errorCode"], "patch" in card) == ("TASK_WORKSPACE", False)
    assert "8 GiB" in card["errorMessage"] and not (here.workspace / "ran").exists()


def test_a_workers_setting_is_the_default_and_a_restart_keeps_the_copy(rig):
    rig.adjust("sh", isolate=True)
    assert "patch" not in rig.run("true", isolate=False) | rig.run("true", workspace=None)
    task_id = rig.start("echo 1 > a; echo ready; sleep 1; echo 2 >> a")
    rig.wait_for_event(task_id, "ready")
    rig.kill_daemon()
    assert rig.client.wait(task_id)["patch"]["added"] == 2 and files_in(rig.workspace) == {}


def test_a_patch_past_the_budget_leaves_the_copy_and_says_so(rig):
    rig.configure(resume_days=0)
    rig.call("tasks.configureLimits", maxDocumentBytes=65_536)
    card = rig.run("seq 30000 > numbers; echo done", isolate=True)
    copy = rig.home.runs / card["taskId"] / "copy/tree"
    assert (rig.report(card), card["capture"]["errorCode"]) == ("done\n", "TASK_DOCUMENT_CAPACITY")
    assert f"stays in {copy}" in card["errorMessage"] and "patch" not in card
    rig.kill_daemon()
    with refused("TASK_APPLY_REFUSED", "TASK_DOCUMENT_CAPACITY"):
        rig.call("tasks.apply", taskId=card["taskId"])
    assert (copy / "numbers").exists()
    rig.call("tasks.configureLimits", maxDocumentBytes=2**20)
    assert rig.call("tasks.collect", taskId=card["taskId"])["patch"]["added"] == 30_000
    eventually(lambda: not copy.exists())
    rig.call("tasks.apply", taskId=card["taskId"])
    assert (rig.workspace / "numbers").read_text().endswith("\n30000\n")


def test_a_large_ignored_file_is_shown_and_not_copied(here):
    need_sandbox()
    write(here.workspace, {".gitignore": "*.bin\n", "data.bin": "", "small.bin": "1\n"})
    os.truncate(here.workspace / "data.bin", 9 * 2**30)
    card = isolated(here, "stat -c %s data.bin; rm .gitignore", check="test -s data.bin")
    assert (here.report(card), card["check"]["state"]) == (f"{9 * 2**30}\n", "passed")
    assert card["patch"]["files"] == 1  # what is no longer ignored was there before


@pytest.mark.long
@pytest.mark.parametrize(("layering", "seen"), [("NATIVE", "new\n"), ("NONE", "old\n")])
def test_where_a_system_allows_less_a_large_ignored_folder_is_still_usable(rig, layering, seen):
    need_sandbox()
    need("bubblewrap 0.10", b"--overlay" in subprocess.check_output(["bwrap", "--help"]))
    write(rig.workspace, {f"node_modules/{number}": "old\n" for number in range(250)})
    preamble = "from persona_tasks.runner.sandbox import bubblewrap\n"
    preamble += f"bubblewrap._best_layering = lambda _: bubblewrap.Layering.{layering}"
    with rig.serving(preamble):
        card = isolated(rig, "echo new | tee node_modules/1 >&2 || true; cat node_modules/1")
        assert rig.report(card) == seen
    assert (rig.workspace / "node_modules/1").read_text() == "old\n"
