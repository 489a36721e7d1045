"""Time that passes while a task waits for its owner."""

import pytest

from persona_tasks.tasks.supervisor import STUCK_SECONDS
from tests.support.clock import Clock
from tests.support.rig import eventually, refused

DEADLINE = 6  # ample for an agent to start and ask


def open_request(rig):
    return eventually(lambda: rig.call("approvals.list")["items"])[0]["approvalId"]


@pytest.mark.parametrize("longer", [0, pytest.param(STUCK_SECONDS + 2, marks=pytest.mark.long)])
def test_waiting_for_the_owner_spends_no_deadline(rig, longer):
    """The longer wait outlasts the daemon's patience with a runner that is stuck."""
    task_id = rig.start("say(ask('ls'))", "acp", timeoutSeconds=DEADLINE)
    approval_id = open_request(rig)
    assert rig.run("sleep 600", timeoutSeconds=DEADLINE + longer)["stopReason"] == "timeout"
    assert rig.card(task_id)["status"] == "running"
    rig.call("approvals.answer", approvalId=approval_id, allow=True)
    assert rig.report(rig.client.wait(task_id)) == "allow_once"


@pytest.mark.long
def test_the_deadline_runs_again_after_the_answer(rig):
    task_id = rig.start("ask('ls'); until_cancelled()", "acp", timeoutSeconds=DEADLINE)
    rig.call("approvals.answer", approvalId=open_request(rig), allow=True)
    assert rig.client.wait(task_id)["stopReason"] == "timeout"


@pytest.mark.long
def test_requests_that_expired_while_the_machine_slept_say_so(rig, monkeypatch):
    clock = Clock(rig.folder / "clock", monkeypatch)
    asking = rig.start("say(ask('ls'))", "acp")
    critical = rig.tool(action="create", prompt="touch ran", critical=True, doneWhen="It ran.")
    requests = eventually(lambda: len(found := rig.call("approvals.list")["items"]) == 2 and found)
    clock.wake_after(8 * 86_400)
    for request in requests:
        with refused("TASK_NOT_FOUND", "expired"):
            rig.call("approvals.answer", approvalId=request["approvalId"], allow=True)
    assert rig.call("approvals.list")["items"] == []
    eventually(lambda: rig.card(asking)["status"] == "completed")
    assert rig.report(rig.card(asking)) == "reject_once"
    eventually(lambda: rig.card(critical["taskId"])["status"] == "cancelled")
    assert not (rig.workspace / "ran").exists()
