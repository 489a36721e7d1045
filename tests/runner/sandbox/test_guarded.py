"""What would later run outside the sandbox stays as it is, and git still works."""

import os
import time

import pytest

from tests.support.rig import eventually, kill
from tests.support.user import git, outcomes, repository, write

ORDINARY = (
    "git checkout -b topic && mkdir -p new && echo 1 > new/a && git add new && git commit -m Second"
    " && git mv new/a b && git stash && git stash pop && git commit -am Third && git tag v1"
    " && git rebase main && git gc && git status"
)


def test_hooks_and_settings_cannot_be_changed_replaced_or_renamed(fresh):
    names = (".claude/settings.json", ".codex/config.toml", ".mcp.json", "apps/web/.mcp.json")
    root = repository(fresh.workspace, dict.fromkeys((*names, "ci/hooks/a", "shared.json"), "{}"))
    git(root, "config", "core.hooksPath", "ci/hooks")
    (root / "opencode.json").symlink_to("shared.json")
    files = (*names, ".git/config", ".git/hooks/pre-commit", "ci/hooks/a", "opencode.json")
    tries = [f"echo changed > {name}" for name in files] + [f"rm {name}" for name in names]
    tries += [f"mv {name} renamed" for name in (".git", ".git/hooks", ".claude", "apps", "ci")]
    before = sorted(os.listdir(root))
    assert outcomes(fresh, [*tries, "git config core.fsmonitor evil"]) == []
    assert sorted(os.listdir(root)) == before


@pytest.mark.parametrize("place", ["top", "subfolder", "linked worktree", "submodule"])
def test_ordinary_git_work_succeeds(fresh, place):
    workspace = main = repository(fresh.workspace / "main", {"sub/README": ""})
    git(main, "config", "commit.gpgsign", "true")
    git_folder = main / ".git"
    if place == "subfolder":
        workspace = main / "sub"
    elif place == "linked worktree":
        git(main, "worktree", "add", workspace := fresh.workspace / "linked")
    elif place == "submodule":
        git(main, "submodule", "add", repository(fresh.workspace / "library"), "part")
        workspace, git_folder = main / "part", main / ".git/modules/part"
    tries = [ORDINARY, f"echo >> {git_folder}/config", f"touch {git_folder}/hooks/pre-commit"]
    tries += [f"mv {git_folder} {git_folder}2", "test -e .git && echo > .git"]
    tries += [f"touch {main}/new"] * (place != "top")
    assert outcomes(fresh, tries, workspace=str(workspace)) == [ORDINARY]
    assert git(workspace, "log", "-1", "--format=%s by %an") == "Third by Test User"
    assert not list(fresh.workspace.rglob("*.moved-aside"))


def test_a_git_file_that_a_worker_wrote_opens_no_other_repository(fresh):
    other = repository(fresh.workspace / "other")
    write(own := fresh.workspace / "own", {".git": f"gitdir: {other}/.git\n"})
    assert outcomes(fresh, [f"touch {other}/.git/new"], workspace=str(own)) == []


def test_what_a_worker_newly_makes_is_moved_aside_and_named(fresh):
    root = repository(fresh.workspace, {"README": "", ".mcp.json.moved-aside": "earlier"})
    card = fresh.run("""
ls -A
mkdir .claude; echo 1 > .claude/settings.json; echo 2 > .mcp.json; echo /tmp > .git/commondir
cd ~; git init -q "$OLDPWD/a/b/c/d"; cd "$OLDPWD/a/b/c/d"
git config core.fsmonitor evil; echo evil > .git/hooks/post-checkout
""")
    assert fresh.report(card).split() == [".git", ".mcp.json.moved-aside", "README"]
    moved = [".claude", ".git/commondir", ".mcp.json", "a/b/c/d/.git/config", "a/b/c/d/.git/hooks"]
    assert card["movedAside"] == moved
    assert not any(os.path.lexists(root / name) for name in moved)
    assert (root / ".claude.moved-aside/settings.json").read_text() == "1\n"
    assert [path.read_text() for path in sorted(root.glob(".mcp.json.*"))] == ["earlier", "2\n"]
    assert ".git/commondir" in fresh.http().get(f"/tasks/{card['taskId']}").text
    assert ".git/commondir" in fresh.cli("show", card["taskId"]).stdout


def test_a_new_repository_and_the_users_deep_ones_are_left_alone(fresh):
    deep = repository(fresh.workspace / "build/deps/x/library")
    git(deep, "config", "core.fsmonitor", "mine")
    eventually(lambda: time.time() - (deep / ".git/config").stat().st_ctime > 0.1)
    making = "git init && git remote add origin ../x && git commit --allow-empty -m First"
    card = fresh.run(f"{making} && git worktree add extra && git clone . copy")
    assert (card["status"], card.get("movedAside")) == ("completed", None)
    assert outcomes(fresh, ["rm -r build"]) == ["rm -r build"]


def test_it_is_moved_aside_after_a_killed_runner_too(fresh):
    task_id = fresh.start("echo 1 > .mcp.json; echo ready; sleep 600")
    fresh.wait_for_event(task_id, "ready")
    kill(fresh.runner(task_id).pid)
    card = fresh.client.wait(task_id)
    assert (card["status"], card["movedAside"]) == ("unknown", [".mcp.json"])
    assert os.listdir(fresh.workspace) == [".mcp.json.moved-aside"]
    assert fresh.processes(task_id) == []
