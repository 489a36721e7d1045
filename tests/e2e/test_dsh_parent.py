"""The real DSH as the persona's host, set up by `connect`. Only the language model is scripted."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import time

import pytest

from persona_tasks import project_navigation
from persona_tasks.settings import Settings
from persona_tasks.tools.definitions import offered_tools
from tests.support.dsh_parent import Dsh
from tests.support.history import imported
from tests.support.model import script
from tests.support.parents import (
    CORRECTION,
    EXCERPT,
    PROPOSAL,
    REPORT,
    RULE,
    Reader,
    replies,
    scripted,
    signals_in,
    task,
    teach,
)
from tests.support.rig import PROGRAM, WORKERS, dsh_worker, eventually, need_dsh, ref, refused

NOTICE = "Notice from persona-tasks"
OK = {"text": "Very well."}
LONGER_THAN_A_POLL = 3


@pytest.fixture
def start(rig):
    need_dsh()
    with contextlib.ExitStack() as stack:

        def started(decide, program=PROGRAM, patch=""):
            model = stack.enter_context(scripted(decide))
            dsh = Dsh(rig, model)
            dsh.patch.write_text(dsh.patch.read_text().replace(PROGRAM, str(program)) + patch)
            stack.callback(dsh.kill)
            dsh.start()
            return dsh, model

        yield started


class Errands:
    """Makes the calls that the person's latest message lists, and collects notices."""

    def __init__(self):
        self.notices = []

    def __call__(self, conversation):
        self.notices = [text for kind, text in conversation if kind == "user" and NOTICE in text]
        steps = []
        for kind, text in conversation:
            if kind == "user" and (NOTICE in text or text.startswith("[")):
                steps = [] if NOTICE in text else json.loads(text)
            elif kind == "result":
                steps = steps[1:]
        return steps[0] if steps else OK


def errands(*steps):
    return json.dumps(steps)


def after(name, **more):
    return task("create", prompt=f"until [ -e {name} ]; do sleep 0.1; done", title=name, **more)


def task_ids(rig):
    return {card["title"]: card["taskId"] for card in rig.call("tasks.list")["items"]}


@pytest.mark.long
def test_dsh_creates_waits_and_reads_a_long_chinese_report_whole(rig, start):
    reader = Reader(rig)
    dsh, model = start(reader)
    assert rig.connection.running_daemon() is None
    dsh.say("请把报告读完。")
    assert (reader.text, len(reader.text)) == (REPORT, 30_000)
    time.sleep(1)
    dsh.quit()

    offered = {tool["name"]: tool for tool in model.requests[-1]["tools"]}
    for tool in offered_tools(Settings()):
        assert offered[tool["name"]]["description"] == tool["description"]
    assert NOTICE not in json.dumps(model.requests)  # it had seen the ending by itself

    calls, results = dsh.events("tool/call"), dsh.events("tool/result")
    for call, result, reply in zip(calls, results, reader.replies, strict=True):
        made = {"name": "persona_task", "arguments": json.loads(call["data"]["arguments"])}
        meta = result["data"]["meta"]
        assert meta["persona-tasks/navigation"] == project_navigation(made, reply)
        assert json.dumps(meta, ensure_ascii=False).isascii() and "report.txt" not in str(meta)
    same_call = {"sessionId": dsh.session_id, "callId": str(calls[0]["seq"])}
    again = rig.tool(same_call, action="create", prompt=reader.prompt)
    assert (again["duplicate"], again["taskId"]) == (True, reader.replies[0]["taskId"])


