import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from persona_tasks import Client, TaskError
from persona_tasks.contract import ids
from persona_tasks.features.learning.lessons import health
from tests.support.learning import ALWAYS, cite, code, ok, reading
from tests.support.rig import refused

DAY_MS = 86_400_000


def test_closing_a_goal_takes_a_reflection_and_reports_what_is_left(project, daemon, source):
    goal_id = ok(project.goal("open", title="Ship it"))["goalId"]
    first = project.ring(goalId=goal_id, track="debug", assumption="It is DNS.")["ringId"]
    second = project.ring(goalId=goal_id)
    assert second["reminders"]["openRingIds"] == [first]
    third = project.ring(goalId=goal_id)["ringId"]
    assert (
        code(project.goal("review_ring", ringId=first, alignment="aligned")) == "INVALID_TRANSITION"
    )
    assert (
        project.close(first, False, findings=["Not DNS."], evidence=[cite(source)])["state"]
        == "failed"
    )
    assert project.close(third)["state"] == "completed"
    assert code(project.close(third)) == "INVALID_TRANSITION"
    ok(project.goal("review_ring", ringId=first, alignment="drifted", assumptionBroke=True))
    assert [each["kind"] for each in project.signals()] == ["drift"]

    assert code(project.goal("close", goalId=goal_id)) == "INVALID_ARGUMENT"
    closed = project.goal(
        "close", goalId=goal_id, summary="Half done.", doDifferently=["Check first."]
    )
    assert (closed["openRingIds"], closed["unreviewedRingIds"]) == ([second["ringId"]], [third])
    assert project.goal("close", goalId=goal_id, summary="Again.")["earlierReflections"] == 1
    goal, ring, *_ = project.goal("get", goalId=goal_id)["items"]
    assert goal["reflections"][0]["doDifferently"] == ["Check first."]
    assert (ring["track"], ring["result"]["findings"]) == ("debug", ["Not DNS."])
    assert (
        code(project.goal("start_ring", task="More", doneWhen="x", goalId=goal_id))
        == "INVALID_TRANSITION"
    )


def test_the_owner_lists_goals_and_rings_and_settles_signals(project, daemon):
    goal_id = project.goal("open", title="A goal")["goalId"]
    ring_id = project.ring(goalId=goal_id)["ringId"]
    (goal,) = daemon.call("goals.list", limit=1)["items"]
    assert (goal["goalId"], goal["ringCounts"]) == (goal_id, {"running": 1})
    (ring,) = daemon.call("rings.list", goalId=goal_id)["items"]
    assert ring["ringId"] == ring_id
    one, other = (
        project.learn("signal", kind=kind, summary="Seen.", ringId=ring_id)["signalId"]
        for kind in ("loop", "retry")
    )
    found = {"cause": "missing_guidance", "behaviour": "It looped.", "versionUsed": "none"}
    daemon.call("signals.investigate", found, signalId=one)
    daemon.call("signals.close", signalId=other)
    assert [each["state"] for each in project.signals()] == ["investigated", "closed"]


def test_a_proposal_is_recalled_within_its_own_goal_alone(project):
    goal_id = project.goal("open", title="A goal")["goalId"]
    lesson_id = project.propose("Quokkas smile.", goalId=goal_id)
    assert project.ring("quokkas")["lessons"] == []
    (told,) = project.ring("quokkas", goalId=goal_id)["lessons"]
    assert (told["lessonId"], told["caveats"]) == (lesson_id, ["unreviewed"])


def test_a_critical_ring_waits_for_the_owner(project, daemon):
    allowed, denied = (project.ring(critical=True)["ringId"] for _ in range(2))
    assert code(project.close(allowed)) == "OWNER_REQUIRED"
    assert allowed in [ring["ringId"] for ring in daemon.call("lessons.inbox")["criticalRings"]]
    assert daemon.call("rings.answer", ringId=allowed, allow=True)["state"] == "running"
    assert daemon.call("rings.answer", ringId=denied, allow=False)["state"] == "skipped"
    with refused("LEARN_INVALID_TRANSITION"):
        daemon.call("rings.answer", ringId=denied, allow=True)
    assert project.close(allowed)["state"] == "completed"


def test_a_critical_task_stays_queued_through_a_crash_until_the_owner_answers(project, daemon):
    names = ("allowed", "denied", "cancelled")
    cards = [
        project.create(f"touch {name}", doneWhen="Done.", critical=True, waitSeconds=30)
        for name in names
    ]
    assert {(card["status"], card["attention"]["kind"]) for card in cards} == {
        ("queued", "approval")
    }
    daemon.kill_daemon()
    assert project.delegate("true")["status"] == "completed"
    assert list(project.folder.iterdir()) == []
    daemon.call("approvals.answer", approvalId=cards[0]["attention"]["approvalId"], allow=True)
    daemon.call("rings.answer", ringId=cards[1]["ringId"], allow=False)
    daemon.call("tasks.cancel", taskId=cards[2]["taskId"])
    statuses = [daemon.client.wait(card["taskId"])["status"] for card in cards]
    assert statuses == ["completed", "cancelled", "cancelled"]
    assert [path.name for path in project.folder.iterdir()] == ["allowed"]
    states = [project.goal("get", ringId=card["ringId"])["items"][0]["state"] for card in cards]
    assert states == ["running", "skipped", "skipped"]


