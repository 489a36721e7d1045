"""What the rules make of an ended task, and what the owner's verdict on a ring leaves behind."""

import json

import pytest

from tests.support.learning import Project, ok
from tests.support.rig import eventually
from tests.support.scan import files_holding

CALL = """
def call(command, output, status='completed'):
    update('tool_call', toolCallId=command, title='bash', rawInput={'command': command})
    text = [{'type': 'content', 'content': {'type': 'text', 'text': output}}]
    update('tool_call_update', toolCallId=command, status=status, content=text)
"""


def calling(project, *calls, then="say('Done.')"):
    lines = [f"call(*{json.dumps(call)})" for call in calls]
    card = project.delegate("\n".join([CALL, *lines, then]), worker="acp")
    assert card["status"] == "completed"
    return card


@pytest.mark.parametrize("chunks", [2100, 11_000])
def test_a_failed_command_is_named_however_much_follows_it(project, chunks):
    failure = ("pytest -q", "1 failed\n[exit code: 1]")
    calling(project, failure, then=f"for _ in range({chunks}): say('word ')")
    (signal,) = eventually(project.signals)
    assert (signal["kind"], signal["summary"]) == ("failure", "A call failed: `pytest -q`.")
    assert "1 failed" in signal["checked"][0]["quote"]


def test_a_command_that_only_answers_no_has_not_failed(project):
    questions = [
        "grep -rn 'a|b; c' src",
        "cd src && LC_ALL=C /usr/bin/grep x . 2>&1",
        "make 2>&1 | grep warning",
        "make\nrg TODO\n",
        "bash -lc 'git grep needle'",
        "test -f a && diff a b",
        "command -v pnpm",
    ]
    calling(
        project,
        *((each, "(no output)\n[exit code: 1]") for each in questions),
        ("grep one file", "Exit code 1", "failed"),
        ("grep other file", "", "failed"),
    )
    assert project.signals() == []


@pytest.mark.parametrize(
    "call",
    [
        ("grep x missing", "No such file\n[exit code: 2]"),
        ("pytest && grep x log", "[exit code: 1]"),
        ("grep x log; testify", "[exit code: 1]"),
        ("echo 'unclosed", "[exit code: 1]"),
        ("tox", f"Wall time: 1 s\nProcess exited with code 1\nOutput:\n{'noise ' * 100}"),
    ],
    ids=lambda call: call[0],
)
def test_any_other_exit_code_is_a_failure(project, call):
    calling(project, call)
    assert [each["summary"] for each in project.signals()] == [f"A call failed: `{call[0]}`."]


def test_a_named_command_has_its_key_masked_and_goes_with_its_task(rig):
    project = Project(rig)
    card = calling(project, ("deploy-okapi sk-abcdefghijklmnop1234567890", "[exit code: 7]"))
    assert project.signals()[0]["summary"] == "A call failed: `deploy-okapi [masked]`."
    rig.forget(card["taskId"])
    assert files_holding("deploy-okapi", rig.home.path) == []


def test_a_task_that_ended_while_learning_was_off_never_raises_a_signal(rig):
    project = Project(rig)
    rig.configure(learning={"enabled": False})
    assert project.delegate("exit 1")["status"] == "failed"
    rig.configure()
    rig.stop()
    later = project.delegate("exit 2")
    assert [each["taskId"] for each in project.signals()] == [later["taskId"]]


def failures(daemon):
    return daemon.call("lessons.health")["statistics"]["weeks"][-1]["failures"]


def closed_ring(project):
    return ok(project.close(project.ring()["ringId"]))["ringId"]


def test_a_verdict_that_is_taken_back_takes_its_signal_along(project, daemon):
    ring_id, before = closed_ring(project), failures(daemon)
    for validity, kinds in (
        ("incorrect", ["failure"]),
        ("unknown", []),
        ("correct", ["success"]),
        ("incorrect", ["failure"]),
    ):
        daemon.call("rings.judge", ringId=ring_id, validity=validity)
        assert [each["kind"] for each in project.signals()] == kinds
        assert failures(daemon) == before + kinds.count("failure")


def test_a_second_review_takes_back_the_drift(project):
    ring_id = closed_ring(project)
    for alignment, kinds in (("drifted", ["drift"]), ("aligned", [])):
        ok(project.goal("review_ring", ringId=ring_id, alignment=alignment))
        assert [each["kind"] for each in project.signals()] == kinds


def test_a_signal_that_a_lesson_cites_is_void_while_its_verdict_is_taken_back(project, daemon):
    ring_id, before = closed_ring(project), failures(daemon)
    daemon.call("rings.judge", ringId=ring_id, validity="incorrect")
    project.propose("It was wrong.", signalIds=[project.signals()[0]["signalId"]])
    for validity, state in (("unknown", "void"), ("unknown", "void"), ("incorrect", "used")):
        daemon.call("rings.judge", ringId=ring_id, validity=validity)
        assert [each["state"] for each in project.signals()] == [state]
        assert failures(daemon) == before + (state == "used")


@pytest.mark.parametrize("agent_is_first", [True, False])
def test_the_owner_takes_back_no_report_of_the_agents(project, daemon, agent_is_first):
    ring_id = closed_ring(project)
    if not agent_is_first:
        daemon.call("rings.judge", ringId=ring_id, validity="incorrect")
    ok(project.learn("signal", kind="failure", summary="It broke.", ringId=ring_id))
    daemon.call("rings.judge", ringId=ring_id, validity="unknown")
    assert [(e["origin"], e["summary"]) for e in project.signals()] == [("agent", "It broke.")]
