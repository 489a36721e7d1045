import contextlib
import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.rig import PROGRAM, Rig, eventually, kill, refused

COUNTING = """
open('starts', 'a').write('x')
for number in range(300):
    tool(f'step {number}')
    if number == 100:
        wait_for('go')
say('finished')
"""


@pytest.mark.parametrize("ends_while_away", [False, True])
def test_killing_the_daemon_loses_no_event_and_starts_no_second_worker(rig, ends_while_away):
    task_id = rig.start(COUNTING, "acp")
    rig.wait_for_event(task_id, '"step 100"')
    rig.kill_daemon()
    if not ends_while_away:
        assert rig.card(task_id)["status"] == "running"
    (rig.workspace / "go").touch()
    if ends_while_away:
        eventually(lambda: not rig.processes(task_id))
    card = rig.client.wait(task_id)
    assert (card["status"], card["capture"]["complete"]) == ("completed", True)
    assert rig.report(card) == "finished"
    steps = [line.split(b'"step ')[1].split(b'"')[0] for line in rig.lines(card)[2:-2]]
    assert steps == [b"%d" % number for number in range(300)]
    assert sum(b"session/prompt" in line for line in rig.lines(card, "stdin")) == 1
    assert (rig.workspace / "starts").read_text() == "x"


@pytest.mark.parametrize("daemon_dies_too", [False, True])
def test_a_killed_runner_leaves_the_task_unknown(rig, daemon_dies_too):
    task_id = rig.start("echo x >> starts; sleep 600 & echo before; wait")
    rig.wait_for_event(task_id, "before")
    if daemon_dies_too:
        rig.kill_daemon()
    kill(rig.runner(task_id).pid)
    card = rig.client.wait(task_id)
    assert (card["status"], card["capture"]["complete"]) == ("unknown", False)
    assert rig.processes(task_id) == []
    rig.stop()
    assert rig.card(task_id)["status"] == "unknown"
    assert rig.lines(card) == [b"before"]
    assert (rig.workspace / "starts").read_text() == "x\n"


@pytest.mark.parametrize(
    ("lost", "status", "code"), [("claim", "failed", "TASK_NOT_STARTED"), (".", "unknown", None)]
)
def test_only_a_run_folder_without_a_claim_proves_that_nothing_started(rig, lost, status, code):
    task_id = rig.start("echo x >> starts; echo before; exec sleep 600")
    rig.wait_for_event(task_id, "before")
    rig.kill_daemon()
    runner = rig.runner(task_id)
    for process in (runner, *runner.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):  # it went with its sandbox
            kill(process.pid)
    path = rig.home.runs / task_id / lost
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    card = rig.client.wait(task_id)
    assert (card["status"], card["errorCode"]) == (status, code)
    assert (rig.workspace / "starts").read_text() == "x\n"


def test_the_deadline_holds_while_the_daemon_is_away(rig):
    task_id = rig.start("echo busy; sleep 600", timeoutSeconds=3)
    rig.wait_for_event(task_id, "busy")
    rig.kill_daemon()
    eventually(lambda: not rig.processes(task_id))
    assert rig.client.wait(task_id)["stopReason"] == "timeout"


@pytest.mark.parametrize("how", ["stop", "sigterm", "stop after a kill"])
def test_stop_cancels_workers_and_archives_their_tails(rig, how):
    task_id = rig.start("trap 'echo tail; exit' TERM; echo busy; sleep 600 & wait")
    rig.wait_for_event(task_id, "busy")
    if how == "sigterm":
        os.kill(rig.daemon_pid, signal.SIGTERM)
        eventually(lambda: not rig.home.socket().exists())
    else:
        if how == "stop after a kill":
            rig.kill_daemon()
        rig.cli("stop")
    assert rig.processes(task_id) == []
    assert not (rig.home.runs / task_id).exists()
    card = rig.card(task_id)
    assert (card["status"], rig.lines(card)) == ("cancelled", [b"busy", b"tail"])


def test_restart_leaves_workers_running(rig):
    task_id = rig.start("echo busy; while [ ! -e go ]; do sleep 0.05; done; echo done")
    rig.wait_for_event(task_id, "busy")
    old_pid = rig.daemon_pid
    rig.cli("restart")
    assert rig.daemon_pid != old_pid
    (rig.workspace / "go").touch()
    assert rig.report(rig.client.wait(task_id)) == "busy\ndone\n"


