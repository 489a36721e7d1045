import uuid

from tests.support.learning import Project, cite, code, ok
from tests.support.rig import ref, refused
from tests.support.scan import files_holding


def canary():
    return f"x{uuid.uuid4().hex}"


def test_a_lesson_goes_with_its_source_and_the_briefed_task_is_listed_as_exposed(project, daemon):
    word, project.source = canary(), daemon.run("echo a finding")
    old = project.accepted(f"Okapi {word}.")
    daemon.call("lessons.revise", lessonId=old, op="edit", why=word, reason=word)
    new = daemon.call("lessons.revise", lessonId=old, op="supersede", title="Newer")["lessonId"]
    briefed = project.delegate(
        "say('ok')  # okapi\nend(); sys.exit()\n'''", worker="acp", doneWhen="Done."
    )
    assert daemon.search(word) == []
    source_id, pack = project.source["taskId"], daemon.home.pack(briefed["taskId"])

    preview = daemon.call("forget.preview", taskIds=[source_id])
    receipt = daemon.forget(source_id)
    for each in (preview, receipt, daemon.call("forget.receipts")["items"][0]):
        assert (each["erasedLessonIds"], each["exposedTaskIds"]) == (
            sorted([old, new]),
            [briefed["taskId"]],
        )
        assert "exposed_tasks" in each["outOfReach"]
    assert receipt["localCleanupComplete"]
    assert files_holding(word, daemon.home.path) == [pack]
    assert code(project.learn("get", lessonId=old)) == "FORGOTTEN"
    assert code(project.try_propose("Again.")) == "FORGOTTEN"

    again = daemon.forget(source_id, includeExposed=True)
    assert (briefed["taskId"] in again["revokedTaskIds"], again["exposedTaskIds"]) == (True, [])
    assert files_holding(word, daemon.home.path) == []


def test_a_lesson_that_cited_it_only_later_loses_the_citation_and_is_flagged(project, daemon):
    word, later = canary(), daemon.run("echo more")
    lesson_id = project.accepted("Dugongs graze.")
    ok(project.revise(lesson_id, "evidence", evidence=[cite(later) | {"rationale": word}]))
    assert daemon.forget(later["taskId"])["erasedCounts"] == {"evidence": 1}
    lesson = project.lesson(lesson_id)
    assert (len(lesson["evidence"]), lesson["caveats"]) == (1, ["lost_citation"])
    assert lesson["history"][0]["type"] == "forgotten"
    assert files_holding(word, daemon.home.path) == []


def test_words_given_with_evidence_go_with_it(project, daemon):
    word, later = canary(), daemon.run("echo more")
    refuted, reworded = project.propose("Dingoes bark."), project.propose("Camels spit.")
    daemon.call("lessons.accept", lessonIds=[refuted])
    project.delegate("echo dingoes; exit", doneWhen="Done.")
    change = project.revise(refuted, "refute", reason=word, evidence=[cite(later)])
    daemon.call("lessons.accept", changeIds=[change["changeId"]])
    daemon.call(
        "lessons.revise", lessonId=refuted, op="evidence", reason=word, evidence=[cite(later, 1)]
    )
    ok(project.revise(reworded, "edit", statement=word, evidence=[cite(later)]))
    briefed = project.delegate("echo dingoes; exit", doneWhen="Done.")["taskId"]

    receipt = daemon.forget(later["taskId"])
    assert (receipt["erasedLessonIds"], receipt["exposedTaskIds"]) == ([reworded], [briefed])
    daemon.forget(later["taskId"], includeExposed=True)
    assert files_holding(word, daemon.home.path) == []
    assert project.lesson(refuted)["belief"] == "refuted"


def test_what_was_said_of_a_lesson_on_another_goes_with_it(project, daemon):
    word, old, other = canary(), project.accepted("Old."), project.accepted("Other.")
    new = daemon.call("lessons.revise", lessonId=old, op="supersede", statement=word, reason=word)
    ok(project.revise(other, "link", link="supersedes", otherLessonId=new["lessonId"], reason=word))
    ok(
        project.revise(
            other, "link", link="contradicts", otherLessonId=new["lessonId"], reason=word
        )
    )
    assert daemon.forget(lessonIds=[new["lessonId"]])["erasedLessonIds"] == [new["lessonId"]]
    assert files_holding(word, daemon.home.path) == []


