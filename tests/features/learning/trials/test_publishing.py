"""A stored verdict stands in for the trial here. test_trials.py publishes after a real one."""

import os
import subprocess
import sys
import uuid

import pytest
import yaml

from tests.support.learning import Project, cite, ok
from tests.support.proving import BASE, candidate, settings, validated
from tests.support.rig import refused
from tests.support.scan import files_holding

# Publishes without a daemon, and dies at the given call of os.rename or just after it.
CRASH = """
import os, sys
from persona_tasks.daemon.stand_in import standing_in
from persona_tasks.home import Home
home, action, candidate_id, moment = sys.argv[1:]
def die(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("AGENTS.md") and armed:
        armed.clear()
        if moment == "after":
            os.rename(*arguments[:2])
        os._exit(9)
armed = [True]
sys.addaudithook(die)
with standing_in(Home(home)) as call:
    call(action, {"candidateId": candidate_id})
"""


def investigated(project, cause="wrong_guidance", **more):
    project.hook("message", "No, it moved to port 8080.", messageId=uuid.uuid4().hex)
    signal_id = project.signals()[-1]["signalId"]
    found = {
        "cause": cause,
        "behaviour": "It used port 80.",
        "versionUsed": "1",
        "fixSource": "user",
    }
    ok(project.learn("investigate", signalId=signal_id, **found | more))
    return signal_id


def test_a_candidate_needs_an_accepted_lesson_or_an_investigation_and_a_plan(
    project, source_of_meta
):
    for origin in (
        {"lessonId": project.propose("Unaccepted.")},
        {"signalId": investigated(project, "environment")},
        {"signalId": source_of_meta},
    ):
        with refused("LEARN_INVALID_TRANSITION"):
            candidate(project, text="New.", **origin)
    with refused("LEARN_INVALID_ARGUMENT", "plan"):
        candidate(project, plan=" ")
    made = candidate(project, signalId=investigated(project), text=BASE + "Use 8080.\n")
    assert (made["stage"], project.signals()[-1]["state"]) == ("draft", "used")


@pytest.fixture
def source_of_meta(project):
    for start in range(3):
        signal = project.learn(
            "signal",
            kind="extraction_anomaly",
            summary="Odd.",
            evidence=[cite(project.source, start)],
        )
    found = {"cause": "wrong_guidance", "behaviour": "Odd.", "versionUsed": "1"}
    return ok(project.learn("investigate", signalId=signal["signalId"], **found))["signalId"]


def test_a_target_outside_the_allowed_folders_or_behind_a_link_is_refused(
    project, daemon, tmp_path
):
    outside = tmp_path / "AGENTS.md"
    outside.write_text(BASE)
    (project.folder / "out").symlink_to(tmp_path)
    for path in (outside, project.folder / "out/AGENTS.md", project.folder / "../../AGENTS.md"):
        with refused("LEARN_SCOPE_MISMATCH", "publish_folders"):
            candidate(project, path=str(path))
    with refused("LEARN_INVALID_ARGUMENT", "AGENTS.md"):
        candidate(project, path=str(project.folder / ".bashrc"))
    (project.folder / "odd").symlink_to(os.fsdecode(b"/\xff"))
    with refused("LEARN_INVALID_ARGUMENT", "UTF-8"):
        candidate(project, path=str(project.folder / "odd/AGENTS.md"))
    this, _ = validated(project)
    (project.folder / "AGENTS.md").unlink()
    (project.folder / "AGENTS.md").symlink_to(outside)
    with refused("LEARN_SCOPE_MISMATCH", "link"):
        daemon.call("candidates.publish", this)
    assert outside.read_text() == BASE


def test_a_lesson_is_promoted_to_a_new_skill_and_a_revert_removes_it(project, daemon):
    path = project.folder / ".agents/skills/building/SKILL.md"
    this, made = validated(project, "Yes: no # comment", base=None, target="skill", path=str(path))
    daemon.call("candidates.publish", this)
    front = yaml.safe_load(path.read_text().split("---")[1])
    assert (front["name"], front["metadata"]["lessons"]) == ("building", made["lessonId"])
    assert made["project"] == str(project.folder)
    assert daemon.call("candidates.revert", this)["stage"] == "reverted" and not path.exists()
    for action in ("publish", "revert", "discard"):
        with refused("LEARN_INVALID_TRANSITION", "reverted"):
            daemon.call(f"candidates.{action}", this)


def test_a_conflict_stops_a_revert_and_is_named_by_a_forget(project, daemon):
    word, path = f"x{uuid.uuid4().hex}", project.folder / "AGENTS.md"
    this, made = validated(project, f"Say {word}.", base=BASE.replace("\n", "\r\n"))
    daemon.call("candidates.publish", this)
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")
    edited = path.read_bytes().replace(b"Say", b"Whisper")
    path.write_bytes(edited)
    with refused("LEARN_VERSION_CONFLICT", str(path)):
        daemon.call("candidates.revert", this)
    receipt = daemon.forget(lessonIds=[made["lessonId"]])
    assert (
        receipt["editConflicts"]
        == [this | {"path": str(path), "lines": [5, 7], "texts": []}]
        == daemon.call("candidates.list")["editConflicts"]
    )
    assert "published_files" in receipt["outOfReach"] and path.read_bytes() == edited
    assert files_holding(word, daemon.home.path) == []
    daemon.call("candidates.discard", this)
    assert daemon.call("candidates.list")["editConflicts"] == []


