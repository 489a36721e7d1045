"""A project is its repository, with its subfolders and linked worktrees."""

import json
import subprocess

import pytest

from tests.support.learning import ALWAYS, Project, code, ok, quoted_lines
from tests.support.rig import refused


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)


def make_repository(folder):
    """Returns a linked worktree that lies outside it."""
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "--no-gpg-sign", "-m", "Begin")
    git(folder, "worktree", "add", worktree := folder.with_suffix(".linked"))
    return worktree


def at(project, folder):
    folder.mkdir(parents=True, exist_ok=True)
    return project.caller(workspace=str(folder))


def recalled(project, folder, query):
    found = ok(project.learn("recall", at(project, folder), query=query))["lessons"]
    return [each["lessonId"] for each in found]


def test_a_linked_worktree_gets_its_repositorys_lessons(project, daemon, source):
    lesson_id, worktree = project.accepted("Numbats eat ants."), make_repository(project.folder)
    assert recalled(project, worktree / "src", "numbat") == [lesson_id]
    arguments = {"prompt": "Feed the numbat.", "worker": "echo", "brief": True}
    assert lesson_id in daemon.report(daemon.delegate(caller=at(project, worktree), **arguments))
    assert recalled(project, Project(daemon, source).folder, "numbat") == []


def test_what_is_remembered_in_a_subfolder_is_recalled_at_the_root(project):
    make_repository(project.folder)
    (inner := project.folder / "frontend").mkdir()
    project.hook("message", "remember: bilbies dig", workspace=str(inner))
    (lesson_id,) = project.recall("bilbies", history=True)
    assert project.lesson(lesson_id)["scopeId"] == str(project.folder)


@pytest.mark.parametrize("place", ["{}/frontend", "{}.linked"])
def test_a_lesson_stored_under_another_folder_of_the_repository_stays_in_reach(project, place):
    folder = project.folder.joinpath(place.format(project.folder))
    lesson_id = project.accepted("Dingoes howl.", caller=at(project, folder))
    assert project.lesson(lesson_id)["scopeId"] == str(folder)
    make_repository(project.folder)
    assert recalled(project, project.folder, "dingoes") == [lesson_id]
    assert code(project.revise(lesson_id, "edit", title="Dingoes")) == ""


def test_an_empty_git_folder_makes_no_project(project):
    (project.folder / ".git").mkdir()
    lesson_id = project.accepted("Emus run.", caller=at(project, project.folder / "one"))
    assert lesson_id not in recalled(project, project.folder / "other", "emus")


def test_a_cited_file_is_the_worktrees_own(project):
    worktree = make_repository(project.folder)
    (worktree / "notes.txt").write_text("Only here.")
    cited = [{"kind": "file", "ref": "notes.txt"}]
    lesson = project.lesson(project.propose("Noted.", at(project, worktree), evidence=cited))
    assert lesson["scopeId"] == str(project.folder)
    assert lesson["evidence"][0]["ref"] == str(worktree / "notes.txt")


def add_rule(rig, number, **more):
    lesson = {"kind": "constraint", "title": f"Rule {number}", "statement": f"Do step {number}."}
    return rig.call("lessons.add", lesson | ALWAYS | more)["lessonId"]


def hook_text(rig, event, **fields):
    given = {"hook_event_name": event, "session_id": "chat", "cwd": str(rig.workspace), **fields}
    printed = rig.cli("hook", input=json.dumps(given)).stdout
    return json.loads(printed)["hookSpecificOutput"]["additionalContext"] if printed else ""


def test_all_that_the_default_budget_admits_fits_one_hook_of_claude_code(rig):
    made = []
    with refused("LEARN_INVALID_ARGUMENT", "always_tokens"):
        for number in range(1000):
            made.append(add_rule(rig, number, project=str(rig.workspace)))
    text = hook_text(rig, "SessionStart")
    assert [each["lessonId"] for each in quoted_lines(text)] == made
    assert 7500 < len(text) <= 10_000
    assert add_rule(rig, 0, project=str(rig.folder / "another"))  # it is never sent with these


def test_what_does_not_fit_one_hook_comes_with_the_next(rig):
    rig.configure(learning={"always_tokens": 10_000})
    made = [add_rule(rig, number, steps="😀" * 200) for number in range(20)]
    texts = [hook_text(rig, "SessionStart"), hook_text(rig, "UserPromptSubmit", prompt="Hello.")]
    assert all(len(text.encode("utf-16-le")) <= 2 * 10_000 for text in texts)
    assert [each["lessonId"] for text in texts for each in quoted_lines(text)] == made
