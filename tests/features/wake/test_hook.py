"""The `wake` hook as a host runs it. tests/agents/test_parents.py has the real hosts."""

import json
import subprocess

from tests.support.rig import PROGRAM, caller, eventually

PAUSE = "while [ ! -e go ]; do sleep 0.05; done"


def event(name, session):
    return json.dumps({"hook_event_name": name, "session_id": session})


def at_prompt(rig, session):
    said = rig.cli("wake", input=event("UserPromptSubmit", session)).stdout
    return said and json.loads(said)["hookSpecificOutput"]["additionalContext"]


def listening(rig, session, *options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    hook = subprocess.Popen(
        [PROGRAM, "--home", rig.home.path, "wake", *options], text=True, **pipes
    )
    hook.stdin.write(event("Stop", session))
    hook.stdin.close()
    return hook


def create(rig, session, prompt, **more):
    return rig.tool(caller(session), action="create", prompt=prompt, **more)["taskId"]


def test_an_ending_is_told_once_to_the_conversation_that_asked_also_after_a_restart(rig):
    assert (at_prompt(rig, "mine"), rig.connection.running_daemon()) == ("", None)
    task_id, seen = create(rig, "mine", "echo canary", check="false"), create(rig, "mine", "true")
    rig.client.wait(task_id)
    eventually(lambda: rig.tool(caller("mine"), action="wait", taskIds=[seen])["items"])
    rig.tool(caller("other"), action="status", taskId=task_id)
    rig.stop()
    assert (at_prompt(rig, "other"), rig.connection.running_daemon()) == ("", None)
    told = at_prompt(rig, "mine").splitlines()[1:]
    assert told == [f"{task_id} is ready: completed, and its check is failed."]
    assert at_prompt(rig, "mine") == ""


def test_a_listener_outlasts_a_kill_of_the_daemon_and_gives_way_to_a_later_one(rig):
    task_id = create(rig, "mine", PAUSE)
    with listening(rig, "mine") as first, listening(rig, "mine") as second:
        eventually(lambda: 0 in (first.poll(), second.poll()))
        rig.kill_daemon()
        (rig.workspace / "go").touch()
        assert sorted((first.wait(60), second.wait(60))) == [0, 2]
        assert f"{task_id} is ready: completed." in first.stderr.read() + second.stderr.read()


def test_a_listener_whose_host_has_gone_leaves_the_news_for_the_next_prompt(shared):
    task_id = create(shared, "gone", "sleep 1")
    with listening(shared, "gone") as hook:
        hook.stderr.close()
        assert hook.wait(60) == 0
    shared.client.wait(task_id)
    assert task_id in at_prompt(shared, "gone")


def test_a_held_turn_goes_on_with_a_question_and_then_with_the_ending(shared):
    asking = "question('Name?', name={'type': 'string'}); say('A')"
    task_id = create(shared, "held", asking, worker="acp")
    for words in ("has a question", "is ready: completed"):
        with listening(shared, "held", "--hold") as hook:
            decision = json.loads(hook.stdout.read())
        assert decision["decision"] == "block" and f"{task_id} {words}" in decision["reason"]
        if "question" in words:
            shared.send(task_id, "Ada")
    assert shared.cli("wake", "--hold", input=event("Stop", "held")).stdout == ""


def test_no_turn_is_held_past_hold_seconds_and_a_forgotten_task_is_no_news(rig):
    rig.configure(hold_seconds=0)
    task_id = create(rig, "mine", PAUSE)
    assert rig.cli("wake", "--hold", input=event("Stop", "mine")).stdout == ""
    (rig.workspace / "go").touch()
    rig.forget(rig.client.wait(task_id)["taskId"])
    assert at_prompt(rig, "mine") == ""