def test_a_conversation_takes_all_that_it_wrote_and_a_replay_revives_nothing(
    project, daemon, source
):
    word, kept = (
        canary(),
        daemon.call(
            "lessons.add",
            kind="observation",
            title="Kept",
            statement="Kept.",
            project=str(project.folder),
        ),
    )
    goal_id = project.goal("open", title=word)["goalId"]
    ring_id = project.ring(word, goalId=goal_id)["ringId"]
    project.close(ring_id, findings=[word])
    project.goal("close", goalId=goal_id, summary=word)
    project.hook("message", f"No, wrong: {word}", messageId="1")
    host = project.caller("1")
    lesson_id = project.propose(word, host)
    ok(project.revise(kept["lessonId"], "assess", belief="provisional", reason=word))
    ok(project.revise(kept["lessonId"], "edit", statement=word))
    assert files_holding(word, daemon.home.path)

    message = daemon.forget(sourceRefs=[ref(project.session, "1")])
    assert (message["erasedLessonIds"], message["erasedCounts"]["signal"]) == ([lesson_id], 1)
    assert code(project.try_propose(word, host)) == "FORGOTTEN"
    assert project.hook("message", f"No, wrong: {word}", messageId="1")["context"] == ""
    whole = daemon.forget(
        sourceRefs=[{"sourceSessionId": project.session, "wholeConversation": True}]
    )
    assert {"goal", "ring", "reflection", "change"} <= whole["erasedCounts"].keys()
    assert files_holding(word, daemon.home.path) == []
    assert project.lesson(kept["lessonId"])["belief"] == "provisional"
    assert Project(daemon, source).propose(word) != lesson_id  # the same words from a new source


def test_the_persona_cannot_forget_an_accepted_lesson_by_itself(project, daemon):
    def forget(card):
        arguments = {"taskId": card["taskId"]}
        return daemon.connection.call_tool("memory_forget", arguments, {})["result"]

    def waiting():
        return daemon.call("lessons.inbox")["forgetRequests"]

    proposed, accepted = daemon.run("echo one"), daemon.run("echo two")
    proposal = project.propose("Mere proposal.", evidence=[cite(proposed)])
    lesson_id = project.accepted("Accepted.", evidence=[cite(accepted)])
    assert forget(proposed)["erasedLessonIds"] == [proposal]
    assert [forget(accepted)["pendingOwner"] for _ in range(2)] == [True, True]
    assert project.lesson(lesson_id)["evidence"][0]["integrity"] == "intact"
    (request,) = waiting()
    daemon.call("forget.dismiss", requestId=request["requestId"])
    assert waiting() == [] and forget(accepted)["pendingOwner"]
    assert daemon.call("forget.commit", waiting()[0]["targets"])["erasedLessonIds"] == [lesson_id]
    assert waiting() == []


def test_backup_restore_and_salvage_keep_lessons_and_revive_none(rig):
    word, backup = canary(), rig.folder / "backup.tar"
    kept, lost = (
        rig.call("lessons.add", kind="decision", title="A title", statement=f"Moose {each}.")[
            "lessonId"
        ]
        for each in ("stay", word)
    )
    rig.call("archive.backup", path=str(backup))
    assert rig.forget(lessonIds=[lost, "lesson-typo"])["unmatchedTargets"] == ["lesson-typo"]
    rig.stop()
    assert "holds lessons" in rig.cli("restore", backup, check=False).stderr
    rig.cli("restore", backup, "--replace")
    assert files_holding(word, rig.home.path) == []
    rig.cli("verify", "--salvage")
    assert [each["lessonId"] for each in rig.call("lessons.recall", query="moose")["lessons"]] == [
        kept
    ]
    with refused("LEARN_FORGOTTEN"):
        rig.call("lessons.get", lessonId=lost)
