import hashlib
import json
import os
import sys

import pytest

from tests.support.learning import ALWAYS, PROCEDURE, Project, cite, code, ok
from tests.support.rig import refused


def events(project, lesson_id):
    return [event["type"] for event in reversed(project.lesson(lesson_id)["history"])]


def test_a_citation_is_a_checked_pointer_and_only_the_owner_accepts(project, daemon, source):
    reply = ok(project.try_propose("Install fonts first.", evidence=[cite(source, 16, 24)]))
    lesson_id = reply["lessonId"]
    assert (reply["lifecycle"], reply["belief"]) == ("proposed", "unassessed")
    (evidence,) = ok(project.learn("get", lessonId=lesson_id))["evidence"]
    assert (evidence["quote"], evidence["integrity"]) == ("中文 fonts", "intact")
    assert evidence["sha256"] == hashlib.sha256("中文 fonts".encode()).hexdigest()
    assert "excerpt" not in evidence

    assert code(project.learn("accept", lessonId=lesson_id)) == "OWNER_REQUIRED"
    assert (
        code(project.revise(lesson_id, "restore", reason="The user said so."))
        == "INVALID_TRANSITION"
    )
    with daemon.http("persona") as http:
        assert (
            http.post("/api/v1/lessons.accept", json={"lessonIds": [lesson_id]}).status_code == 403
        )
    assert project.recall("fonts") == {}
    assert project.recall("fonts", history=True)[lesson_id]["caveats"] == ["unreviewed"]

    daemon.call("lessons.accept", lessonIds=[lesson_id])
    assert project.recall("fonts")[lesson_id]["statement"] == "Install fonts first."
    assert project.lesson(lesson_id)["reviewedBy"] == "owner"
    assert events(project, lesson_id) == ["created", "lifecycle_changed"]


@pytest.mark.parametrize(
    ("changes", "expected", "mention"),
    [
        (lambda s: {"evidence": []}, "EVIDENCE_REQUIRED", "evidence"),
        (
            lambda s: {"evidence": [cite(s) | {"relation": "context"}]},
            "EVIDENCE_REQUIRED",
            "supporting",
        ),
        (lambda s: {"evidence": [cite(s, 0, 999)]}, "NOT_FOUND", "characters"),
        (lambda s: {"evidence": [cite(s, 5, 5)]}, "INVALID_ARGUMENT", "range"),
        (
            lambda s: {"evidence": [cite(s) | {"taskId": "task-" + "0" * 32}]},
            "NOT_FOUND",
            "no task",
        ),
        (
            lambda s: {"evidence": [cite(s) | {"documentId": "doc-" + "0" * 32}]},
            "NOT_FOUND",
            "no document",
        ),
        (lambda s: {"evidence": [{"kind": "file", "ref": "absent"}]}, "NOT_FOUND", "file"),
        (
            lambda s: {"evidence": [{"kind": "file", "ref": "/etc/passwd"}]},
            "NOT_FOUND",
            "workspace",
        ),
        (lambda s: {"evidence": [{"kind": "rumour"}]}, "INVALID_ARGUMENT", "user_statement"),
        (lambda s: {"signalIds": ["signal-0"]}, "NOT_FOUND", "signal"),
        (lambda s: {"kind": "procedure"}, "INVALID_ARGUMENT", "steps and invalidatesWhen"),
        (
            lambda s: PROCEDURE | {"evidence": [{"kind": "log", "ref": "x"}]},
            "EVIDENCE_REQUIRED",
            "checked",
        ),
        (lambda s: {"load": "always"}, "INVALID_ARGUMENT", "why and generalize"),
        (lambda s: {"kind": "hunch"}, "INVALID_ARGUMENT", "observation, diagnosis"),
        (lambda s: {"title": " "}, "INVALID_ARGUMENT", "title"),
        (lambda s: {"lifecycle": "current"}, "INVALID_ARGUMENT", "Valid"),
    ],
)
def test_a_bad_proposal_gets_its_code_and_changes_nothing(
    project, source, changes, expected, mention
):
    reply = project.try_propose("Quince jam sets.", **changes(source))
    assert (code(reply), mention in reply["message"]) == (expected, True), reply
    assert project.recall("quince", history=True) == {}


def test_arguments_may_be_written_as_models_write_them(project, source):
    citation = cite(source) | {"from": "0", "to": None, "ref": ""}
    reply = project.try_propose("Lenient.", evidence=json.dumps(citation), tags="one", why=None)
    assert project.lesson(ok(reply)["lessonId"])["tags"] == ["one"]