def test_of_two_answers_at_once_only_one_counts(project, daemon):
    def answer(action, arguments, allow):
        with contextlib.closing(Client(daemon.home.path)) as client, contextlib.suppress(TaskError):
            client.call(action, arguments, allow=allow)
            return ("completed", "running") if allow else ("cancelled", "skipped")

    for action in ("approvals.answer", "rings.answer"):
        card = project.create("true", doneWhen="Done.", critical=True, waitSeconds=30)
        by_ring, by_approval = (
            {"ringId": card["ringId"]},
            {"approvalId": card["attention"]["approvalId"]},
        )
        arguments = by_ring if action == "rings.answer" else by_approval
        with ThreadPoolExecutor() as pool:
            (expected,) = filter(
                None, pool.map(answer, [action] * 2, [arguments] * 2, (True, False))
            )
        status = daemon.client.wait(card["taskId"])["status"]
        assert (status, project.goal("get", **by_ring)["items"][0]["state"]) == expected


@pytest.mark.long
def test_a_critical_task_with_a_damaged_pack_can_be_cancelled(rig):
    task_id = rig.tool(action="create", prompt="true", critical=True, waitSeconds=30)["taskId"]
    rig.stop()
    rig.home.pack(task_id).write_bytes(b"junk")
    assert rig.call("tasks.cancel", taskId=task_id)["status"] == "cancelled"


def test_a_create_with_a_wrong_goal_makes_no_task(project, daemon):
    before = daemon.call("tasks.list")["total"]
    with refused("LEARN_NOT_FOUND", "goal"):
        project.create("true", doneWhen="Done.", goalId="goal-0")
    assert daemon.call("tasks.list")["total"] == before


def test_health_counts_shown_and_adopted_apart_and_only_advises(project, daemon):
    ignored, harmful, good = (
        project.accepted(f"Lemur {word}.") for word in ("one", "two", "three")
    )
    rule = project.accepted("A rare rule.", **ALWAYS)
    for number in range(3):
        assert project.lesson(good)["stats"]["health"] is None
        ok(project.close(project.ring("lemur")["ringId"], False, adoptedLessonIds=[harmful]))
        ring_id = project.ring("lemur")["ringId"]
        assert project.close(ring_id, adoptedLessonIds=[good])["adoptedLessonIds"] == [good]
        daemon.call("rings.judge", ringId=ring_id, validity="correct" if number else "incorrect")
    stats = project.lesson(good)["stats"]
    assert (stats["shown"], stats["adopted"], stats["health"]) == (6, 3, 0.67)
    assert [each["kind"] for each in project.signals()] == ["failure", "success", "success"]

    def advice(days):
        with reading(daemon) as db:
            found = health.advice(db, ids.now() + days * DAY_MS)
        return {
            (a.lesson_id, a.advice) for a in found if a.lesson_id in (ignored, harmful, good, rule)
        }

    today = {(ignored, "never_adopted"), (harmful, "always_failed")}
    assert advice(0) == today
    assert advice(31) == today | {(rule, "check_freshness")}
    assert advice(91) == advice(31) | {(harmful, "long_unused"), (good, "long_unused")}
    assert {(a["lessonId"], a["advice"]) for a in daemon.call("lessons.health")["advice"]} >= today
    assert project.lesson(harmful)["lifecycle"] == "current"
    daemon.call("lessons.revise", lessonId=rule, op="retire")


def test_the_personas_reports_page_through_the_playbook_and_show_trends(project, daemon):
    made = [
        project.accepted("Trade " + "x" * 3000, track="trade", caseSummary="A case.")
        for _ in range(5)
    ]
    pages = [project.learn("report", report="playbook", track="trade")]
    while cursor := pages[-1]["pageCursor"]:
        pages.append(project.learn("report", report="playbook", track="trade", pageCursor=cursor))
    assert [item["lessonId"] for page in pages for item in page["items"]] == made
    assert len(pages) > 1 and pages[0]["items"][0]["caseSummary"] == "A case."
    daemon.call("lessons.revise", lessonId=made[0], op="retire")
    assert (
        project.learn("report", report="playbook")["revisions"]["trade"]
        > pages[0]["revisions"]["trade"]
    )

    before = project.learn("report", report="stats")["items"][0]["weeks"][-1]
    project.accepted("Vicuna wool.")
    project.hook("message", "No, that is wrong.", messageId="1")
    project.recall("vicuna")
    project.hook("message", "不对", messageId="2")
    (stats,) = project.learn("report", report="stats")["items"]
    week = stats["weeks"][-1]
    assert (week["corrections"] - before["corrections"], week["repeats"] - before["repeats"]) == (
        2,
        1,
    )
    assert 0 < stats["repeatMistakeRate"] < 1