def test_reverts_in_the_wrong_order_cannot_bring_forgotten_text_back(project, daemon):
    first, made = validated(project, "Say zebra.")
    daemon.call("candidates.publish", first)
    second, _ = validated(project, base=None, text=BASE + "Quite different.\n")
    daemon.call("candidates.publish", second)
    with refused("LEARN_VERSION_CONFLICT", second["candidateId"]):
        daemon.call("candidates.revert", first)
    assert daemon.forget(lessonIds=[made["lessonId"]])["editConflicts"] == []
    assert (project.folder / "AGENTS.md").read_text() == BASE


def test_forgetting_a_hint_takes_its_candidate_which_holds_the_same_words(project, daemon):
    word = f"x{uuid.uuid4().hex}"
    hint = {"target": "memory", "memoryId": word[:9], "memoryVersion": "1", "factual": True}
    made = daemon.call(
        "candidates.create", hint, plan="Check.", signalId=investigated(project), text=word
    )
    published = daemon.call("candidates.publish", candidateId=made["candidateId"])
    daemon.forget(lessonIds=[published["hintLessonId"]])
    assert files_holding(word, daemon.home.path) == []


def test_forget_also_takes_a_later_change_that_holds_the_words_and_only_the_owner_may(
    project, daemon
):
    project.source, path = daemon.run("echo seen"), project.folder / "AGENTS.md"
    signal = project.learn(
        "signal", kind="failure", summary="Bad.", evidence=[cite(project.source)]
    )
    found = {"cause": "missing_guidance", "behaviour": "Bad.", "versionUsed": "none"}
    daemon.call("signals.investigate", found, signalId=signal["signalId"])
    first, _ = validated(project, signalId=signal["signalId"], text=BASE + "First.\n")
    daemon.call("candidates.publish", first)
    project.source = daemon.source
    second, _ = validated(project, "Second.", base=None)
    daemon.call("candidates.publish", second)
    target = {"taskId": project.signals()[0]["taskId"]}
    assert daemon.connection.call_tool("memory_forget", target, {})["result"]["pendingOwner"]
    assert daemon.forget(target["taskId"])["erasedCounts"]["candidate"] == 2
    assert path.read_text() == BASE


def test_a_factual_correction_passes_on_its_check_and_is_recalled_beside_the_memory(
    project, daemon
):
    record_id = daemon.retain(daemon.run("echo 'The kiwi server is on port 80.'"))["recordId"]

    def correction(signal_id, text="It is on 8080."):
        wanted = {"target": "memory", "memoryId": record_id, "factual": True, "plan": "Check it."}
        made = daemon.call("candidates.create", wanted, signalId=signal_id, text=text)
        return {"candidateId": made["candidateId"]}, [
            c["aspect"] for c in made["factChecks"] if not c["passed"]
        ]

    early, failing = correction(investigated(project, fixSource="inference"))
    assert failing == ["source", "scope"]
    with refused("LEARN_EVIDENCE_REQUIRED", "trial"):
        daemon.call("candidates.publish", early)
    assert project.recall("kiwi") == {}
    this, failing = correction(investigated(project))
    assert failing == [] and daemon.call("candidates.publish", this)["stage"] == "applied"
    (hint,) = project.recall("kiwi").values()
    assert (hint["statement"], hint["corrects"]) == ("It is on 8080.", record_id)
    assert daemon.call("candidates.get", this)["hintStats"]["shown"] == 1
    assert correction(investigated(project), "It is on 443.")[1] == ["conflicts"]
    daemon.call("candidates.revert", this)
    assert project.recall("kiwi") == {}


def test_a_crash_leaves_the_old_file_or_the_new_and_modes_decide_what_is_written(rig):
    rig.configure(learning=settings(rig, playbook="off"))
    project = Project(rig, rig.run("echo seen"))
    rig.call(
        "lessons.add", kind="constraint", title="Emus", statement="Feed no emus.", scope="global"
    )
    path = project.folder / "AGENTS.md"
    this, made = validated(project, signalId=investigated(project), text=BASE + "New.\n")
    hint = {
        "target": "memory",
        "memoryId": "m1",
        "memoryVersion": "3",
        "factual": True,
        "plan": "Check.",
    }
    hint_id = rig.call("candidates.create", hint, signalId=investigated(project), text="Emus run.")[
        "candidateId"
    ]
    rig.call("candidates.publish", candidateId=hint_id)
    assert [each["statement"] for each in project.recall("emus").values()] == ["Emus run."]
    rig.stop()

    def crash(action, moment):
        arguments = [rig.home.path, f"candidates.{action}", made["candidateId"], moment]
        assert subprocess.run([sys.executable, "-c", CRASH, *arguments]).returncode == 9
        return path.read_text()

    rig.configure(learning=settings(rig))
    assert crash("publish", "before") == BASE
    rig.configure(learning=settings(rig, files="shadow", memory="shadow"))
    shadowed = rig.call("candidates.publish", this)
    assert (shadowed["stage"], bool(shadowed["shadowedAt"]), path.read_text()) == (
        "validated",
        True,
        BASE,
    )
    assert list(project.folder.iterdir()) == [path]
    assert [each["title"] for each in project.recall("emus").values()] == ["Emus"]
    rig.stop()

    rig.configure(learning=settings(rig))
    assert crash("publish", "after") == made["text"]
    assert crash("revert", "before") == made["text"]
    rig.configure()
    assert rig.call("candidates.get", this)["stage"] == "applied"
    with refused("LEARN_INVALID_TRANSITION", "off"):
        candidate(project, base=None)
    assert path.read_text() == made["text"]
    assert rig.call("candidates.revert", this)["stage"] == "reverted" and path.read_text() == BASE