def test_a_repeated_call_writes_once(project):
    host = project.caller()
    assert project.propose("Once only.", host) == project.propose("Once only.", host)
    assert len(project.recall("once", history=True)) == 1


def test_near_duplicates_and_likely_conflicts_are_flagged_again_on_acceptance(project, daemon):
    first = project.accepted("Run the zircon migrations before the tests start.")
    again = project.try_propose("Run the zircon migrations before the tests start!")
    opposite = project.try_propose("Never run the zircon migrations before the tests start.")
    assert (again["duplicateLessonIds"], again["conflictLessonIds"]) == ([first], [])
    (decided,) = daemon.call("lessons.accept", lessonIds=[opposite["lessonId"]])["items"]
    assert first in opposite["conflictLessonIds"] and first in decided["conflictLessonIds"]


def test_belief_follows_its_table_and_contrary_evidence_alone_refutes_nothing(project, source):
    lesson_id = project.accepted("The port was taken.")

    def assess(belief, **more):
        reply = project.revise(lesson_id, "assess", belief=belief, **more)
        return code(reply) or reply["belief"]

    assert assess("supported") == "INVALID_TRANSITION"
    assert [assess("provisional"), assess("supported")] == ["provisional", "supported"]
    against = cite(source, 0, 9) | {"relation": "contradicts", "method": "read", "rationale": "No."}
    assert project.revise(lesson_id, "evidence", evidence=[against])["belief"] == "supported"
    assert [assess("contested"), assess("inconclusive")] == ["contested", "inconclusive"]
    assert assess("provisional", reason="Again.", evidence=[cite(source)]) == "EVIDENCE_REQUIRED"
    assert assess("provisional", evidence=[cite(source, 3)]) == "EVIDENCE_REQUIRED"
    assert assess("provisional", reason="Again.", evidence=[cite(source, 3)]) == "provisional"
    assert project.lesson(lesson_id)["lifecycle"] == "current"


def test_support_needs_intact_evidence_and_for_a_procedure_a_trial(project):
    hearsay = project.propose("Hearsay.", evidence=[{"kind": "commit", "ref": "abc123"}])
    for lesson_id, caveat in (
        (hearsay, "unverifiable"),
        (project.propose("P.", **PROCEDURE), "untested"),
    ):
        ok(project.revise(lesson_id, "assess", belief="provisional"))
        assert code(project.revise(lesson_id, "assess", belief="supported")) == "EVIDENCE_REQUIRED"
        assert caveat in project.lesson(lesson_id)["caveats"]


def test_a_constraint_has_no_belief_and_a_new_kind_resets_it(project):
    said = {
        "kind": "user_statement",
        "excerpt": "My token: abcdef123456. No GPU.",
        "stance": "constraint",
    }
    lesson_id = project.propose("No GPU.", kind="constraint", evidence=[said])
    assert code(project.revise(lesson_id, "assess", belief="provisional")) == "INVALID_TRANSITION"
    assert project.revise(lesson_id, "edit", kind="observation")["belief"] == "unassessed"
    (evidence,) = project.lesson(lesson_id)["evidence"]
    assert (evidence["excerpt"], evidence["stance"]) == (
        "My token: [masked]. No GPU.",
        "constraint",
    )


def test_the_agents_change_to_an_accepted_lesson_waits_for_the_owner(project, daemon):
    lesson_id = project.accepted("Old words.")
    edit = project.revise(lesson_id, "edit", statement="New words.", scope="conversation")
    retire = project.revise(lesson_id, "retire", reason="Stale.")
    assert edit["pendingOwner"] and project.lesson(lesson_id)["statement"] == "Old words."
    assert code(project.revise(lesson_id, "restore", reason="x")) == "INVALID_TRANSITION"
    waiting = [each["changeId"] for each in daemon.call("lessons.inbox")["changes"]]
    assert {edit["changeId"], retire["changeId"]} <= set(waiting)

    daemon.call("lessons.accept", changeIds=[edit["changeId"]])
    daemon.call("lessons.reject", changeIds=[retire["changeId"]])
    lesson = project.lesson(lesson_id)
    assert (lesson["statement"], lesson["scope"], lesson["lifecycle"]) == (
        "New words.",
        "conversation",
        "current",
    )
    edits = [event for event in lesson["history"] if event["type"] == "edited"]
    (edited,) = [event for event in edits if "evidenceIds" not in event["after"]]
    assert (edited["before"], edited["after"]) == (
        {"statement": "Old words."},
        {"statement": "New words."},
    )
    assert list(project.recall("words")) == [lesson_id]
    assert (
        ok(project.learn("recall", project.caller(sessionId="other"), query="words"))["lessons"]
        == []
    )


