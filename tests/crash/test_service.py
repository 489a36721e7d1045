"""`serve` under a service manager, whose part the tests play."""

import contextlib
import os
import signal
import subprocess

import pytest

from tests.support.rig import PROGRAM, eventually

UNTIL_GO = "echo busy; while [ ! -e go ]; do sleep 0.05; done; echo done"


@contextlib.contextmanager
def service(rig, **variables):
    command = [PROGRAM, "--home", rig.home.path, "serve"]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            eventually(lambda: process.poll() or serving_pid(rig) == process.pid)
            assert process.returncode is None
            yield process
        finally:
            process.send_signal(signal.SIGHUP)


def serving_pid(rig):
    return (rig.connection.running_daemon() or {}).get("pid")


def begin_work(rig):
    task_id = rig.start(UNTIL_GO)
    rig.wait_for_event(task_id, "busy")
    return task_id


def finish_work(rig, task_id):
    (rig.workspace / "go").touch()
    assert rig.report(rig.client.wait(task_id)) == "busy\ndone\n"


@pytest.mark.long
def test_the_service_takes_its_home_back_from_a_daemon_that_a_command_started(rig):
    with service(rig) as first:
        task_id = begin_work(rig)
        assert "TASK_WRITER_LOCKED" in rig.cli("serve", check=False).stderr
        waiting = subprocess.Popen([PROGRAM, "--home", rig.home.path, "watch", task_id])
    eventually(lambda: serving_pid(rig) not in (None, first.pid))
    with service(rig) as second, waiting:
        finish_work(rig, task_id)
        assert rig.daemon_pid == second.pid
    assert waiting.returncode == 0


@pytest.mark.long
def test_restart_keeps_the_services_process_and_reads_the_settings(rig):
    with service(rig) as process:
        task_id = begin_work(rig)
        rig.configure({"new": {"driver": "command", "command": ["cat"]}})
        assert str(process.pid) in rig.cli("restart").stdout
        assert rig.report(rig.run("hello", "new")) == "hello"
        finish_work(rig, task_id)


@pytest.mark.parametrize(
    ("label", "status"), [("local.persona-tasks", "running"), ("0", "cancelled")]
)
def test_sigterm_cancels_nothing_when_it_is_launchds_restart(rig, label, status):
    with service(rig, XPC_SERVICE_NAME=label) as process:
        task_id = begin_work(rig)
        process.terminate()
        process.wait()
    assert rig.card(task_id)["status"] == status
