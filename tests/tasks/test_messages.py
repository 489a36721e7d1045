"""`send`: a message reaches its worker at most once, and is never dropped in silence."""

import contextlib
import json
import zipfile

import pytest

from persona_tasks import TaskError
from tests.support.rig import STEERABLE, Rig, caller, eventually, ref, refused
from tests.support.scan import files_holding

NOTE = "open('got', 'a').write('once'); say('Second.')"
PAUSE = "say('First.'); open('began', 'w'); wait_for('go')"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    with contextlib.closing(Rig(tmp_path_factory.mktemp("both"))) as made:
        made.configure({"steerable": STEERABLE})
        yield made


@pytest.fixture
def shared(both, tmp_path):
    both.workspace = tmp_path
    return both


def paused(rig, prompt=PAUSE, worker="acp", **more):
    task_id = rig.start(prompt, worker, **more)
    eventually((rig.workspace / "began").exists)
    return task_id


def finish(rig, task_id):
    (rig.workspace / "go").touch()
    return rig.client.wait(task_id)


def test_a_message_steers_the_running_turn(shared):
    task_id = paused(shared, "open('began', 'w'); say('Heard: ' + steered())", "steerable")
    said = shared.cli("send", task_id, "-", input="/用中文\n").stdout
    card = shared.client.wait(task_id)
    assert (said.split(":")[0], card["messages"]) == ("Steered", {"steered": 1})
    assert shared.report(card) == "Heard: Task:\n/用中文\n"
    assert "/用中文" in shared.transcript(card).split("## Input to the worker")[2]
    (sent,) = shared.card(task_id)["sent"]
    assert (sent["author"], shared.content(card, sent["documentId"])) == (
        "owner",
        "/用中文\n".encode(),
    )
    assert [hit["kind"] for hit in shared.search("用中文", kind="message")] == ["message"]


@pytest.mark.parametrize(
    ("worker", "first"), [("acp", PAUSE), ("steerable", f"{PAUSE}; steered('promptRequired')")]
)
def test_messages_that_cannot_steer_are_the_next_turns_in_order(shared, worker, first):
    task_id = paused(shared, first, worker, check="test $(cat got) = 12")
    if worker == "steerable":
        (shared.workspace / "go").touch()
    prompts = [f"wait_for('both'); open('got', 'a').write('{n}'); say('Turn {n}.')" for n in (1, 2)]
    assert [shared.send(task_id, each)["delivery"] for each in prompts] == ["queued"] * 2
    (shared.workspace / "both").touch()
    card = finish(shared, task_id)
    assert (shared.report(card), card["messages"]) == ("Turn 2.", {"next_turn": 2})
    assert (card["check"]["state"], card["check"]["attempts"]) == ("passed", 1)
    shared.cli("export", task_id, "--output", archive := shared.workspace / "task.zip")
    with zipfile.ZipFile(archive) as bundle:
        (name,) = [each for each in bundle.namelist() if each.endswith("messages/2.txt")]
        assert bundle.read(name).decode() == prompts[1]


def test_a_message_that_the_task_outran_is_reported(shared):
    task_id = paused(shared, f"{PAUSE}; end('refusal')")
    assert shared.send(task_id, NOTE)["delivery"] == "queued"
    assert finish(shared, task_id)["messages"] == {"undelivered": 1}
    assert "1 undelivered" in shared.cli("show", task_id).stdout
    assert not (shared.workspace / "got").exists()
    with refused("TASK_NOT_DELIVERED", "afterTaskId", task_id):
        shared.send(task_id, NOTE)


def test_a_message_to_a_worker_that_dies_as_it_is_steered_is_not_sent_again(shared):
    task_id = paused(shared, "open('began', 'w'); input(); os._exit(1)", "steerable")
    with refused("TASK_NOT_DELIVERED", "may not have reached"):
        shared.send(task_id, NOTE)
    assert shared.client.wait(task_id)["messages"] == {"unknown": 1}


def test_tasks_that_take_no_message_say_why(shared):
    program = shared.start("sleep 600")
    critical = shared.tool(action="create", prompt="say('Hi')", worker="acp", critical=True)
    for task_id, cause in ((program, "no agent"), (critical["taskId"], "consent")):
        with refused("TASK_NOT_DELIVERED", cause):
            shared.tool(action="send", taskId=task_id, prompt=NOTE)
        assert "messages" not in shared.call("tasks.cancel", taskId=task_id)
    task_id = paused(shared)
    with refused("TASK_INVALID", "not blank"):
        shared.send(task_id, " \n")
    with refused("TASK_WORKSPACE"):
        shared.tool(
            {"workspace": str(shared.folder / "other")}, action="send", taskId=task_id, prompt=NOTE
        )
    finish(shared, task_id)


