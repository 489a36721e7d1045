"""A careless worker, or a stuck runner, cannot make the daemon lie or hang."""

import os
import signal

import pytest

from persona_tasks.system.disk import remove_tree
from tests.support.rig import eventually

SOCKET_IN_TEMP = """
import multiprocessing, os
multiprocessing.get_context("fork").Manager().shutdown()
print(os.environ["TMPDIR"], os.path.realpath(os.environ["TMPDIR"]))
"""


def test_the_temp_folder_is_private_and_short_enough_for_a_socket(unconfined):
    card = unconfined.run(SOCKET_IN_TEMP, "python")
    name, real = unconfined.report(card).split()
    assert real.startswith(str(unconfined.home.runs / card["taskId"]))
    assert not os.path.lexists(name)


def test_the_temp_folder_holds_a_socket_in_the_sandbox_too(shared):
    card = shared.run(SOCKET_IN_TEMP, "python")
    assert not os.path.lexists(shared.report(card).split()[0])


def test_clearing_out_around_the_temp_folder_harms_nothing(shared):
    card = shared.run('rm -rf "$TMPDIR"/../*; echo done')
    assert (shared.report(card), card["capture"]["complete"]) == ("done\n", True)


def test_a_worker_that_wrecks_its_run_folder_is_ended_and_never_called_unstarted(unconfined):
    for wreck in ("rm -rf ./*", "rm lock; mkfifo lock end"):
        card = unconfined.run(f'cd "$HOME/../.."; {wreck}; sleep 600')
        assert (card["status"], card["errorCode"]) == ("unknown", None)
        assert unconfined.processes(card["taskId"]) == []


@pytest.mark.long
def test_cancel_ends_a_runner_that_is_stuck(shared):
    task_id = shared.start("echo busy; sleep 600")
    shared.wait_for_event(task_id, "busy")
    shared.runner(task_id).send_signal(signal.SIGSTOP)
    shared.call("tasks.cancel", taskId=task_id)
    assert shared.client.wait(task_id)["status"] == "unknown"
    eventually(lambda: not shared.processes(task_id))


def test_a_tree_of_any_depth_is_removed_without_following_links(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    fd = os.open(tmp_path, os.O_RDONLY)
    for _ in range(3000):
        os.mkdir("deep", dir_fd=fd)
        inner = os.open("deep", os.O_RDONLY, dir_fd=fd)
        os.close(fd)
        fd = inner
    os.symlink(tmp_path / "kept", "link", dir_fd=fd)
    os.fchmod(fd, 0o500)
    os.close(fd)
    remove_tree(tmp_path / "deep")
    assert [path.name for path in tmp_path.rglob("*")] == ["kept", "file"]
