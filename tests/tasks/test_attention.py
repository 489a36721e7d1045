"""A running task's questions, progress and stalls, and how the owner hears of them."""

import json
import os

import pytest

from persona_tasks.runner.drivers.acp.forms import Form
from persona_tasks.runner.drivers.acp.request_text import gist_of
from tests.support.rig import caller, eventually

CHOICE = {"type": "string", "oneOf": [{"const": "pg", "title": "Postgres"}, {"const": "SQLite"}]}
TEXT = {"type": "string"}
ASK = f"say(json.dumps(question('Which database?', ['db'], db={CHOICE})))"


def test_a_question_ends_a_wait_and_send_answers_it(shared):
    task_id = shared.tool(action="create", prompt=ASK, worker="acp")["taskId"]
    (card,) = shared.tool(action="wait", taskIds=[task_id])["items"]
    attention = card["attention"]
    assert attention["kind"] == "question"
    assert attention["question"] == "Which database?\n- pg: Postgres\n- SQLite"
    assert shared.call("approvals.list")["items"] == []
    assert "Which database?" in shared.cli("show", task_id).stdout
    sent = shared.tool(action="send", taskId=task_id, prompt=" postgres\n")
    assert (sent["delivery"], sent["answered"]) == ("steered", True)
    card = shared.client.wait(task_id)
    assert json.loads(shared.report(card)) == {"action": "accept", "content": {"db": "pg"}}
    assert ("attention" in card, card["messages"]) == (False, {"answered": 1})


def test_an_answer_that_fits_no_field_still_reaches_the_worker(shared):
    task_id = shared.start(f"first = question('Which?', ['db'], db={CHOICE}); say('Hm.')", "acp")
    shared.attention(task_id)
    sent = shared.send(task_id, "say(first['action'])")
    assert (sent["delivery"], sent["answered"]) == ("queued", False)
    assert shared.report(shared.client.wait(task_id)) == "decline"


def test_send_gives_no_approval(shared):
    """A form without fields asks for consent."""
    task_id = shared.start("first = question('Delete all?'); say('Hm.')", "acp")
    attention = shared.attention(task_id)
    sent = shared.tool(action="send", taskId=task_id, prompt="say(first['action'])")
    assert (attention["kind"], sent["answered"]) == ("approval", False)
    assert shared.card(task_id)["attention"] == attention
    shared.call("approvals.answer", approvalId=attention["approvalId"], allow=False)
    assert shared.report(shared.client.wait(task_id)) == "decline"


@pytest.mark.long
def test_a_question_outlasts_a_restart_and_the_deadline_and_is_then_declined(rig):
    rig.adjust("acp", approval_timeout_seconds=4, idle_seconds=1)
    rig.home.keys.write_text("MY_KEY=c4n4ry-0123456789\n")
    task_id = rig.start(
        ASK.replace("Which database?", "Is c4n4ry' + '-0123456789 it?"), "acp", timeoutSeconds=3
    )
    attention = rig.attention(task_id)
    rig.kill_daemon()
    assert rig.card(task_id)["attention"] == attention
    assert attention["question"].startswith("Is [redacted:MY_KEY] it?")
    assert json.loads(rig.report(rig.client.wait(task_id))) == {"action": "decline"}


CODEX_CHOICE = CHOICE | {"_meta": {"codex": {"isOther": True}}}
MANY = {"type": "array", "items": {"enum": ["a", "b, c", "d"]}}


@pytest.mark.parametrize(
    ("fields", "required", "text", "content"),
    [
        ({"a": TEXT}, "a", " Ada ", {"a": "Ada"}),
        ({"a": TEXT}, "a", '{"other": 1}', {"a": '{"other": 1}'}),
        ({"a": {"type": "boolean"}}, "a", "No.", {"a": False}),
        ({"a": {"type": "boolean"}}, "a", "Maybe", None),
        ({"a": {"type": "integer"}}, "a", "0", {"a": 0}),
        ({"a": {"type": "number"}}, "a", "nan", None),
        ({"a": MANY}, "a", "D, a", {"a": ["d", "a"]}),
        ({"a": MANY}, "a", "b, c", {"a": ["b, c"]}),
        ({"a": CHOICE, "b": TEXT}, "", "sqlite", {"a": "SQLite"}),
        ({"a": CHOICE, "b": TEXT}, "", "Files", {"b": "Files"}),
        ({"a": CHOICE, "b": TEXT}, "a", "Files", None),
        ({"a": CODEX_CHOICE, "b": TEXT}, "a", "Files", {"a": "SQLite", "b": "Files"}),
        ({"a": TEXT, "b": TEXT}, "ab", "Ada", None),
        ({"a": TEXT, "b": MANY}, "ab", '{"a": "Ada", "b": ["d"]}', {"a": "Ada", "b": ["d"]}),
        ({"a": TEXT, "b": TEXT}, "ab", '{"a": "Ada"}', None),
    ],
)
def test_plain_words_fill_a_form_only_where_they_fit(fields, required, text, content):
    assert Form({"properties": fields, "required": list(required)}).filled(text) == content


