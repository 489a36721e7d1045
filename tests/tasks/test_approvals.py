import json
import subprocess

import pytest

from tests.support.rig import PROGRAM, WORKERS, eventually, refused
from tests.support.scan import files_holding

TWO_AT_ONCE = "request('rm one'); request('rm two'); say(f'{answer()} {answer()}')"


def open_requests(rig, count):
    return eventually(lambda: len(found := rig.call("approvals.list")["items"]) == count and found)


@pytest.mark.long
def test_two_requests_with_no_owner_are_visible_then_denied_at_their_deadline(rig):
    rig.configure({"acp": WORKERS["acp"] | {"approval_timeout_seconds": 5}})
    task_id = rig.start(TWO_AT_ONCE, "acp")
    requests = open_requests(rig, 2)
    assert {each["title"] for each in requests} == {"shell: rm one", "shell: rm two"}
    card = rig.client.wait(task_id)
    assert (rig.report(card), "attention" in card) == ("reject_once reject_once", False)
    assert rig.transcript(card).count("did not answer in time") == 2
    with refused("TASK_NOT_FOUND"):
        rig.call("approvals.answer", approvalId=requests[0]["approvalId"], allow=True)


def test_cancel_and_forget_work_while_requests_are_open(shared):
    cancelled, forgotten = (shared.start(TWO_AT_ONCE.replace("rm", word), "acp") for word in "ab")
    open_requests(shared, 4)
    assert shared.call("tasks.cancel", taskId=cancelled)["status"] == "cancelled"
    shared.forget(forgotten)
    assert shared.call("approvals.list")["items"] == files_holding("b one", shared.home.path) == []


def test_a_request_ends_a_wait_outlives_the_daemon_and_only_the_owner_answers(rig):
    with rig.persona() as persona:
        task_id = persona("create", prompt="say(ask('rm \\x1b[2J x'))", worker="acp")["taskId"]
        attention = persona.wait(task_id)["attention"]
        result = persona.result({"action": "wait", "taskIds": [task_id]})
        assert result.meta["persona-tasks/navigation"]["items"][0]["attention"] == attention
        answer = {"approvalId": attention["approvalId"], "allow": True}
        assert persona.result(answer, tool="approvals.answer").is_error
    assert rig.http("persona").post("/api/v1/approvals.answer", json=answer).status_code == 403
    rig.kill_daemon()
    assert rig.card(task_id)["attention"] == attention
    shown = rig.cli("approvals").stdout
    assert attention["approvalId"] in shown and "[2J x" in shown and "\x1b" not in shown
    rig.cli("approvals", "--allow", attention["approvalId"])
    assert rig.cli("approvals", "--deny", attention["approvalId"], check=False).returncode == 1
    assert rig.report(rig.client.wait(task_id)) == "allow_once"


def test_run_says_that_it_waits_for_an_answer_and_goes_on_after_it(shared):
    command = [PROGRAM, "--home", shared.home.path, "run", "--wait", "--json", "--worker", "acp"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": shared.workspace}
    with subprocess.Popen([*command, "say(ask('ls'))"], **pipes) as running:
        assert b"persona-tasks approvals" in running.stderr.readline()
        shared.cli("approvals", "--deny", open_requests(shared, 1)[0]["approvalId"])
        assert json.load(running.stdout)["summary"]["text"] == "reject_once"


def test_a_turn_that_ends_at_a_denial_is_not_completed(rig):
    rig.configure({"acp": WORKERS["acp"] | {"permissions": "deny"}})
    for ending in ("end_turn", "cancelled"):
        card = rig.run(f"say('Let me try.'); ask('ls'); end({ending!r})", "acp")
        assert (card["status"], card["resultDocumentId"]) == ("failed", None)
