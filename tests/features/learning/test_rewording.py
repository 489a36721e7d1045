"""A verdict or a citation holds only for the words that it was given for."""

import pytest

from tests.support.learning import cite, ok
from tests.support.rig import refused

OLD, NEW = "The proxy is on port 3128.", "The proxy is on port 8080."


def relations(project, lesson_id):
    found = project.lesson(lesson_id)["evidence"]
    return [(each["kind"], each.get("relation", "supports")) for each in found]


def supported(project):
    lesson_id = project.accepted(OLD)
    for belief in ("provisional", "supported"):
        ok(project.revise(lesson_id, "assess", belief=belief))
    return lesson_id


def by_persona(project, lesson_id, op, **more):
    """The id of the lesson that results, once the owner has accepted."""
    saved = ok(project.revise(lesson_id, op, **more))
    answer = {"changeIds": [saved["changeId"]]} if op == "edit" else {}
    project.rig.call("lessons.accept", answer or {"lessonIds": [saved["lessonId"]]})
    return saved["lessonId"]


@pytest.mark.parametrize("op", ["edit", "supersede"])
@pytest.mark.parametrize("words", [{"statement": NEW}, {"steps": "Use port 8080."}], ids=list)
def test_the_old_quote_and_belief_do_not_support_new_words(project, op, words):
    lesson_id = by_persona(project, supported(project), op, **words)
    assert relations(project, lesson_id) == [("archive", "context")]
    lesson = project.lesson(lesson_id)
    assert (lesson["belief"], lesson["caveats"]) == ("unassessed", ["unverifiable"])
    assert not project.recall("proxy")[lesson_id].get("citation")
    ok(project.revise(lesson_id, "assess", belief="provisional"))
    assert project.revise(lesson_id, "assess", belief="supported")["status"] == "error"


@pytest.mark.parametrize("op", ["edit", "supersede"])
def test_the_owners_new_words_rest_on_the_owners_word(project, daemon, op):
    saved = daemon.call("lessons.revise", lessonId=supported(project), op=op, statement=NEW)
    wanted = [("archive", "context"), ("user_statement", "supports")]
    assert (relations(project, saved["lessonId"]), saved["belief"]) == (wanted, "unassessed")


def test_evidence_given_with_an_edit_supports_it_even_if_it_was_cited_before(project):
    evidence = [cite(project.source), cite(project.source, 4)]
    lesson_id = by_persona(project, supported(project), "edit", statement=NEW, evidence=evidence)
    assert relations(project, lesson_id) == [("archive", "supports")] * 2


def test_other_fields_and_spacing_leave_belief_and_evidence_alone(project):
    fields = {"title": "Proxy", "why": "It is.", "statement": OLD.replace(" ", "\n")}
    lesson_id = by_persona(project, supported(project), "edit", **fields)
    assert project.lesson(lesson_id)["belief"] == "supported"
    assert relations(project, lesson_id) == [("archive", "supports")]


def test_a_refutation_does_not_pass_to_the_corrected_words(project, daemon):
    lesson_id, against = project.accepted(OLD), {"evidence": [cite(project.source, 4)]}
    waiting = ok(project.revise(lesson_id, "refute", reason="Refused.", **against))["changeId"]
    daemon.call("lessons.revise", against, lessonId=lesson_id, op="refute", reason="Refused.")
    assert daemon.call("lessons.revise", lessonId=lesson_id, statement=NEW)["belief"] != "refuted"
    assert ("archive", "contradicts") not in relations(project, lesson_id)
    with refused("LEARN_VERSION_CONFLICT", "no longer has"):
        daemon.call("lessons.accept", changeIds=[waiting])
    daemon.call("lessons.reject", changeIds=[waiting])


def test_a_waiting_changes_evidence_does_not_support_words_that_came_later(project, daemon):
    lesson_id = project.accepted(OLD)
    waiting = ok(project.revise(lesson_id, "edit", why="Seen.", evidence=[cite(project.source, 4)]))
    daemon.call("lessons.revise", lessonId=lesson_id, statement=NEW)
    daemon.call("lessons.accept", changeIds=[waiting["changeId"]])
    assert ("archive", "supports") not in relations(project, lesson_id)