def test_a_repeated_call_sends_once_and_a_forget_of_its_source_takes_the_task(rig):
    task_id, call = paused(rig), caller("talk", "m1", "m2")
    prompt = f"{NOTE} # canary-message"
    first, again = (rig.tool(call, action="send", taskId=task_id, prompt=prompt) for _ in range(2))
    assert (first["duplicate"], again) == (False, first | {"duplicate": True})
    with refused("TASK_REQUEST_CONFLICT"):
        rig.tool(call, action="send", taskId=task_id, prompt="say('Other.')")
    assert finish(rig, task_id)["messages"] == {"next_turn": 1}
    assert (rig.workspace / "got").read_text() == "once"
    (sent,) = rig.card(task_id)["sent"]
    assert (sent["author"], sent["parentSessionId"]) == ("persona", "talk")
    rig.stop()
    for each in rig.home.path.glob("catalogue.*"):
        each.unlink()
    rig.cli("verify", "--salvage")
    assert rig.forget(sourceRefs=[ref("talk", "m1")])["revokedTaskIds"] == [task_id]
    assert files_holding("canary-message", rig.home.path) == []


def test_a_queued_task_gets_its_message_unless_it_is_cancelled(rig):
    rig.configure(max_running=1)
    ahead = paused(rig)
    kept, cancelled = (rig.start("say('First.')", "acp") for _ in range(2))
    assert {rig.send(each, NOTE)["delivery"] for each in (kept, cancelled)} == {"queued"}
    assert rig.call("tasks.cancel", taskId=cancelled)["messages"] == {"undelivered": 1}
    finish(rig, ahead)
    assert rig.report(rig.client.wait(kept)) == "Second."


DIE = """
import os
from persona_tasks.{module} import {owner} as owner
step = owner.{name}
def die(*arguments, **more):
    if {when}:
        {first}
        os.kill(os.getpid(), 9)
    return step(*arguments, **more)
owner.{name} = die
"""
STEPS = [
    ("tasks", "messages", "find", "True"),
    ("archive", "provenance", "link", "'began' in os.listdir(os.environ['WORKSPACE'])"),
    ("archive.task", "TaskArchive", "add_documents", "True"),
    ("runner", "messages", "post", "True"),
    ("tasks.tracker", "StatusTracker", "show_activity", "arguments[2].deliveries"),
]
KILLS = [
    pytest.param(step, first, marks=() if number == 5 else pytest.mark.long, id=f"{step[2]}-{when}")
    for number, (step, (when, first)) in enumerate(
        (step, moment)
        for step in STEPS
        for moment in (("before", "pass"), ("after", "step(*arguments, **more)"))
    )
]


@pytest.mark.parametrize("worker", ["acp", pytest.param("steerable", marks=pytest.mark.long)])
@pytest.mark.parametrize("sender", ["persona", pytest.param("owner", marks=pytest.mark.long)])
@pytest.mark.parametrize(("step", "first"), KILLS)
def test_a_kill_at_each_step_of_a_send_delivers_it_once_or_says_that_it_was_not(
    rig, monkeypatch, step, first, sender, worker
):
    """A persona's call is sent again. A script that gives no requestId is told to look."""
    rig.configure({"steerable": STEERABLE})
    monkeypatch.setenv("WORKSPACE", str(rig.workspace))
    listening = "say('First.'); open('began', 'w')\nwhile 'got' in (text := steered()): exec(text)"
    module, owner, name, when = step
    with rig.serving(
        DIE.format(module=module, owner=owner, name=name, when=when, first=first)
    ) as daemon:
        task_id = paused(rig, PAUSE if worker == "acp" else listening, worker)
        if sender == "persona":
            assert rig.tool(action="send", taskId=task_id, prompt=NOTE)["delivery"]
        else:
            with pytest.raises(TaskError, match="may or may not"):
                rig.send(task_id, NOTE)
        assert daemon.wait(10) == -9
    is_stored = "messages" in rig.card(task_id)
    assert is_stored or sender == "owner"
    if worker == "steerable":
        rig.send(task_id, "That is all.")
    card = finish(rig, task_id)
    assert [path.read_text() for path in rig.workspace.glob("got")] == ["once"] * is_stored
    assert card.get("messages", {}).keys() <= {"steered", "next_turn"}
    assert json.loads(rig.cli("verify", "--json").stdout)["findings"] == []


def test_a_lost_runner_leaves_a_waiting_message_unknown_and_keeps_the_cost_so_far(rig):
    task_id = paused(rig, f"spend(0.5); {PAUSE}")
    rig.send(task_id, NOTE)
    eventually(lambda: rig.card(task_id)["usage"])
    rig.kill_runner(task_id)
    card = rig.client.wait(task_id)
    assert (card["status"], card["messages"]) == ("unknown", {"unknown": 1})
    assert card["usage"]["costUsd"] == 0.5