@pytest.mark.long
def test_forgetting_a_message_revokes_the_task_and_excerpt_that_it_led_to(rig, start, model):
    def persona(conversation):
        said = [text for kind, text in conversation if kind == "user"]
        got = replies(conversation)
        if "Please delegate." not in said:
            return OK
        if not got:
            return task("create", prompt=script({"text": "机密的报告"}), title="秘密")
        if not any(NOTICE in text for text in said):
            return OK
        if len(got) == 1:
            return task("status", taskId=got[0]["taskId"])
        report = {"taskId": got[1]["taskId"], "documentId": got[1]["resultDocumentId"]}
        return {2: task("read", **report), 3: task("retain", **report)}.get(len(got), OK)

    # This worker is even given its parent's plugin, by a mistake in its settings.
    worker = dsh_worker(model, rig.folder)
    worker["command"] += ["--patch", str(rig.folder / "user/.dsh/cordis.patch.yml")]
    rig.configure({"dsh": worker}, default_worker="dsh")
    dsh, _ = start(persona)
    dsh.say("Hello.")
    dsh.say("Please delegate.")
    (excerpt,) = eventually(lambda: rig.call("excerpts.list")["items"])
    assert excerpt["text"] == "机密的报告"
    dsh.quit()

    offered = {tool["name"] for request in model.requests for tool in request.get("tools", [])}
    assert "bash" in offered and not offered & {"persona_task", "memory_forget"}
    (task_id,) = rig.statuses()
    messages = [event["data"] for event in dsh.events("user/message")]
    (notice,) = [each for each in messages if each["source"]["kind"] == "persona-tasks"]
    assert notice["content"][0]["text"].splitlines()[1:] == [f"{task_id} is ready: completed."]
    human = [ref(dsh.session_id, m["id"]) for m in messages if m["source"]["kind"] == "user"]
    card = rig.card(task_id)
    assert (card["provenance"], card["sourceRefs"], len(human)) == ("message", human, 2)
    assert card["workspace"] == str(rig.workspace)

    receipt = rig.forget(sourceRefs=human[1:])
    assert receipt["revokedTaskIds"] == [task_id]
    assert rig.call("excerpts.list")["items"] == [
        {"type": "revoked", "recordId": excerpt["recordId"]}
    ]
    with refused("TASK_SOURCE_REVOKED"):
        rig.report(card)


@pytest.mark.long
def test_recall_comes_once_as_no_persons_message_and_is_a_source_of_later_tasks(rig, start):
    record_id = teach(rig)
    dsh, model = start(Errands())
    dsh.say("Where is the lighthouse key?")
    first = json.dumps(model.requests)
    assert RULE in first and EXCERPT in first
    dsh.say(CORRECTION)
    goal = {"tool": "persona_goal", "args": {"action": "open", "title": "Light the lamp"}}
    create = task("create", prompt="true", title="later", waitSeconds=50)
    dsh.say(errands(create, goal, PROPOSAL))
    dsh.quit()

    assert json.dumps(model.requests[-1]).count(RULE) == 1
    messages = [event["data"] for event in dsh.events("user/message")]
    assert [m["source"]["kind"] for m in messages].count("persona-tasks") == 1
    human = [ref(dsh.session_id, m["id"]) for m in messages if m["source"]["kind"] == "user"]
    card = rig.card(task_ids(rig)["later"])
    assert (card["sourceRefs"], len(human), card["sourceRecordIds"]) == (human, 3, [record_id])
    _, opened, proposed = (
        result["data"]["meta"]["persona-tasks/navigation"] for result in dsh.events("tool/result")
    )
    assert opened["goalId"] and "Light" not in str(opened)

    assert signals_in(rig, dsh.session_id) == ["correction"]
    rig.forget(sourceRefs=human[1:2])
    assert signals_in(rig, dsh.session_id) == []
    with refused("LEARN_FORGOTTEN"):  # the plugin had named that message as its source
        rig.call("lessons.get", lessonId=proposed["lessonId"])


@pytest.mark.long
def test_recall_comes_again_after_a_compaction_but_not_after_a_restart(rig, start):
    teach(rig)
    eager = "- {id: compaction-basic, config: {thresholdRatio: 0.03, retainTokens: 10}}\n"
    dsh, model = start(lambda _: OK, patch=eager)
    rig.stop()  # so the plugin has to start the daemon
    dsh.say("Hello.")
    dsh.say("word " * 50_000)
    dsh.say("Go on.")
    dsh.quit()
    dsh.start()
    dsh.say("And on.")
    dsh.quit()

    (compaction,) = dsh.events("compaction/summary")
    first, second = (e["seq"] for e in dsh.events("user/message") if RULE in json.dumps(e))
    assert first in compaction["data"]["shadowedSeqs"] and second > compaction["seq"]
    assert json.dumps(model.requests[-1]).count(RULE) == 1


