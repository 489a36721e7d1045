"""The package on a real SQLite 3.34. `scripts/verify sqlite` runs the other tests on it too."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import old_sqlite, statements
from tests.support.learning import Project, ok


@pytest.fixture(scope="module")
def python_path():
    return old_sqlite.python_path()


def test_it_compiles_all_the_sql_that_this_pythons_own_does(python_path):
    def compiled(**variables):
        command = [sys.executable, "-P", statements.__file__]
        found = subprocess.check_output(command, env=os.environ | variables, text=True)
        return set(found.splitlines())

    own = compiled()
    assert len(own) > 150
    assert own - compiled(PYTHONPATH=python_path) == set()


def test_a_lesson_is_learned_used_and_forgotten(rig, python_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", python_path)
    project = Project(rig)
    failed = project.delegate("echo no network >&2; exit 1")
    loaded = [Path(each.path) for each in psutil.Process(rig.daemon_pid).memory_maps()]
    (library,) = [each for each in loaded if each.name.startswith("libsqlite3")]
    assert old_sqlite.VERSION in str(library)

    lesson_id = project.accepted("Build offline.", signalIds=[project.signals()[0]["signalId"]])
    ring_id = project.delegate("echo build; exit", doneWhen="It is built.")["ringId"]
    ok(project.close(ring_id, adoptedLessonIds=[lesson_id]))
    statistics = rig.call("lessons.health")["statistics"]
    assert (statistics["shown"], statistics["adopted"]) == (1, 1)
    assert failed["taskId"] in [hit["taskId"] for hit in rig.search("network")]
    rig.cli("backup", rig.folder / "backup.tar")
    rig.forget(failed["taskId"])
    assert project.recall("build") == {}
    rig.cli("verify")
