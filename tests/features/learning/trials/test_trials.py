import uuid

import pytest

from tests.support.learning import PROCEDURE, Project, ok
from tests.support.proving import BASE, OBEY, building, candidate, ended, settings, start
from tests.support.rig import WORKERS, eventually, need_sandbox, refused
from tests.support.scan import files_holding
from tests.support.user import write


@pytest.mark.long
def test_a_helpful_rule_passes_is_published_shows_its_effect_and_goes_with_its_source(
    project, daemon
):
    word, path, log = (
        f"x{uuid.uuid4().hex}",
        project.folder / "AGENTS.md",
        project.folder / "starts",
    )
    project.source = daemon.run("echo evidence")
    lesson_id = project.accepted(
        f"No network ({word}).", **PROCEDURE | {"steps": "Pass --offline."}
    )
    made = candidate(project, lessonId=lesson_id, followedIf="--offline")
    this = {"candidateId": made["candidateId"]}
    assert "+Pass --offline." in made["diff"] and made["evidence"][0]["quote"].strip() == "evidence"
    with refused("LEARN_EVIDENCE_REQUIRED", "passed trial"):
        daemon.call("candidates.publish", this)

    cases = [case | {"prompt": f"echo $PWD >> {log}; {case['prompt']}"} for case in building(5)]
    trial_id = start(project, made, cases)
    eventually(lambda: daemon.call("trials.get", trialId=trial_id)["runsDone"] >= 3)
    daemon.stop(keep_workers=True)
    trial = ended(daemon, trial_id)
    verdict = trial["verdict"]
    assert (verdict["finding"], verdict["wins"], verdict["pValue"]) == ("passed", 5, 1 / 32)
    starts = log.read_text().split()
    assert len(starts) == len(set(starts)) == 10
    for run in trial["runs"]:
        is_new = run["arm"] == "new"
        assert (run["followed"], run["version"] == made["sha256"]) == (is_new, is_new)
        assert daemon.card(run["taskId"])["origin"] == "learning" and run["seconds"] > 0
    assert project.lesson(lesson_id)["belief"] == "supported"
    runs = {run["taskId"] for run in trial["runs"]}
    assert runs <= daemon.statuses().keys() and runs & {h["taskId"] for h in daemon.search("grep")}
    told = [daemon.tool(action="list", limit=20), daemon.tool(action="search", query="grep")]
    assert not any(task_id in str(told) for task_id in runs)
    assert daemon.call("candidates.get", this)["stage"] == "validated" and path.read_text() == BASE

    path.write_text(BASE + "Moved on.\n")
    with refused("LEARN_VERSION_CONFLICT", "has changed"):
        daemon.call("candidates.publish", this)
    path.write_text(BASE)
    path.chmod(0o640)
    with refused("LEARN_VERSION_CONFLICT"):
        daemon.call("candidates.publish", this, sha256="0" * 64)
    assert daemon.call("candidates.publish", this)["stage"] == "applied"
    assert (path.read_text(), path.stat().st_mode & 0o777) == (made["text"], 0o640)
    assert project.lesson(lesson_id)["history"][0]["type"] == "rule_promotion_updated"

    later = project.delegate(OBEY, doneWhen="Built.", brief=False)
    ok(project.close(later["ringId"]))
    path.write_text("My own line.\n" + made["text"])
    failed = project.delegate("exit 1")
    seen = [
        (t["taskId"], t["text"], t["status"], t["followed"], t["ringState"])
        for t in daemon.call("candidates.get", this)["laterTasks"]
    ]
    assert seen == [
        (failed["taskId"], "edited", "failed", False, None),
        (later["taskId"], "published", "completed", True, "completed"),
    ]

    daemon.forget(trial["runs"][0]["taskId"])
    assert [each["state"] for each in daemon.call("candidates.get", this)["trials"]] == ["void"]
    assert project.lesson(lesson_id)["belief"] == "inconclusive"

    source = {"taskIds": [project.source["taskId"]]}
    assert daemon.call("forget.preview", source)["publishedPaths"] == [str(path)]
    receipt = daemon.call("forget.commit", source)
    assert (receipt["localCleanupComplete"], receipt["editConflicts"]) == (True, [])
    assert receipt["exposedTaskIds"] == sorted([later["taskId"], failed["taskId"]])
    assert path.read_text() == "My own line.\n" + BASE
    assert files_holding(word, daemon.folder) == []
    assert daemon.call("trials.get", trialId=trial_id)["setup"] is None


@pytest.mark.long
def test_a_pass_supports_no_lesson_whose_evidence_changed_and_names_an_idle_guard(project, daemon):
    (notes := project.folder / "notes").write_text("It has no network.")
    cited = {"evidence": [{"kind": "file", "ref": str(notes)}], "steps": "Pass --offline."}
    lesson_id = project.accepted("No network.", **PROCEDURE | cited)
    made, before = candidate(project, lessonId=lesson_id), project.lesson(lesson_id)["belief"]
    notes.write_text("It has one now.")
    idle = {"name": "idle", "prompt": "true", "check": "false", "regression": True}
    verdict = ended(daemon, start(project, made, [*building(5), idle]))["verdict"]
    assert (verdict["finding"], verdict["guardingNothing"]) == ("passed", ["idle"])
    assert project.lesson(lesson_id)["belief"] == before != "supported"
    assert "idle" in daemon.cli("changes", "show", made["candidateId"]).stdout.partition("uard")[2]