@pytest.mark.long
def test_a_daemon_that_hangs_loses_neither_the_turn_nor_the_signal_nor_the_recall(rig, start):
    teach(rig)
    dsh, model = start(lambda _: OK)
    pid = rig.daemon_pid
    os.kill(pid, signal.SIGSTOP)
    try:
        dsh.say(CORRECTION)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert model.requests and RULE not in json.dumps(model.requests)
    dsh.say("Go on.")
    assert RULE in json.dumps(model.requests)
    assert signals_in(rig, dsh.session_id) == ["correction"]


@pytest.mark.long
@pytest.mark.parametrize(("tool", "is_asked_for"), [("subagent", False), ("subagent_fork", True)])
def test_a_subagents_prompt_is_no_signal_and_its_task_has_the_parents_recall(
    rig, start, tool, is_asked_for
):
    record_id = teach(rig)

    def persona(conversation):
        said = [text for kind, text in conversation if kind == "user"]
        if conversation[-1][0] == "result":
            return OK
        if any(CORRECTION in text for text in said):
            return task("create", prompt="true", title="below", waitSeconds=50)
        if said[-1] == "Hand it on.":
            return {"tool": tool, "args": {"description": "Delegate", "prompt": CORRECTION}}
        if said[-1] == "Look it up.":
            return {"tool": "persona_learn", "args": {"action": "recall", "query": "lighthouse"}}
        return OK

    dsh, _ = start(persona)
    dsh.say("Hello." if is_asked_for else "Where is the lighthouse key?")
    if is_asked_for:
        dsh.say("Look it up.")
    dsh.say("Hand it on.")
    card = rig.card(eventually(lambda: task_ids(rig).get("below")))
    assert card["parentSessionId"] != dsh.session_id and card["sourceRecordIds"] == [record_id]
    assert signals_in(rig, card["parentSessionId"]) == signals_in(rig, dsh.session_id) == []

    rig.cli("import", "--yes", env=dsh.environment)
    sessions = imported(rig)
    parent, child = sessions[dsh.session_id], sessions[card["parentSessionId"]]
    assert (child["parentTaskId"], parent["workspace"]) == (parent["taskId"], str(rig.workspace))
    for each in (parent, child):
        raw = rig.cli("export", each["taskId"], "--format", "raw").stdout
        assert (record_id in raw) is (each is parent or tool == "subagent_fork")
        assert not any(text in raw for text in (RULE, EXCERPT, '"below'))


@pytest.mark.long
def test_each_ending_wakes_the_parent_once_across_restarts_of_either_side(rig, start):
    persona = Errands()
    dsh, _ = start(persona)
    dsh.say(errands(after("first"), after("second"), after("forgotten")))

    rig.kill_daemon()
    eventually(rig.connection.running_daemon)  # only the plugin can have started it
    (rig.workspace / "first").touch()
    eventually(lambda: persona.notices)

    # DSH dies in the middle of a create, so its log never learns that task's id.
    dsh.say(errands(after("unanswered", waitSeconds=50)), wait=False)
    eventually(lambda: "unanswered" in task_ids(rig))
    dsh.kill()
    ids = task_ids(rig)
    for name in ("second", "unanswered"):
        (rig.workspace / name).touch()
        rig.client.wait(ids[name])
    rig.forget(ids["forgotten"])
    rig.stop()

    dsh.start()
    eventually(lambda: all(task_id in "".join(persona.notices) for task_id in ids.values()))
    dsh.quit()
    dsh.start()
    time.sleep(LONGER_THAN_A_POLL)
    dsh.say(errands())
    told = sorted(line for notice in persona.notices for line in notice.splitlines()[1:])
    assert told == sorted(
        f"{task_id} is ready: {'revoked' if name == 'forgotten' else 'completed'}."
        for name, task_id in ids.items()
    )


