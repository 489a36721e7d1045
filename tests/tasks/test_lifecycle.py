import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from persona_tasks.contract.terms import Status
from persona_tasks.tasks.states import TERMINAL, Move, advance
from tests.support.rig import eventually, refused


def test_one_call_id_starts_one_worker(rig):
    def create(**changes):
        arguments = {"action": "create", "prompt": "echo x >> starts"} | changes
        return rig.tool({"sessionId": "chat", "callId": "1"}, **arguments)

    with ThreadPoolExecutor(10) as pool:
        cards = list(pool.map(lambda _: create(), range(10)))
    (task_id,) = {card["taskId"] for card in cards}
    assert sorted(card["duplicate"] for card in cards) == [False] + [True] * 9
    rig.client.wait(task_id)
    rig.kill_daemon()
    again = create(waitSeconds=1)
    assert (again["taskId"], again["duplicate"]) == (task_id, True)
    others = {"prompt": "b", "title": "b", "workspace": ".", "worker": "acp", "timeoutSeconds": 5}
    for name, value in (others | {"afterTaskId": task_id}).items():
        with refused("TASK_REQUEST_CONFLICT", task_id):
            create(**{name: value})
    assert (rig.workspace / "starts").read_text() == "x\n"


def test_an_anonymous_repeat_is_the_same_task_only_while_it_is_in_flight(shared):
    first = shared.tool(action="create", prompt="sleep 600")
    assert shared.tool(action="create", prompt="sleep 600")["taskId"] == first["taskId"]
    shared.tool(action="cancel", taskId=first["taskId"])
    later = shared.tool(action="create", prompt="sleep 600")
    assert not later["duplicate"]
    shared.tool(action="cancel", taskId=later["taskId"])


def test_an_exit_without_an_ending_is_no_report(shared):
    card = shared.run("say('Let me check…'); tool('ls'); os._exit(0)", "acp")
    assert (card["status"], card["stopReason"]) == ("failed", "error")
    assert card["resultDocumentId"] is card["summary"] is None
    assert "Let me check…" in shared.transcript(card)


@pytest.mark.parametrize("reason", ["max_tokens", "max_turn_requests", "refusal"])
def test_the_card_names_why_a_worker_stopped(shared, reason):
    card = shared.run(f"say('partial'); end({reason!r})", "acp")
    assert (card["status"], card["stopReason"], card["resultDocumentId"]) == (
        "failed",
        reason,
        None,
    )
    assert reason.encode() in shared.content(card, card["structuredResultDocumentId"])


def test_a_command_that_exits_non_zero_fails(shared):
    card = shared.run("echo half; exit 3")
    assert (card["status"], card["resultDocumentId"]) == ("failed", None)
    assert "code 3" in card["errorMessage"]
    assert shared.lines(card) == [b"half"]


def test_a_worker_that_cannot_start_names_the_cause_and_frees_its_slot(rig):
    broken = rig.folder / "broken"
    broken.write_text("#!/no/such/interpreter\n")
    broken.chmod(0o700)
    workers = {
        "missing": {"driver": "acp", "command": ["no-such-agent"]},
        "broken": {"driver": "command", "command": [str(broken)]},
        "silent": {"driver": "acp", "command": ["sleep", "600"], "startup_timeout_seconds": 1},
        "quitter": {"driver": "acp", "command": [sys.executable, "-c", "exit(2)"]},
    }
    rig.configure(workers, max_running=1)
    with refused("TASK_HOST_UNAVAILABLE", "no-such-agent"):
        rig.start("x", "missing")
    causes = {"broken": "could not be started", "silent": "silent for 1 s", "quitter": "code 2"}
    task_ids = {name: rig.start("x", name) for name in causes}
    assert rig.run("true")["status"] == "completed"
    for name, cause in causes.items():
        card = rig.client.wait(task_ids[name])
        assert (card["status"], card["errorCode"]) == ("failed", "TASK_HOST_UNAVAILABLE")
        assert cause in card["errorMessage"]


def test_cancel_leaves_no_descendant(shared):
    (shared.workspace / "stubborn.sh").write_text("trap '' TERM; echo $1; sleep 600; true")
    escape = "import os; os.setsid(); os.execlp('sh', 'sh', 'stubborn.sh', 'escaped')"
    task_id = shared.start(f'({sys.executable} -c "{escape}" &); sh stubborn.sh stayed')
    eventually(lambda: len(shared.events(task_id)) == 2)
    assert len(shared.processes(task_id)) >= 4
    card = shared.call("tasks.cancel", taskId=task_id)
    assert (card["status"], card["cancellation"]["confirmed"]) == ("cancelled", True)
    assert shared.processes(task_id) == []
    assert sorted(shared.lines(card)) == [b"escaped", b"stayed"]


def test_a_task_cancelled_in_the_queue_never_starts(rig):
    rig.configure(max_running=1, max_queued=2)
    blocker = rig.start("sleep 600")
    cancelled, last = rig.start("touch started"), rig.start("true")
    assert rig.card(cancelled)["status"] == "queued"
    with refused("TASK_QUEUE_CAPACITY", "max_queued"):
        rig.start("true")
    for task_id in (cancelled, blocker):
        assert rig.call("tasks.cancel", taskId=task_id)["status"] == "cancelled"
    assert rig.client.wait(last)["status"] == "completed"
    assert not (rig.workspace / "started").exists()


def test_cancel_never_undoes_a_completion(shared):
    # The turn has ended, but the runner is still waiting for this worker to leave.
    task_id = shared.start("say('done'); end(); time.sleep(600)", "acp")
    shared.wait_for_event(task_id, "stopReason")
    racing = shared.call("tasks.cancel", taskId=task_id)
    assert (racing["status"], racing["cancellation"]["confirmed"]) == ("completed", False)
    late = shared.call("tasks.cancel", taskId=task_id)
    assert (late["status"], late["duplicate"], shared.report(late)) == ("completed", True, "done")


def test_the_queue_runs_tasks_in_order_and_survives_a_stop(rig):
    rig.configure(max_running=1)
    rig.wait_for_event(rig.start("echo busy; sleep 600"), "busy")
    task_ids = [rig.start(f"echo {number} >> order") for number in range(3)]
    rig.stop()
    assert not (rig.workspace / "order").exists()
    assert [rig.client.wait(task_id)["status"] for task_id in task_ids] == ["completed"] * 3
    assert (rig.workspace / "order").read_text() == "0\n1\n2\n"


@pytest.mark.parametrize("status", sorted(TERMINAL))
def test_no_run_moves_a_task_that_has_ended(status):
    for move in Move:
        with pytest.raises(ValueError, match=f"{status} cannot {move}"):
            advance(status, move)


def test_a_task_that_may_have_started_is_never_started_again():
    for status in (Status.STARTING, Status.RUNNING, Status.UNKNOWN):
        for move in (Move.PREPARE, Move.START):
            with pytest.raises(ValueError):
                advance(status, move)