def test_an_edit_makes_no_procedure_out_of_hearsay(project):
    lesson_id = project.propose("Hearsay.", evidence=[{"kind": "log", "ref": "x"}])
    assert code(project.revise(lesson_id, "edit", **PROCEDURE)) == "EVIDENCE_REQUIRED"
    assert project.lesson(lesson_id)["kind"] == "diagnosis"


def test_masking_keeps_a_change_within_its_limits(project, daemon):
    lesson_id, title = project.accepted("Emus run."), "http://me:pw@host ".ljust(200, "x")
    change_id = project.revise(lesson_id, "edit", title=title)["changeId"]
    daemon.call("lessons.accept", changeIds=[change_id])
    assert project.lesson(lesson_id)["title"] == title.replace("pw", "**")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such a name")
def test_a_cited_path_that_is_not_utf8_is_refused(project):
    odd = project.folder / os.fsdecode(b"\xff")
    odd.touch()
    (project.folder / "link").symlink_to(odd)
    reply = project.try_propose("Odd.", evidence=[{"kind": "file", "ref": "link"}])
    assert (code(reply), "UTF-8" in reply["message"]) == ("INVALID_ARGUMENT", True)


def test_cleaning_a_page_of_the_inbox_skips_nothing_on_the_next(project):
    made, seen = [project.propose(f"{n} " + "x" * 3000) for n in range(7)], []
    page = project.learn("inbox")
    while True:
        mine = [each["lessonId"] for each in page["items"] if each.get("lessonId") in made]
        seen += mine
        if not page["pageCursor"]:
            break
        page = project.learn("inbox", clean=mine, pageCursor=page["pageCursor"])
    assert seen == made


def test_the_owner_lists_lessons_page_by_page(project, daemon):
    made = [project.accepted(f"Wombat {n}.", track="query") for n in range(3)]
    project.propose("Wombat proposal.", track="query")
    wanted = {"query": "wombats", "lifecycle": "current", "track": "query", "limit": 2}
    first = daemon.call("lessons.list", wanted)
    last = daemon.call("lessons.list", wanted, cursor=first["nextCursor"])
    assert [each["lessonId"] for each in first["items"] + last["items"]] == made[::-1]
    assert last["nextCursor"] is None


def test_a_refuted_lesson_stays_current_as_a_path_that_is_ruled_out(project, daemon, source):
    lesson_id, other = project.accepted("DNS is the cause."), project.accepted("DNS again.")
    assert code(project.revise(lesson_id, "refute", reason="I doubt it.")) == "EVIDENCE_REQUIRED"
    assert (
        code(project.revise(lesson_id, "refute", evidence=[cite(source, 4)])) == "INVALID_ARGUMENT"
    )
    change = project.revise(
        lesson_id, "refute", reason="It was the port.", evidence=[cite(source, 4)]
    )
    assert change["belief"] == "unassessed"
    daemon.call("lessons.accept", changeIds=[change["changeId"]])
    daemon.call("lessons.revise", lessonId=other, op="refute", reason="I know better.")
    found = project.recall("DNS")
    assert (found[lesson_id]["group"], found[lesson_id]["refutedBecause"]) == (
        "ruled_out",
        "It was the port.",
    )
    assert found[lesson_id]["citation"]["relation"] == "contradicts"
    assert "judgement" in found[other]["refutedBecause"]


def test_the_agent_can_neither_reopen_a_refuted_lesson_nor_crowd_one_out(project, daemon):
    lesson_id, long = project.accepted("Herons wade."), project.accepted("Egrets. " * 1000)
    ok(project.revise(lesson_id, "link", link="contradicts", otherLessonId=long))
    assert project.recall("herons")[lesson_id]["disputedWith"] == [long]
    daemon.call("lessons.revise", lessonId=lesson_id, op="refute", reason="They do not.")
    reply = project.revise(lesson_id, "assess", belief="inconclusive")
    assert (reply["belief"], reply["pendingOwner"]) == ("refuted", True)


