import os

import pytest

from tests.support.learning import Project
from tests.support.proving import building, candidate, start, write_cases
from tests.support.rig import refused

CASE = {"name": "build", "prompt": "Build it.", "check": "true"}


@pytest.fixture(scope="module")
def preview(daemon):
    made = candidate(Project(daemon, daemon.source))
    return lambda path, action="trials.preview", **more: daemon.call(
        action, candidateId=made["candidateId"], cases=str(path), **more
    )


@pytest.mark.parametrize(
    ("cases", "top", "mentions"),
    [
        ([], {}, ["case", "1 to 100"]),
        ([{"name": "build", "prompt": "x"}], {}, ["case 'build'", "check"]),
        ([CASE | {"chek": "true"}], {}, ["case 'build'", "chek", "valid"]),
        ([CASE | {"regression": "yes"}], {}, ["case 'build'", "regression", "bool"]),
        ([CASE | {"check": " "}], {}, ["case 'build'", "check"]),
        ([CASE, {"prompt": "x", "check": "true"}], {}, ["case 2", "name"]),
        ([CASE, CASE | {"prompt": "Other."}], {}, ["case 'build'", "name"]),
        ([CASE, CASE | {"name": "twin"}], {}, ["case 'twin'", "repeats"]),
        (
            [CASE | {"task": "task-" + "0" * 32, "prompt": ""}],
            {},
            ["case 'build'", "task", "no task"],
        ),
        ([CASE | {"folder": "absent"}], {}, ["case 'build'", "folder", "not a folder"]),
        ([CASE | {"folder": "."}], {}, ["case 'build'", "folder", "holds the checks"]),
        ([CASE | {"folder": "linked"}], {}, ["case 'build'", "folder", "link"]),
        ([CASE], {"repeats": 0}, ["repeats"]),
        ([CASE], {"guidance_path": "../AGENTS.md"}, ["guidance_path"]),
    ],
)
def test_a_broken_file_names_the_case_and_key_before_anything_runs(
    daemon, preview, tmp_path, cases, top, mentions
):
    if cases and cases[0].get("folder") == "linked":
        (tmp_path / "linked").mkdir()
        (tmp_path / "linked/out").symlink_to("..")
    with refused("LEARN_INVALID_ARGUMENT", "cases.toml", *mentions):
        preview(write_cases(tmp_path / "cases.toml", cases, **top), "trials.start")
    assert daemon.call("tasks.list")["total"] == 1


@pytest.mark.parametrize(
    ("make", "mention"),
    [
        (lambda start: (start / ".git").write_text("gitdir: /app/.git/worktrees/a\n"), "Clone"),
        (lambda start: (start / "back").symlink_to("../start"), "link"),
        (lambda start: os.mkfifo(start / os.fsdecode(b"\xff")), "neither a file"),
        (lambda start: start.symlink_to(start.rename(f"{start}\udcff")), "UTF-8 path"),
    ],
)
def test_a_folder_that_runs_cannot_have_to_themselves_is_refused(preview, tmp_path, make, mention):
    (tmp_path / "start").mkdir()
    make(tmp_path / "start")
    with refused("LEARN_INVALID_ARGUMENT", "case 'build'", mention):
        preview(write_cases(tmp_path / "cases.toml", [CASE | {"folder": "start"}]))


def test_no_runs_are_spent_on_a_file_that_has_moved_on(project):
    made = candidate(project)
    (project.folder / "AGENTS.md").write_text("Moved on.\n")
    with refused("LEARN_VERSION_CONFLICT", "has changed"):
        start(project, made, [CASE])


def test_the_preview_counts_the_runs_however_the_file_was_saved(daemon, preview, tmp_path):
    path, past = (
        tmp_path / "cases.toml",
        {"name": "past", "task": daemon.source["taskId"], "check": "true"},
    )
    write_cases(path, [*building(4), past | {"regression": True}])
    clean = preview(path)
    assert (clean["runs"], clean["canPass"]) == (30, False)
    assert clean["setup"]["cases"][-1]["prompt"] == "echo 'no network: pass --offline'"
    path.write_bytes(b"\xef\xbb\xbf# Title\r\n\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert preview(path) == clean
    write_cases(path, building(5))
    assert preview(path)["canPass"]
    with refused("LEARN_VERSION_CONFLICT", "preview"):
        preview(path, "trials.start", expectedDigest=clean["digest"])
    path.write_text("a = " + "[" * 5000)
    with refused("LEARN_INVALID_ARGUMENT", "nested"):
        preview(path)
    path.write_text("[[case]\n")
    with refused("LEARN_INVALID_ARGUMENT", "line 1"):
        preview(path)