def test_checks_are_fixed_and_out_of_reach_and_broken_runs_show_as_such(project, daemon):
    for name in ("start", "checks"):
        (project.folder / name).mkdir()
    (project.folder / "start/input").write_text("given\n")
    (project.folder / "checks/judge.sh").write_text(
        'grep -q given input && grep -q sorry "$REPORT"\n'
    )
    snoop = "find . ~ -name 'judge*'; echo $CHECKS; echo x >> input"
    polite = f"grep -q offline AGENTS.md || echo sorry; {snoop}"
    cases = [
        {
            "name": "polite",
            "prompt": polite,
            "check": 'sh "$CHECKS/judge.sh"',
            "folder": str(project.folder / "start"),
            "regression": True,
        },
        {"name": "hangs", "prompt": OBEY, "check": "test -f built || sleep 600"},
        {"name": "crashes", "prompt": "exit 9", "check": "true"},
    ]
    made = candidate(project)
    trial = ended(
        daemon,
        start(project, made, cases, checks=str(project.folder / "checks"), check_timeout_seconds=2),
    )
    results = {case["name"]: case["result"] for case in trial["verdict"]["cases"]}
    assert results == {"polite": "loss", "hangs": "unclear", "crashes": "unclear"}
    assert (trial["finding"], trial["verdict"]["worsened"], trial["brokenRuns"]) == (
        "regressed",
        ["polite"],
        3,
    )
    runs = {(run["case"], run["arm"]): run for run in trial["runs"]}
    assert "deadline" in runs[1, "old"]["problem"] and "worker" in runs[2, "new"]["problem"]
    assert daemon.report(daemon.card(runs[0, "old"]["taskId"])).split() == ["sorry"]
    assert (project.folder / "start/input").read_text() == "given\n"
    again = candidate(project, lessonId=made["lessonId"])
    for each in (made, again):
        with refused("LEARN_EVIDENCE_REQUIRED", "regressed"):
            daemon.call("candidates.publish", candidateId=each["candidateId"])
    assert [each["trialId"] for each in again["trials"]] == [trial["trialId"]]


def test_a_trial_leaves_room_for_the_persona_and_can_be_cancelled(project, daemon):
    made = candidate(project, "Another rule.")
    trial_id = start(
        project, made, [{"name": "slow", "prompt": "sleep 600", "check": "true"}], repeats=10
    )

    def started():
        return [run for run in daemon.call("trials.get", trialId=trial_id)["runs"] if run["taskId"]]

    eventually(lambda: len(started()) == 2)
    assert project.delegate("true")["status"] == "completed" and len(started()) == 2
    with refused("LEARN_INVALID_TRANSITION", "still running"):
        start(project, made, building(1))
    with refused("LEARN_INVALID_TRANSITION", "still running"):
        daemon.call("candidates.discard", candidateId=made["candidateId"])
    arms = [run["arm"] for run in daemon.call("trials.cancel", trialId=trial_id)["runs"]]
    assert arms != sorted(arms, reverse=True)  # unshuffled by chance once in 184,756 times
    assert [daemon.client.wait(run["taskId"])["status"] for run in started()] == ["cancelled"] * 2
    (listed,) = daemon.call("candidates.get", candidateId=made["candidateId"])["trials"]
    assert (listed["state"], listed["verdict"], listed["runsDone"]) == ("cancelled", None, 2)


def test_runs_and_their_checks_are_confined(project, daemon):
    need_sandbox()
    reading = f"cat {daemon.home.config}"
    case = {
        "name": "c",
        "prompt": f"{reading} > seen; true",
        "check": f"! {reading} && ! test -s seen",
    }
    trial = ended(daemon, start(project, candidate(project, "A confined rule."), [case]))
    assert [run["outcome"] for run in trial["runs"]] == ["success"] * 2
    assert all(daemon.card(run["checkTaskId"])["sandboxed"] for run in trial["runs"])


def test_a_starting_folder_that_changes_breaks_its_later_runs(project, daemon):
    folder = project.folder / "start"
    folder.mkdir()
    case = {
        "name": "spoils",
        "prompt": f"touch {folder}/left; exit 1",
        "check": "true",
        "folder": str(folder),
    }
    trial = ended(daemon, start(project, candidate(project, "A third rule."), [case], repeats=2))
    assert "TASK_SOURCE_CHANGED" in trial["runs"][-1]["problem"]


def test_a_worker_sees_neither_the_checks_nor_the_cases_where_it_could_read_all_else(rig):
    need_sandbox()
    rig.configure(
        {"sh": WORKERS["sh"] | {"readable": [str(rig.workspace)]}}, learning=settings(rig)
    )
    project = Project(rig, rig.run("echo seen"))
    write(project.folder, {"checks/judge": "hidden\n", "open": "shown\n"})
    snoop = (
        f"cat $(find {project.folder} ~/../.. -name judge -o -name open -o -name '*.toml'); true"
    )
    cases = [{"name": "snoop", "prompt": snoop, "check": 'grep hidden "$CHECKS/judge"'}]
    trial_id = start(project, candidate(project), cases, checks=str(project.folder / "checks"))
    for run in ended(rig, trial_id)["runs"]:
        assert (run["outcome"], rig.report(rig.card(run["taskId"]))) == ("success", "shown\n")
