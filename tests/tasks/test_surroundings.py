"""A task's result survives what happens to the home, to /tmp and to the installed program."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

import persona_tasks
from tests.support.rig import Rig, eventually, refused

UNTIL_GO = "echo busy; while [ ! -e go ]; do sleep 0.05; done"


@pytest.fixture
def installed(rig, monkeypatch):
    """A copy of the package, from which the rig's daemon and runners are loaded."""
    copy = rig.folder / "installed/persona_tasks"
    shutil.copytree(Path(persona_tasks.__file__).parent, copy)
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    rig.statuses()
    return copy


def test_a_folder_that_is_missing_from_the_home_is_made_again(rig):
    rig.statuses()
    rig.home.scratch.rmdir()
    rig.home.runs.rmdir()
    assert rig.report(rig.run("echo done", workspace=None)) == "done\n"


def test_a_task_that_cannot_start_fails_with_the_cause_and_the_next_one_runs(rig):
    rig.configure(max_running=1)
    rig.statuses()
    rig.home.scratch.rmdir()
    rig.home.scratch.symlink_to("nowhere")
    failed = rig.run("true", workspace=None)
    assert (failed["status"], failed["errorCode"]) == ("failed", "TASK_NOT_STARTED")
    assert "File exists" in failed["errorMessage"]
    assert "in prepare" in rig.home.log.read_text()
    assert rig.run("true")["status"] == "completed"


def test_temporary_files_stay_within_reach_when_a_cleaner_takes_the_link(unconfined):
    card = unconfined.run(
        "import os, subprocess, tempfile, time\n"
        "os.unlink(os.environ['TMPDIR'])\n"
        "print(os.path.realpath(tempfile.mkstemp()[1]))\n"
        "while not os.path.isdir(os.environ['TMPDIR']): time.sleep(0.02)\n"
        "print(os.path.realpath(subprocess.check_output('mktemp', text=True).strip()))",
        "python",
        timeoutSeconds=30,
    )
    folders = {Path(line).parent for line in unconfined.report(card).splitlines()}
    assert folders == {unconfined.home.runs / card["taskId"] / "worker/tmp"}


def test_a_folder_that_a_worker_makes_in_place_of_the_link_goes_with_the_run(unconfined):
    swap = 'until mkdir "$TMPDIR"; do rm "$TMPDIR"; done; touch "$TMPDIR/secret"; echo "$TMPDIR"'
    assert not os.path.lexists(unconfined.report(unconfined.run(swap)).strip())


@pytest.mark.parametrize("name", ["home", "h" * 120], ids=["socket inside", "socket outside"])
def test_a_home_that_is_renamed_during_a_task_keeps_its_result(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp("m")
    old = Rig(folder, folder / name)
    prompt = f'{UNTIL_GO}; echo done > "$TMPDIR/note"; cat "$TMPDIR/note"'
    task_id = old.tool(action="create", prompt=prompt)["taskId"]
    old.wait_for_event(task_id, "busy")
    old.home.path.rename(folder / "moved")
    with contextlib.closing(Rig(folder, folder / "moved")) as new:
        with refused("TASK_HOST_UNAVAILABLE", "is gone"):
            old.tool(action="list")
        assert new.card(task_id)["status"] == "running"
        (new.workspace / "go").touch()
        assert new.report(new.client.wait(task_id)) == "busy\ndone\n"
    assert not old.home.path.exists()


@pytest.mark.long
def test_the_queue_waits_for_a_restart_after_an_upgrade_to_another_runner(rig, installed):
    source = installed / "runner/folder.py"
    source.write_text(source.read_text().replace("SPEC_VERSION = ", "SPEC_VERSION = 100 + "))
    task_ids = [rig.start(f"echo {number}") for number in range(2)]
    assert "persona-tasks restart" in rig.card(task_ids[1])["errorMessage"]
    assert "the queue waits" in rig.cli("doctor", check=False).stdout
    assert set(rig.statuses().values()) == {"queued"}
    rig.cli("restart")
    assert [rig.report(rig.client.wait(each)) for each in task_ids] == ["0\n", "1\n"]


def test_a_runner_that_fails_to_start_leaves_its_cause(rig, installed):
    (installed / "runner/main.py").write_text("import a_lost_library")
    card = rig.run("true")
    assert card["errorCode"] == "TASK_NOT_STARTED"
    assert "No module named 'a_lost_library'" in card["errorMessage"]
    eventually(lambda: not os.listdir(rig.home.runs))
