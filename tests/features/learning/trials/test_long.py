"""Whole trials that take too long for the test suite."""

import pytest

from tests.support.learning import Project
from tests.support.proving import BASE, OBEY, building, candidate, ended, settings, start
from tests.support.rig import WORKERS, eventually, refused
from tests.support.scan import files_holding

pytestmark = pytest.mark.long

WORSENED = [{"name": "guard", "prompt": OBEY, "check": "! test -f built", "regression": True}]


def test_an_inferred_hint_needs_a_trial_and_is_then_recalled_until_it_is_forgotten(project, daemon):
    hint = {
        "target": "memory",
        "memoryId": "m1",
        "plan": "Five tasks.",
        "text": "Quokkas use 8080.",
    }
    made = daemon.call("candidates.create", hint, lessonId=project.accepted("The port moved."))
    this = {"candidateId": made["candidateId"]}
    with refused("LEARN_EVIDENCE_REQUIRED", "passed trial"):
        daemon.call("candidates.publish", this)
    cases = [  # the worker writes down the rest of its prompt
        {"name": f"c{n}", "prompt": f"cat > told <<'END'\n{n}", "check": "grep -q 8080 told"}
        for n in range(5)
    ]
    assert ended(daemon, start(project, made, cases))["finding"] == "passed"
    assert project.recall("quokkas") == {} and project.signals() == []
    hint_id = daemon.call("candidates.publish", this)["hintLessonId"]
    assert list(project.recall("quokkas")) == [hint_id]
    assert daemon.forget(lessonIds=[hint_id])["revokedTaskCount"] == 10
    assert files_holding("Quokkas", daemon.home.path) == []


def test_words_in_both_arms_gain_no_belief_and_a_void_trial_uncovers_no_pass(project, daemon):
    made = candidate(project, "Be kind.", text=BASE + "Stay offline.\n")
    this = {"candidateId": made["candidateId"]}
    assert ended(daemon, start(project, made, building(5)))["finding"] == "passed"
    assert project.lesson(made["lessonId"])["belief"] == "unassessed"
    regressed = ended(daemon, start(project, made, WORSENED))
    daemon.forget(regressed["runs"][0]["checkTaskId"])
    with refused("LEARN_EVIDENCE_REQUIRED", "latest"):
        daemon.call("candidates.publish", this)


def test_a_pass_on_other_cases_does_not_clear_a_lesson_that_regressed(project, daemon):
    made = candidate(project, "Work offline.")
    findings = [ended(daemon, start(project, made, c))["finding"] for c in (WORSENED, building(5))]
    assert findings == ["regressed", "passed"]
    assert project.lesson(made["lessonId"])["belief"] == "contested"


def test_a_run_too_long_to_search_is_not_said_to_have_ignored_the_guidance(project, daemon):
    made = candidate(project, "Say MARK.", followedIf="MARK")
    trial_id = start(project, made, [{"name": "a", "prompt": "echo MARK; seq 3000", "check": ":"}])
    assert [run["followed"] for run in ended(daemon, trial_id)["runs"]] == [None, None]


def test_a_trial_on_one_slot_outlives_kills_and_waits_while_its_mode_is_off(rig):
    log = rig.workspace / "starts"
    log.touch()
    workers = {"sh": WORKERS["sh"] | {"writable": [str(log)]}}
    rig.configure(workers, learning=settings(rig), max_running=1)
    project = Project(rig, rig.run("echo seen"))
    cases = [case | {"prompt": f"echo $PWD >> {log}; {case['prompt']}"} for case in building(4)]
    trial_id = start(project, candidate(project), cases)

    def runs_with(field):
        return sum(bool(run[field]) for run in rig.call("trials.get", trialId=trial_id)["runs"])

    eventually(lambda: runs_with("outcome"))
    rig.kill_daemon()
    assert project.delegate("true")["status"] == "completed"
    rig.configure(workers, learning=settings(rig, files="off"), max_running=1)
    rig.kill_daemon()
    started = runs_with("taskId")
    eventually(lambda: runs_with("outcome") >= started)
    rig.call("candidates.get", candidateId=rig.call("trials.get", trialId=trial_id)["candidateId"])
    assert runs_with("taskId") == started < 8
    rig.configure(workers, learning=settings(rig), max_running=1)
    rig.kill_daemon()
    trial, starts = ended(rig, trial_id), log.read_text().split()
    assert 8 - trial["brokenRuns"] <= len(starts) == len(set(starts)) <= 8