@pytest.mark.long
def test_eight_proxies_share_one_daemon_despite_a_long_home_and_a_stale_socket(tmp_path):
    def delegate(number):
        with rig.persona() as persona:
            card = persona.wait(persona("create", prompt=f"echo {number}")["taskId"])
        return card["summary"]["text"]

    with contextlib.closing(Rig(tmp_path, tmp_path / ("h" * 200))) as rig:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(rig.home.socket()))
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(delegate, range(8))) == list("01234567")
        assert rig.home.log.read_text().count(" serving ") == 1


def test_a_second_daemon_is_refused_and_a_dead_ones_lock_is_not(rig):
    first = rig.daemon_pid
    second = rig.cli("serve", check=False)
    assert second.returncode == 1 and "TASK_WRITER_LOCKED" in second.stderr
    assert rig.daemon_pid == first
    kill(first)
    with subprocess.Popen([PROGRAM, "--home", rig.home.path, "serve"]) as foreground:
        assert eventually(rig.connection.running_daemon)["pid"] == foreground.pid
        foreground.send_signal(signal.SIGINT)
    assert foreground.returncode == 0


def test_a_proxy_outlives_the_daemon_and_the_daemon_its_proxy(rig):
    with rig.persona() as persona:
        task_id = persona("create", prompt="while [ ! -e go ]; do sleep 0.05; done")["taskId"]
        eventually(lambda: persona("status", taskId=task_id)["status"] == "running")
        rig.kill_daemon()
        assert persona("status", taskId=task_id)["status"] == "running"
        pid = rig.daemon_pid
    (rig.workspace / "go").touch()
    assert rig.client.wait(task_id)["status"] == "completed"
    assert rig.daemon_pid == pid and psutil.pid_exists(pid)


def test_a_lost_catalogue_never_starts_finished_work_again(rig):
    caller = {"sessionId": "chat", "callId": "1"}
    create = {"action": "create", "prompt": "echo x >> starts; echo done", "waitSeconds": 30}
    card = rig.tool(caller, **create)
    rig.stop()
    rig.home.catalogue.unlink()
    with refused("TASK_STORAGE", "verify --salvage"):
        rig.tool(caller, **create)
    rig.cli("verify", "--salvage")
    again = rig.tool(caller, **create)
    assert (again["taskId"], again["status"]) == (card["taskId"], "completed")
    assert (rig.workspace / "starts").read_text() == "x\n"


@pytest.mark.parametrize("command", ["watch", "run"])
def test_a_waiting_command_does_not_undo_stop(rig, command):
    rig.configure(max_running=1)
    running = rig.start("echo busy; sleep 600")
    rig.start("touch queued-work-ran")
    arguments = ["watch", running] if command == "watch" else ["run", "--wait", "true"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([PROGRAM, "--home", rig.home.path, *arguments], **pipes) as waiting:
        waiting.stdout.read(1)
        rig.cli("stop")
        said = waiting.stdout.read()
    assert b"stopped the daemon" in said or b"cancelled" in said
    assert rig.connection.running_daemon() is None
    assert not (rig.workspace / "queued-work-ran").exists()


def test_a_removed_socket_comes_back(rig):
    pid = rig.daemon_pid
    rig.home.socket().unlink()
    assert rig.cli("call", "daemon.info").stdout.count(str(pid)) >= 1


def test_stop_ends_workers_even_if_no_daemon_can_start(rig):
    task_id = rig.start("echo busy; sleep 600")
    rig.wait_for_event(task_id, "busy")
    rig.kill_daemon()
    rig.home.config.write_text("broken")
    assert "config.toml" in rig.cli("stop").stderr
    eventually(lambda: not rig.processes(task_id))
    rig.configure()
    assert rig.client.wait(task_id)["status"] == "cancelled"


def test_sighup_ends_the_daemon_and_leaves_its_workers(rig):
    task_id = rig.start("echo busy; sleep 600")
    rig.wait_for_event(task_id, "busy")
    os.kill(rig.daemon_pid, signal.SIGHUP)
    eventually(lambda: "stopped" in rig.home.log.read_text())
    assert rig.card(task_id)["status"] == "running"
