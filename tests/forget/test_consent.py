"""The persona forgets within one conversation. Whatever goes further waits for the owner."""

import json
import uuid

import pytest

from tests.support.learning import cite, ok
from tests.support.rig import caller, ref


class Week:
    """Monday's conversation has run a task and retained its report."""

    def __init__(self, rig):
        self.rig, self.word = rig, f"flag{uuid.uuid4().hex}"
        self.monday, self.friday = uuid.uuid4().hex, uuid.uuid4().hex
        self.card = rig.delegate(f"echo the build needs {self.word}", caller(self.monday, "m1"))
        self.kept = rig.retain(self.card)
        self.task = {"taskId": self.card["taskId"]}
        self.recalled = {"sourceRecordIds": [self.kept["recordId"]]}
        self.material = ref(self.kept["sourceSessionId"], self.kept["sourceEventId"])

    def forget(self, target):
        who = caller(self.friday)
        return self.rig.connection.call_tool("memory_forget", target, who)["result"]

    def waits(self, target):
        """Whether the request went to the inbox, with Monday's task left whole."""
        before = self.requests()
        reply = self.forget(target)
        if reply["pendingOwner"]:
            assert self.word in self.rig.report(self.card) and reply["revokedTaskIds"] == []
            assert len(self.requests()) == len(before) + 1
        return reply["pendingOwner"]

    def requests(self):
        return self.rig.call("lessons.inbox", limit=50)["forgetRequests"]


@pytest.fixture
def week(shared):
    return Week(shared)


def test_a_forget_that_reaches_another_conversation_waits_for_the_owner(shared, week):
    prompt = {"hook_event_name": "UserPromptSubmit", "prompt": f"What is {week.word}?"}
    prompt |= {"session_id": week.friday, "cwd": str(shared.workspace)}
    assert week.word in shared.cli("hook", input=json.dumps(prompt)).stdout
    unrelated = [shared.delegate("echo other", caller(week.friday)) for _ in range(3)]

    targets = [
        week.task,
        {"recordId": week.kept["recordId"]},
        week.material,
        ref(week.monday, "m1"),
        {"sourceSessionId": week.monday, "wholeConversation": True},
    ]
    assert [week.waits(target) for target in targets] == [True] * 5
    assert [shared.report(card) for card in unrelated] == ["other\n"] * 3

    assert shared.call("forget.commit", week.requests()[-1]["targets"])["revokedTaskCount"] == 4
    again = week.forget(week.task)
    assert (again["pendingOwner"], again["localCleanupComplete"]) == (False, True)


@pytest.mark.parametrize("work", ["unnamed", "material", "fork", "goal", "proposal"])
def test_every_kind_of_work_elsewhere_makes_it_wait(shared, week, work):
    match work:
        case "unnamed":
            shared.delegate("true", {"callId": week.friday, **week.recalled})
        case "material":
            shared.delegate("true", {"callId": week.friday, "sourceRefs": [week.material]})
        case "fork":
            shared.delegate("true", caller(week.friday, sourceRefs=[ref(week.monday, "m1")]))
        case "goal":
            ok(shared.goal("open", caller(week.friday, **week.recalled), title="Unrelated"))
        case "proposal":
            words = {"kind": "diagnosis", "title": "Builds", "statement": week.word}
            ok(shared.learn("propose", caller(week.friday), evidence=[cite(week.card)], **words))
    assert week.waits(ref(week.monday, "m1"))


def test_a_follow_up_from_another_conversation_makes_it_wait(shared, week):
    first = shared.delegate("say('One.')", caller(week.monday), worker="acp")["taskId"]
    shared.delegate("say('Two.')", caller(week.friday), afterTaskId=first)
    assert week.waits({"taskId": first})


def test_the_persona_forgets_all_that_stayed_in_the_targets_conversation(shared, week):
    later = shared.delegate("true", caller(week.monday, "m1", "m2", **week.recalled))
    ok(shared.goal("open", caller(week.monday, **week.recalled), title="Related"))
    gone = shared.delegate("true", caller(week.friday, **week.recalled))
    assert week.waits({"recordId": week.kept["recordId"]})
    shared.forget(gone["taskId"])

    receipt = week.forget({"recordId": week.kept["recordId"]})
    assert {week.card["taskId"], later["taskId"]} <= set(receipt["revokedTaskIds"])
    assert receipt["erasedCounts"]["goal"] == 1
