"""For random trees and edits, applying the patch to the start gives the worker's tree."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from persona_tasks.home import Home
from persona_tasks.runner.copies import isolating
from persona_tasks.runner.copies.folder import Source
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches import making, reading
from persona_tasks.runner.patches.applying import Application, Applier
from persona_tasks.runner.patches.stored import Patch
from persona_tasks.system.disk import remove_tree
from tests.support.user import files_in

NAMES = ["a", "b", "a b", "-r", "笔记", 'q"\\', "new\nline", "tab\t", "[*]", os.fsdecode(b"\xff")]
LINES = [
    b"one\n",
    b"two\r\n",
    b"diff --git a b\n",
    b"-- \n",
    b"@@\n",
    "行\n".encode(),
    b"end",
    b"\n",
]

paths = st.lists(st.sampled_from(NAMES), min_size=1, max_size=3).map("/".join)
texts = st.lists(st.sampled_from(LINES), max_size=30).map(b"".join)
contents = texts | st.binary(max_size=300) | texts.map(b"\xe9".__add__)
# These links lead nowhere, since `git apply` would look through one that a folder replaces.
files = st.tuples(contents, st.booleans()) | st.sampled_from(["c", "../c", "/nowhere"])
edits = st.tuples(
    st.sampled_from(["put", "remove", "move", "add", "mode"]), st.integers(0), paths, files
)


def put(root, name, file):
    path = root / name
    for outer in reversed(Path(name).parents[:-1]):
        if (root / outer).is_symlink() or not (root / outer).is_dir():
            remove_tree(root / outer)
            (root / outer).mkdir()
    remove_tree(path)
    if isinstance(file, str):
        path.symlink_to(file)
    else:
        path.write_bytes(file[0])
        path.chmod(0o755 if file[1] else 0o644)


def edit(root, how, number, name, file):
    there = sorted(files_in(root).items(), key=lambda pair: pair[0])
    if how == "put" or not there:
        return put(root, name, file)
    chosen, found = there[number % len(there)]
    if how in ("remove", "move"):
        (root / chosen).unlink()
    if how == "move":
        put(root, name, found)
    elif how != "remove" and not isinstance(found, str):
        put(root, chosen, (found[0] + b"more\n" * (how == "add"), found[1] != (how == "mode")))
    return None


@given(st.lists(st.tuples(paths, files), max_size=8), st.lists(edits, min_size=1, max_size=8))
@pytest.mark.long
def test_git_apply_and_apply_both_give_the_workers_tree(tmp_path_factory, start, changes):
    base = tmp_path_factory.mktemp("trip")
    project, run = base / "project", RunFolder(base / "run")
    for folder in (project, run.path):
        folder.mkdir()
    for name, file in start:
        put(project, name, file)
    for_git = shutil.copytree(project, base / "for-git", symlinks=True)
    source = Source(str(project), str(project), [], is_confined=False, is_mounted=True)
    isolating.take_fresh(source, run.copy, project, None, lambda: None)
    before = files_in(run.copy.tree)
    assert before == files_in(project)
    for each in changes:
        edit(run.copy.tree, *each)
    worked = files_in(run.copy.tree)

    making.make(run, {})
    with run.patch.open("rb") as diff:
        named = {name for f in reading.files_of(diff) for name in (f.path, f.renamed_from) if name}
    assert named == {name for name in before | worked if before.get(name) != worked.get(name)}
    patch = Patch(run.patch.read_bytes(), run.bases.read_bytes())
    patch.diff.decode()  # so that a persona can read it
    Applier(base / "applying", Home(base / "home")).apply(
        Application("task", str(project), patch, None, None, ()), project
    )
    assert files_in(project) == worked
    if patch.diff:
        subprocess.run(["git", "apply", "--whitespace=nowarn", run.patch], cwd=for_git, check=True)
        assert files_in(for_git) == worked