@pytest.mark.parametrize(
    "plan",
    [
        "update('plan', entries=todos)",
        "update('tool_call', toolCallId='t', status='completed', rawInput={'todos': todos})",
    ],
)
def test_a_running_card_shows_its_tool_call_and_plan(shared, plan):
    todos = [{"content": "x", "status": each} for each in ("completed", "in_progress", "pending")]
    prompt = f"todos = {todos}; {plan}; tool('ls', 'a'); tool('make test'); until_cancelled()"
    task_id = shared.start(prompt, "acp")
    eventually(lambda: shared.card(task_id).get("progress", {}).get("toolCall") == "make test")
    (card,) = shared.tool(action="list", limit=1)["items"]
    assert card["progress"]["plan"] == {"done": 1, "total": 3}
    assert card["progress"]["lastEventAt"] >= card["createdAt"]
    assert "1/3, make test, last event" in shared.cli("list").stdout
    assert "Plan: 1 of 3" in shared.http().get("/").text
    assert "progress" not in shared.call("tasks.cancel", taskId=task_id)


def test_a_stall_ends_one_wait_of_each_listener_and_clears_by_itself(rig):
    rig.adjust("acp", idle_seconds=1)
    prompt = "say('A'); wait_for('go')\nwhile not os.path.exists('end'): say('.'); time.sleep(0.1)"
    task_id = rig.start(prompt, "acp")
    eventually(lambda: rig.card(task_id)["capture"]["afterSeq"] > 5)

    def wait(session, seconds):
        return rig.tool(caller(session), action="wait", taskIds=[task_id], waitSeconds=seconds)

    (card,) = wait("one", 30)["items"]
    assert card["attention"]["kind"] == "stalled"
    assert card["attention"]["since"] == pytest.approx(card["progress"]["lastEventAt"], abs=500)
    assert (wait("one", 0.3)["timedOut"], wait("two", 0.3)["timedOut"]) == (True, False)
    assert "running (stalled)" in rig.cli("list").stdout
    (rig.workspace / "go").touch()
    eventually(lambda: "attention" not in rig.card(task_id))
    (rig.workspace / "end").touch()
    assert rig.client.wait(task_id)["status"] == "completed"


@pytest.mark.long
def test_a_running_tool_gets_longer_and_a_check_is_no_stall(rig):
    rig.adjust("acp", idle_seconds=1.5)
    task_id = rig.start(
        "tool('make'); time.sleep(3); tool('make', 'ok'); say('A')", "acp", check="sleep 6"
    )
    (card,) = rig.tool(action="wait", taskIds=[task_id])["items"]
    assert (card["status"], card["check"]["state"]) == ("completed", "passed")


def test_the_owner_can_allow_a_request_for_the_rest_of_the_task(shared):
    prompt = """
def run(command, why):
    return ask('Shell', kind='execute', rawInput={'command': command, 'description': why})
say(' '.join([run('make', 'To build'), run('make', 'Again'), run('rm -r .', 'To build')]))
"""
    task_id = shared.start(prompt, "acp")
    first = shared.attention(task_id)["approvalId"]
    assert "rest of the task" in shared.cli("approvals", "--allow", first, "--rest-of-task").stdout
    (request,) = eventually(lambda: shared.call("approvals.list")["items"])
    assert "rm -r" in request["title"]
    shared.call("approvals.answer", approvalId=request["approvalId"], allow=False)
    assert shared.report(shared.client.wait(task_id)) == "allow_once allow_once reject_once"


def test_only_a_commands_description_is_no_part_of_what_is_allowed():
    first, second = ({"kind": "other", "rawInput": {"description": each}} for each in "ab")
    assert gist_of(first) != gist_of(second)


def test_a_message_sent_before_a_denial_is_the_next_turn(shared):
    task_id = shared.start("ask('Shell')", "acp")
    request = shared.attention(task_id)["approvalId"]
    shared.call("tasks.send", taskId=task_id, prompt="say('Another way.')")
    shared.call("approvals.answer", approvalId=request, allow=False)
    assert shared.report(shared.client.wait(task_id)) == "Another way."


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="macOS has its own program")
def test_the_desktop_is_told_of_a_request_and_a_question_without_their_text(rig, monkeypatch):
    (program := rig.folder / "notify-send").write_text(
        f'#!/bin/sh\necho "$@" >> {rig.folder}/shown\n'
    )
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{rig.folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", ":99")
    asking, questioning = rig.start("ask('secret')", "acp"), rig.start(ASK, "acp")
    shown = rig.folder / "shown"
    eventually(lambda: shown.exists() and shown.read_text().count("\n") == 2)
    assert set(shown.read_text().splitlines()) == {
        f"persona-tasks {asking[:13]} asks for your permission. Run: persona-tasks approvals",
        f"persona-tasks {questioning[:13]} has a question. Run: persona-tasks open",
    }