def test_superseding_swaps_on_acceptance_and_a_revival_checks_the_successors(project, daemon):
    old = project.accepted("Use version one.")
    ok(project.revise(old, "assess", belief="provisional"))
    new = ok(project.revise(old, "supersede", statement="Use version two."))["lessonId"]
    assert list(project.recall("version")) == [old]
    daemon.call("lessons.accept", lessonIds=[new])
    assert list(project.recall("version")) == [new]
    assert (project.lesson(old)["lifecycle"], project.lesson(old)["belief"]) == (
        "superseded",
        "provisional",
    )
    for other in (new, old):
        reply = project.revise(old, "link", link="supersedes", otherLessonId=other)
        assert code(reply) == "RELATION_CYCLE"
    with refused("LEARN_INVALID_TRANSITION", new):
        daemon.call("lessons.revise", lessonId=old, op="restore", reason="Two is broken.")
    daemon.call("lessons.revise", lessonId=new, op="withdraw", reason="Two is broken.")
    with refused("LEARN_INVALID_ARGUMENT", "reason"):
        daemon.call("lessons.revise", lessonId=old, op="restore")
    daemon.call("lessons.revise", lessonId=old, op="restore", reason="Two is broken.")
    assert list(project.recall("version")) == [old]
    assert events(project, new)[-1] == "withdrawn"


def test_a_conflict_contests_both_sides_only_within_one_scope(project):
    one, other = project.accepted("Yaks like hay."), project.accepted("Oats are best.")
    narrow = project.accepted("Yaks like ice.", match={"season": "winter"})
    for rival in (other, narrow):
        ok(project.revise(one, "link", link="contradicts", otherLessonId=rival))
    found = project.recall("hay")
    assert {key: each["group"] for key, each in found.items()} == {
        one: "disputed",
        other: "disputed",
    }
    assert (found[one]["disputedWith"], found[other]["belief"]) == ([other], "contested")
    assert project.lesson(narrow)["belief"] == "unassessed"


def test_a_stale_version_changes_nothing_even_within_a_batch(project, daemon):
    first, second = project.propose("First."), project.propose("Second.")
    ok(project.revise(second, "edit", statement="Changed.", expectedVersion=1))
    assert (
        code(project.revise(second, "edit", statement="Lost.", expectedVersion=1))
        == "VERSION_CONFLICT"
    )
    with refused("LEARN_VERSION_CONFLICT", second):
        daemon.call("lessons.accept", lessonIds=[first, second], expectedVersions={second: 1})
    ok(project.learn("inbox", clean=[second], reason="Noise."))
    with refused("LEARN_INVALID_TRANSITION", "rejected"):
        daemon.call("lessons.accept", lessonIds=[first, second])
    assert project.lesson(first)["lifecycle"] == "proposed"
    assert project.lesson(second)["reviewedBy"] == "agent"


def test_an_agent_changes_only_lessons_in_its_scope_and_cleans_none_that_is_accepted(
    project, daemon
):
    lesson_id = project.accepted("Mine.")
    assert (
        code(Project(daemon).revise(lesson_id, "assess", belief="provisional")) == "SCOPE_MISMATCH"
    )
    assert code(project.learn("inbox", clean=[lesson_id])) == "OWNER_REQUIRED"
    assert code(project.try_propose("x", {"workspace": "/"}, scope="project")) == "SCOPE_MISMATCH"


def test_what_always_loads_is_refused_past_its_budget_until_there_is_room(project, daemon):
    first, second = (project.propose(word * 1400, **ALWAYS) for word in ("aaa ", "bbb "))
    daemon.call("lessons.accept", lessonIds=[first])
    with refused("LEARN_INVALID_ARGUMENT", "tokens"):
        daemon.call("lessons.accept", lessonIds=[second])
    daemon.call("lessons.revise", lessonId=first, op="retire")
    daemon.call("lessons.accept", lessonIds=[second])
    daemon.call("lessons.revise", lessonId=second, op="retire")


def test_a_long_lesson_is_read_in_parts_within_reply_bytes(project):
    statement = '长文 "quoted" ' * 2000
    lesson_id, text, offset = project.accepted(statement), "", 0
    assert ok(project.learn("recall", query="quoted"))["tooLongLessonIds"] == [lesson_id]
    while offset is not None:
        part = project.learn("get", lessonId=lesson_id, offset=offset)
        assert len(json.dumps(part, ensure_ascii=False, separators=",:").encode()) <= 10_000
        text, offset = text + part["statement"], part["nextOffset"]
    assert text == statement
