"""Stopping, restoring and salvaging a daemon that has machines, and machines that cannot work."""

import contextlib
import uuid

import pytest

from tests.support.cluster import Cluster, free_port
from tests.support.rig import eventually
from tests.support.scan import files_holding

pytestmark = pytest.mark.long

SLOW = "echo began; sleep 600"


@pytest.fixture
def cluster(tmp_path):
    with contextlib.closing(Cluster(tmp_path, lost_seconds=3)) as made:
        made.temporal.start()
        yield made


@pytest.fixture
def rig(cluster):
    return cluster.rig


def running(rig, prompt=SLOW, **more):
    task_id = rig.start(prompt, "far-sh", **more)
    rig.wait_for_event(task_id, "began")
    return task_id


@pytest.mark.parametrize("after_a_crash", [False, True])
def test_stop_ends_remote_agents_and_starts_no_more(cluster, rig, after_a_crash):
    cluster.machine("only", max_running=2)
    started = [running(rig), running(rig, f"trap '' TERM; {SLOW}")]
    queued = rig.start("touch started", "far-sh")
    if after_a_crash:
        rig.kill_daemon()
    assert rig.cli("stop").stdout == "Stopped.\n"
    assert not (rig.workspace / "started").exists()
    statuses = rig.statuses()
    assert [statuses[each] for each in started] == ["cancelled", "cancelled"]
    assert rig.client.wait(queued)["status"] == "completed"


def test_a_restore_has_machines_erase_what_it_drops_and_closes_what_they_delivered(cluster, rig):
    word, backup = f"x{uuid.uuid4().hex}", cluster.folder / "backup.tar"
    delivered = rig.start("true", "far-sh")
    rig.cli("backup", backup)
    machine = cluster.machine("only", max_running=1)
    rig.client.wait(delivered)
    running(rig, f"echo {word} > file; {SLOW}", workspace=None)
    rig.kill_daemon()
    rig.cli("restore", "--replace", backup)
    assert rig.run("true", "far-sh")["status"] == "completed"
    eventually(lambda: not files_holding(word, machine.folder))
    card = eventually(lambda: (found := rig.card(delivered))["endedAt"] and found)
    assert (card["status"], card["capture"]["complete"]) == ("unknown", False)


def test_claims_outlive_the_catalogue(cluster, rig):
    word, machine = f"x{uuid.uuid4().hex}", cluster.machine("only")
    ended = rig.run(f"echo {word} > file", "far-sh", workspace=None)["taskId"]
    going = running(rig, "echo began; until [ -e go ]; do sleep 0.05; done")
    rig.stop(keep_workers=True)
    for path in rig.home.catalogue_files:
        path.unlink(missing_ok=True)
    rig.cli("verify", "--salvage", check=False)
    (rig.workspace / "go").touch()
    eventually(lambda: rig.card(going)["status"] == "completed")
    eventually(lambda: rig.call("machines.list")["machines"])
    assert files_holding(word, machine.folder)
    assert rig.forget(ended)["localCleanupComplete"] and not files_holding(word, machine.folder)


def test_a_full_machine_leaves_a_task_to_an_idle_one(cluster, rig):
    full = cluster.machine("full", max_running=1)
    running(rig)
    full.kill()
    full.start()
    eventually(lambda: full.output.count("serving") == 2)
    task_id = rig.start("true", "far-sh")
    eventually(lambda: "has no room" in full.output)
    cluster.machine("idle")
    assert rig.client.wait(task_id)["remote"]["machine"] == "idle"


def test_a_revoked_machines_task_becomes_unknown_and_its_page_says_why(cluster, rig):
    cluster.machine("only")
    task_id = running(rig, "echo began; until [ -e go ]; do sleep 0.05; done")
    (token,) = rig.call("tokens.list")["items"]
    rig.call("tokens.revoke", tokenId=token["tokenId"])
    (rig.workspace / "go").touch()
    assert rig.client.wait(task_id)["status"] == "unknown"
    rig.call("tasks.collect", taskId=task_id)
    assert rig.card(task_id)["captureHalted"]
    with rig.http() as owner:
        page = owner.get(f"/tasks/{task_id}").text
    assert "Its machine is away" in page and 'id="cancel"' in page and 'id="collect"' not in page


@pytest.mark.parametrize(
    ("setting", "cause"), [("address", "no connection"), ("namespace", "no such namespace")]
)
def test_a_machine_that_cannot_poll_does_not_count_as_serving(cluster, rig, setting, cause):
    wrong = {"address": f"127.0.0.1:{free_port()}", "namespace": "absent"}[setting]
    temporal = {"address": cluster.temporal.address, setting: wrong}
    machine = cluster.machine("only", temporal=temporal)
    task_id = rig.start("true", "far-sh")
    eventually(lambda: cause in machine.output)
    eventually(lambda: "No machine serves" in rig.card(task_id)["remote"]["problem"])
    assert machine.process.poll() is None and "Traceback" not in machine.output