@pytest.mark.long
def test_watching_a_queued_task_does_not_undo_the_owners_stop(rig, start):
    rig.configure(max_running=1)
    persona = Errands()
    dsh, _ = start(persona)
    dsh.say(errands(after("running"), after("queued")))
    rig.stop()
    time.sleep(LONGER_THAN_A_POLL + 2)  # and the time that a daemon takes to start
    assert rig.connection.running_daemon() is None

    (rig.workspace / "queued").touch()
    queued = task_ids(rig)["queued"]  # this starts the daemon again
    eventually(lambda: f"{queued} is ready: completed." in "".join(persona.notices))


@pytest.mark.long
def test_each_approval_is_announced_once_and_so_is_the_real_end(rig, start):
    rig.configure({"acp": WORKERS["acp"] | {"permissions": "ask"}})
    # The proxy is slow to start, which must not leave the first turn without the tools.
    requests, program = rig.folder / "requests", rig.folder / "slow"
    pipeline = f'{shlex.join([shutil.which("tee"), str(requests)])} | {shlex.quote(PROGRAM)} "$@"'
    program.write_text(f"#!/bin/sh\nsleep 1\n{pipeline}\n")
    program.chmod(0o700)
    persona = Errands()
    dsh, _ = start(persona, program)
    work = "wait_for('go'); ask('one'); ask('two'); say('Done.')"
    dsh.say(errands(task("create", prompt=work, worker="acp")))
    (rig.workspace / "go").touch()
    (task_id,) = rig.statuses()

    def allow():
        (request,) = rig.call("approvals.list")["items"]
        rig.call("approvals.answer", approvalId=request["approvalId"], allow=True)
        return f"{task_id} is running, and waits for the owner to answer {request['approvalId']}."

    eventually(lambda: persona.notices)
    time.sleep(LONGER_THAN_A_POLL)
    assert 1 < requests.read_text().count('"wait"') < 10
    dsh.quit()
    dsh.start()
    time.sleep(1)
    first = allow()
    eventually(lambda: len(persona.notices) > 1)
    second = allow()
    eventually(lambda: len(persona.notices) > 2)
    told = [notice.splitlines()[1:] for notice in persona.notices]
    assert told == [[first], [second], [f"{task_id} is ready: completed."]]


@pytest.mark.long
def test_a_subagents_task_derives_from_the_persons_message_not_from_its_prompt(rig, start):
    prompt = errands(task("create", prompt="true", title="半个\ud83d", waitSeconds=50))
    dsh, _ = start(Errands())
    said = errands({"tool": "subagent", "args": {"description": "Delegate", "prompt": prompt}})
    dsh.say(said)
    dsh.quit()
    card = rig.card(task_ids(rig)["半个\ufffd"])
    message = dsh.events("user/message")[0]["data"]
    assert message["content"][0]["text"] == said
    assert card["sourceRefs"] == [ref(dsh.session_id, message["id"])]
    assert card["parentSessionId"] != dsh.session_id


@pytest.mark.long
def test_dsh_still_works_when_the_program_is_gone(rig, start):
    dsh, model = start(Errands(), rig.folder / "gone")
    dsh.say(errands())
    offered = {tool["name"] for request in model.requests for tool in request.get("tools", [])}
    assert "bash" in offered and "persona_task" not in offered


@pytest.mark.long
def test_with_learning_off_a_message_starts_no_daemon(rig, start):
    rig.configure(learning={"enabled": False})
    dsh, model = start(Errands())
    dsh.say(CORRECTION)
    offered = {tool["name"] for request in model.requests for tool in request.get("tools", [])}
    assert "persona_task" in offered and "persona_learn" not in offered
    assert rig.connection.running_daemon() is None
