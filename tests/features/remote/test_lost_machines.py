"""A machine that stays away, and what Temporal is told while it does not."""

import contextlib
import zipfile

import anyio
import pytest

from tests.support.cluster import Cluster
from tests.support.rig import eventually

WAITING = "echo before; until [ -e back ]; do sleep 0.05; done; echo after"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"), lost_seconds=3)) as made:
        made.temporal.start()
        made.machine("only")
        yield made


def running(rig, prompt, **more):
    task_id = rig.start(prompt, "far-sh", **more)
    rig.wait_for_event(task_id, "before")
    return task_id


def card_when(rig, task_id, condition):
    return eventually(lambda: condition(card := rig.card(task_id)) and card)


def ended(card):
    return card["endedAt"] and not card["captureHalted"] and card["capture"]["errorCode"]


@pytest.mark.long
def test_an_absent_machines_tasks_end_and_a_late_return_still_brings_their_results(cluster):
    rig, (machine,) = cluster.rig, cluster.machines
    earlier = rig.run("say('ok')", "far-acp")["taskId"]
    cancelled = running(rig, "echo before; exec sleep 600")
    overdue = running(rig, WAITING, timeoutSeconds=10)
    machine.kill()
    (rig.workspace / "back").touch()
    follow_up = rig.start("say('late')", "far-acp", afterTaskId=earlier, timeoutSeconds=1)

    card = card_when(rig, overdue, ended)
    assert (card["status"], card["stopReason"]) == ("unknown", "timeout")
    assert "before" in rig.transcript(card)
    assert rig.client.wait(follow_up)["errorCode"] == "TASK_NOT_STARTED"
    assert card_when(rig, cancelled, lambda card: card["captureHalted"])["endedAt"] is None
    assert not rig.call("tasks.cancel", taskId=cancelled)["cancellation"]["confirmed"]
    card = card_when(rig, cancelled, ended)
    assert (card["status"], card["stopReason"]) == ("unknown", "cancelled")
    with rig.http() as owner:
        page = owner.get(f"/tasks/{overdue}").text
    assert "away at its deadline" in page and 'id="cancel"' not in page

    rig.stop(keep_workers=True)
    rig.statuses()
    machine.start()
    card = card_when(rig, overdue, lambda card: card["capture"]["complete"])
    assert (card["status"], card["errorCode"]) == ("completed", None)
    assert (rig.report(card), rig.lines(card)) == ("before\nafter\n", [b"before", b"after"])
    assert "after" in rig.transcript(card)
    assert overdue in {hit["taskId"] for hit in rig.search("after")}
    card = card_when(rig, cancelled, lambda card: card["capture"]["complete"])
    assert card["status"] == "cancelled"
    rig.cli("export", overdue, "-o", "task.zip")
    with zipfile.ZipFile(rig.workspace / "task.zip") as exported:
        (transcript,) = [name for name in exported.namelist() if "transcript" in name]
        assert b"after" in exported.read(transcript)
    rig.cli("verify")


@pytest.mark.long
def test_a_running_task_does_not_send_temporal_a_heartbeat_each_second(tmp_path):
    with contextlib.closing(Cluster(tmp_path, lost_seconds=600)) as cluster:
        from temporalio.client import Client

        async def last_heartbeat():
            client = await Client.connect(cluster.temporal.address)
            found = await client.get_workflow_handle(task_id).describe()
            (activity,) = found.raw_description.pending_activities
            return activity.last_heartbeat_time.ToNanoseconds()

        cluster.temporal.start()
        cluster.machine("only")
        rig = cluster.rig
        task_id = running(rig, f"{WAITING}; sleep 3; echo later; exec sleep 600")
        first = eventually(lambda: anyio.run(last_heartbeat))
        (rig.workspace / "back").touch()
        rig.wait_for_event(task_id, "later")
        assert anyio.run(last_heartbeat) == first
        rig.call("tasks.cancel", taskId=task_id)
        assert rig.client.wait(task_id)["status"] == "cancelled"
