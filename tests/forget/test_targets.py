"""What a forget takes, and what it leaves."""

import json
import uuid

import pytest

from tests.support.rig import caller, ref, refused


@pytest.fixture
def chat():
    return f"chat-{uuid.uuid4().hex}"


def material(kept):
    return ref(kept["sourceSessionId"], kept["sourceEventId"])


@pytest.mark.parametrize("by", ["message", "conversation", "task", "record", "material"])
def test_a_task_goes_with_all_that_derives_from_it(shared, chat, by):
    first = shared.delegate("echo first", caller(chat, "m1"))
    kept = shared.retain(first)
    by_record = shared.delegate("echo 2", caller(f"{chat}-2", sourceRecordIds=[kept["recordId"]]))
    by_ref = shared.delegate(
        "echo 3", caller(f"{chat}-3", sourceRefs=[material(shared.retain(by_record))])
    )
    unrelated = shared.delegate("echo first", caller(f"{chat}-2", "m1"))
    targets = {
        "message": {"sourceRefs": [ref(chat, "m1")]},
        "conversation": {"sourceRefs": [{"sourceSessionId": chat, "wholeConversation": True}]},
        "task": {"taskIds": [first["taskId"]]},
        "record": {"recordIds": [kept["recordId"]]},
        "material": {"sourceRefs": [material(kept)]},
    }[by]
    doomed = sorted(card["taskId"] for card in (first, by_record, by_ref))

    assert shared.call("forget.preview", targets)["revokedTaskIds"] == doomed
    assert shared.report(first) == "first\n"
    receipt = shared.call("forget.commit", targets)
    assert (receipt["revokedTaskIds"], receipt["unmatchedTargets"]) == (doomed, [])
    assert (receipt["localCleanupComplete"], receipt["hostCopiesDeleted"]) == (True, False)
    assert len(receipt["revokedRecordIds"]) == 2
    assert shared.call("forget.receipts", limit=1)["items"] == [receipt]
    for task_id in doomed:
        assert shared.statuses()[task_id] == "revoked"
        with refused("TASK_SOURCE_REVOKED"):
            shared.card(task_id)
    assert shared.report(unrelated) == "first\n"


def test_a_material_source_that_is_not_real_revokes_nothing(shared, chat):
    card = shared.delegate("echo words", caller(chat, "m1"))
    other = shared.delegate("echo words", caller(chat, "m1"))
    kept = shared.retain(card)
    _, document, sha256, _, _ = kept["sourceEventId"].split(":")
    wrong = [
        ref(other["sessionId"], kept["sourceEventId"]),
        ref(chat, kept["sourceEventId"]),
        ref(card["sessionId"], f"task-material:{document}:{'0' * 64}:0:6"),
        ref(card["sessionId"], f"task-material:{document}:{sha256}:0:7"),
        ref(card["sessionId"], f"task-material:{document}:{sha256}:3:3"),
    ]
    receipt = shared.forget(sourceRefs=wrong)
    assert (receipt["revokedTaskIds"], receipt["unmatchedTargets"]) == ([], wrong)
    assert shared.forget(sourceRefs=[material(kept)])["revokedTaskIds"] == [card["taskId"]]
    assert shared.delegate("echo words", caller(chat, "m1"))["status"] == "completed"


def test_a_forgotten_message_makes_no_task_but_its_conversation_goes_on(shared, chat):
    assert shared.forget(sourceRefs=[ref(chat, "m1")])["unmatchedTargets"] == [ref(chat, "m1")]
    with refused("TASK_SOURCE_REVOKED"):
        shared.delegate("true", caller(chat, "m0", "m1"))
    later = shared.delegate("true", caller(chat, "m1", "m2"))
    assert later["forgottenSourceInContext"] is True
    assert shared.card(later["taskId"])["sourceRefs"] == [ref(chat, "m2")]
    shared.forget(sourceRefs=[{"sourceSessionId": chat, "wholeConversation": True}])
    with refused("TASK_SOURCE_REVOKED"):
        shared.delegate("true", caller(chat, "m3"))


def test_unclear_targets_are_refused_listed_or_counted(rig):
    cards = [rig.delegate("true", who) for who in (None, caller("chat"), caller("other"))]
    with refused("TASK_INVALID", "sourceEventId"):
        rig.forget(cards[0]["taskId"], sourceRefs=[{"sourceSessionId": "chat"}])
    with refused("TASK_INVALID"):
        rig.forget()
    mistyped = [cards[0]["taskId"][:-1], "task-" + "0" * 32, "../catalogue"]
    receipt = rig.forget(*mistyped, recordIds=["record-1"])
    assert (receipt["unmatchedTargets"], receipt["forgetId"]) == ([*mistyped, "record-1"], None)
    assert rig.forget(sourceRefs=[ref("chat", "m1")])["untraceableTaskCount"] == 2
    assert set(rig.statuses().values()) == {"completed"}


def test_the_persona_forgets_one_target_unless_the_owner_forbids_it(rig):
    card = rig.run("true")
    with rig.persona() as persona:
        assert persona.tools()[1].annotations.destructive_hint is True

        def forget(**arguments):
            return persona.result(arguments, tool="memory_forget").structured_content

        assert forget(taskId=card["taskId"], recordId="r")["code"] == "TASK_INVALID"
        rig.configure(persona_may_forget=False)
        rig.cli("restart")
        assert forget(taskId=card["taskId"])["code"] == "TASK_FORBIDDEN"
        rig.configure()
        rig.cli("restart")
        assert forget(taskId=card["taskId"])["revokedTaskIds"] == [card["taskId"]]


def test_the_command_previews_and_asks(shared):
    task_id = shared.run("true", title="The title")["taskId"]
    declined = shared.cli("forget", task_id, input="n\n", check=False)
    assert declined.returncode == 1 and "The title" in declined.stdout
    assert shared.statuses()[task_id] == "completed"
    assert shared.cli("forget", "--yes", f"{task_id}0", check=False).returncode == 1
    receipt = json.loads(shared.cli("forget", "--json", task_id, input="y\n").stdout)
    assert receipt["revokedTaskIds"] == [task_id]


def test_forgetting_a_queued_task_does_not_start_it(rig):
    rig.configure(max_running=1)
    rig.start("sleep 600")
    queued = rig.start("touch started", title="Queued work")
    rig.stop()
    assert "Queued work" in rig.cli("forget", queued, input="y\n").stdout
    assert rig.connection.running_daemon() is None
    assert rig.statuses()[queued] == "revoked" and not (rig.workspace / "started").exists()
