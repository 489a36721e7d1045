"""What becomes of a candidate when its lesson changes."""

import pytest

from tests.support.learning import PROCEDURE
from tests.support.proving import BASE, building, candidate, ended, start, validated
from tests.support.rig import refused

REFUTE, WITHDRAW = {"op": "refute", "reason": "It failed."}, {"op": "withdraw"}


def published(project):
    this, made = validated(project, "Use port 3128.")
    project.rig.call("candidates.publish", this)
    return this, {"lessonId": made["lessonId"]}


def doubt(daemon, this):
    """What the inbox asks about it. The candidate and its list say the same."""
    asked = {e["candidateId"]: e["doubt"] for e in daemon.call("lessons.inbox")["doubted"]}
    listed = {e["candidateId"]: e["doubt"] for e in daemon.call("candidates.list")["items"]}
    found = daemon.call("candidates.get", this)["doubt"]
    assert asked.get(this["candidateId"]) == listed[this["candidateId"]] == found
    return found


@pytest.mark.parametrize(
    ("revision", "wanted"),
    [
        (REFUTE, "refuted"),
        (WITHDRAW, "retired"),
        ({"op": "retire"}, "retired"),
        ({"op": "supersede", "statement": "Use port 8080."}, "retired"),
        ({"statement": "Use port 8080."}, "reworded"),
    ],
)
def test_the_owner_is_asked_to_revert_what_its_lesson_no_longer_backs(
    project, daemon, revision, wanted
):
    this, lesson = published(project)
    daemon.call("lessons.revise", lesson, why="Nothing that was published.")
    assert doubt(daemon, this) is None
    daemon.call("lessons.revise", lesson | revision)
    assert doubt(daemon, this) == wanted
    daemon.call("candidates.revert", this)
    assert (doubt(daemon, this), (project.folder / "AGENTS.md").read_text()) == (None, BASE)


def test_keeping_answers_the_question_until_the_lesson_changes_again(project, daemon):
    this, lesson = published(project)
    daemon.call("lessons.revise", lesson | WITHDRAW)
    daemon.call("lessons.revise", lesson, op="restore", reason="A slip.")
    assert doubt(daemon, this) is None
    daemon.call("lessons.revise", lesson | REFUTE)
    asked = daemon.cli("inbox").stdout
    assert this["candidateId"] in asked and "changes revert|keep" in asked
    daemon.cli("changes", "keep", this["candidateId"])
    assert doubt(daemon, this) is None and "3128" in (project.folder / "AGENTS.md").read_text()
    daemon.call("lessons.revise", lesson | WITHDRAW)
    assert doubt(daemon, this) == "retired"
    daemon.call("candidates.revert", this)
    with refused("LEARN_INVALID_TRANSITION", "nothing to keep"):
        daemon.call("candidates.keep", this)


def test_the_pages_ask_and_take_the_answer(project, daemon):
    this, lesson = published(project)
    own_page, question = f"/changes/{this['candidateId']}", "Agents still get this text"
    pages = ("/inbox", "/changes", own_page)
    with daemon.http() as web:
        for revision, answered_on in ((REFUTE, "/inbox"), (WITHDRAW, own_page)):
            daemon.call("lessons.revise", lesson | revision)
            assert [page for page in pages if question not in web.get(page).text] == []
            assert web.post(answered_on, data={"keep": this["candidateId"]}).status_code == 303
            assert [page for page in pages if question in web.get(page).text] == []


def test_a_hint_is_doubted_as_a_file_is(project, daemon):
    lesson_id = project.accepted("The quokka server is on port 3128.", kind="observation")
    hint = {"target": "memory", "memoryId": "m7", "memoryVersion": "1", "factual": True}
    made = daemon.call("candidates.create", hint, plan="Check.", lessonId=lesson_id)
    this = {"candidateId": made["candidateId"]}
    hint_id = daemon.call("candidates.publish", this)["hintLessonId"]
    daemon.call("lessons.revise", REFUTE, lessonId=lesson_id)
    assert doubt(daemon, this) == "refuted"
    daemon.call("lessons.revise", WITHDRAW, lessonId=hint_id)
    assert doubt(daemon, this) is None


@pytest.mark.parametrize(
    ("field", "old"), [("statement", "Use port 3128."), ("title", "Building"), ("steps", "")]
)
def test_old_words_are_neither_tried_nor_published_after_an_edit(project, daemon, field, old):
    this, made = validated(project, "Use port 3128.")
    daemon.call("lessons.revise", {field: "Use port 8080."}, lessonId=made["lessonId"])
    with refused("LEARN_EVIDENCE_REQUIRED", "reworded"):
        daemon.call("candidates.publish", this)
    with refused("LEARN_VERSION_CONFLICT", "reworded"):
        start(project, made, building(1))
    assert daemon.call("candidates.get", this)["stage"] == "draft"
    assert (project.folder / "AGENTS.md").read_text() == BASE
    daemon.call("lessons.revise", {field: old}, lessonId=made["lessonId"])
    assert daemon.call("candidates.publish", this)["stage"] == "applied"


def test_a_trial_gives_no_verdict_on_words_that_were_edited_while_it_ran(project, daemon):
    lesson_id = project.accepted("No network.", **PROCEDURE | {"steps": "Pass --offline."})
    edited = project.folder / "edited"
    prompt = f"until test -e {edited}; do sleep 0.05; done; grep -q offline AGENTS.md && touch bad"
    case = {"name": "c", "prompt": f"{prompt}; true", "check": "test ! -e bad", "regression": True}
    trial_id = start(project, candidate(project, lessonId=lesson_id), [case])
    daemon.call("lessons.revise", lessonId=lesson_id, statement="Only on the train.")
    edited.touch()
    assert ended(daemon, trial_id)["finding"] == "regressed"
    assert project.lesson(lesson_id)["belief"] == "unassessed"
