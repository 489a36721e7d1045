"""The owner's part in learning, in a real browser against a real daemon."""

import contextlib
import re
import sqlite3

import pytest
from playwright.sync_api import expect

from tests.owner_ui.filling import HOSTILE, asked_to_forget, with_distiller
from tests.support.browser import logged_in, shown_id
from tests.support.learning import ALWAYS, Project, cite, ok


@pytest.fixture(scope="module")
def source(shared):
    with_distiller(shared)
    return shared.run("echo 'The build needs 中文 fonts; the port was taken.'")


@pytest.fixture
def project(shared, source):
    return Project(shared, source)


@pytest.fixture(scope="module")
def page(browser, shared, source):
    with logged_in(browser, shared) as opened:
        yield opened


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).click()


def fill(page, texts):
    for label, text in texts.items():
        page.get_by_label(label, exact=True).fill(text)


def entry(page, text, within="main"):
    return page.locator(f"{within} li.entry", has_text=text)


def poll(page):
    page.evaluate("refresh()")


def test_accept_and_reject_in_batches(project, page):
    cited = [cite(project.source, 16, 24)]
    lessons = [
        project.propose(f"{n} holds.", title=n, evidence=cited) for n in ("Alpha", "Beta", "Gamma")
    ]
    page.goto("/")
    follow(page, "Learning")
    follow(entry(page, "Alpha"), "Show in its source")
    expect(page.locator("#marked")).to_have_text("中文 fonts")
    page.go_back()
    press(page, "Accept selected")
    expect(page.get_by_role("alert")).to_contain_text("Tick at least one")
    page.get_by_label("Alpha", exact=True).press("Space")
    page.get_by_label("Beta", exact=True).check()
    press(page, "Accept selected")
    expect(page.get_by_text("Accepted: 2.")).to_be_visible()
    press(page, "Select all")
    page.get_by_label("Note for the history").fill("Too vague.")
    press(page, "Reject selected")
    expect(page.get_by_text("No proposal waits.")).to_be_visible()
    found = list(map(project.lesson, lessons))
    assert [each["lifecycle"] for each in found] == ["current", "current", "rejected"]
    assert found[2]["history"][0]["reason"] == "Too vague."


def test_only_the_version_that_was_shown_is_accepted(project, page):
    steady, moving = (project.propose(f"{n} is so.", title=n) for n in ("Steady", "Moving"))
    page.goto("/inbox")
    press(page, "Select all")
    page.get_by_label("Note for the history").fill("Both fine.")
    page.evaluate("() => { refresh = async () => {} }")  # a tab that has not polled yet
    ok(project.revise(moving, "edit", statement="Something else."))
    press(page, "Accept selected")
    expect(page.get_by_role("alert")).to_contain_text("is at version 2, not 1")
    assert project.lesson(steady)["lifecycle"] == "proposed"
    expect(page.get_by_label("Note for the history")).to_have_value("Both fine.")
    expect(page.get_by_label("Moving")).not_to_be_checked()
    page.get_by_label("Moving").check()
    ok(project.revise(moving, "edit", statement="A third thing."))
    poll(page)
    expect(entry(page, "Moving")).to_contain_text("A third thing.")
    expect(page.get_by_label("Moving")).not_to_be_checked()
    expect(page.get_by_label("Steady")).to_be_checked()


def test_edit_a_proposal_and_accept_a_change(project, page):
    lesson = project.propose("\nBell \x07 rings.\r\n", title="Rough", tags=["a, b"])
    page.goto("/inbox")
    press(entry(page, "Rough"), "Edit")
    fill(page, {"Title": "Polished"})
    ok(project.revise(lesson, "edit", why="The persona's reason."))
    press(page, "Save")
    expect(page.get_by_text("The lesson changed meanwhile.")).to_be_visible()
    press(page, "Save")
    page.get_by_label("Polished").check()
    press(page, "Accept selected")
    expect(page.get_by_text("Accepted: 1.")).to_be_visible()
    found = project.lesson(lesson)
    untouched = ("\nBell \x07 rings.\r\n", ["a, b"], "The persona's reason.")
    assert (found["statement"], found["tags"], found["why"]) == untouched
    ok(project.revise(lesson, "edit", why="A better one.", scope="global"))
    poll(page)
    change = entry(page, "Polished", "#changes")
    expect(change.locator(".before")).to_have_text(
        ["The persona's reason.", "One project", str(project.folder)]
    )
    expect(change.locator(".after")).to_have_text(["A better one.", "Everywhere", "–"])
    page.get_by_label("Polished").check()
    press(page, "Accept selected")
    expect(change).to_have_count(0)
    assert project.lesson(lesson)["why"] == "A better one."


@pytest.mark.long
def test_a_refused_lesson_keeps_all_that_was_typed(project, page):
    typed = dict.fromkeys(("Title", "Why", "Tags"), HOSTILE[:40])
    typed |= {"Statement": f"\n{HOSTILE}\n" + "长" * 9000, "Only when": "os = linux\nbroken"}
    typed |= {"Project folder": str(project.folder)}
    page.goto("/lessons")
    follow(page, "Add a lesson")
    fill(page, typed)
    page.get_by_label("Loads").select_option("on_demand")
    for message, mend in [
        ("write line 2 as name = value", lambda: fill(page, {"Only when": "os = linux"})),
        ("Choose one project", lambda: page.get_by_label("Scope").select_option("project")),
    ]:
        press(page, "Save")
        expect(page.get_by_role("alert").last).to_contain_text(message)
        assert {
            label: page.get_by_label(label, exact=True).input_value() for label in typed
        } == typed
        mend()
        typed["Only when"] = "os = linux"
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text(typed["Title"])
    found = project.lesson(shown_id(page))
    assert (found["statement"], found["match"]) == (typed["Statement"], {"os": "linux"})
    assert (found["load"], found["scopeId"]) == ("on_demand", str(project.folder))


@pytest.mark.long
def test_take_a_lesson_through_its_life(project, page):
    lesson = project.accepted("Fonts are missing.", title="Fonts", revalidateOn={"os": "12"})
    other = project.accepted("The cache is cold.", title="Cache")
    where = "/tasks/{taskId}/documents/{documentId}?from=4&to=9#marked".format(
        **cite(project.source)
    )

    def do(name, texts, shows):
        follow(page, name)
        fill(page, texts)
        press(page, name)
        expect(page.locator("#lesson")).to_contain_text(shows)

    page.goto(f"/lessons/{lesson}")
    do("Assess", {}, "Provisional")
    do("Revalidate", {"Recheck if these change": "os = 13"}, "os = 13")
    do("Link", {"The other lesson's id or address": other}, "The cache is cold.")
    follow(page, "Refute")
    fill(page, {"Evidence (optional)": project.rig.url + where})
    press(page, "Refute")
    expect(page.locator("#reason-note")).to_contain_text("Give a reason")
    fill(page, {"Reason": "It builds without."})
    press(page, "Refute")
    expect(page.locator("#evidence li").last).to_contain_text(
        re.compile("Contradicts.*build", re.S)
    )
    (project.folder / "notes").write_text("one")
    do("Add evidence", {"Evidence": str(project.folder / "notes")}, "Evidence added")
    (project.folder / "notes").write_text("another")
    do("Withdraw", {}, "Source changed")
    do("Restore", {"Reason": "Needed after all."}, "Needed after all.")
    do("Supersede", {"Statement": "Only one font is missing."}, "Supersedes")
    found = project.lesson(lesson)
    assert (found["lifecycle"], found["belief"]) == ("superseded", "refuted")


@pytest.mark.long
def test_filter_search_and_page_the_playbooks(shared, source, page):
    for number in range(51):
        fields = {"title": f"Trade {number}", "statement": f"Ticker t{number}x", "track": "trade"}
        shared.call("lessons.add", kind="decision", **fields)
    page.goto("/lessons")
    page.get_by_label("Track").select_option("trade")
    press(page, "Search")
    expect(page.get_by_role("heading", level=2)).to_have_text("Trade Playbook revision 102")
    follow(page, "Older")
    expect(page.locator(".entry .name")).to_have_text(["Trade 0"])
    page.get_by_role("searchbox").fill("t7x")
    page.keyboard.press("Enter")
    expect(page.locator(".entry .name")).to_have_text(["Trade 7"])


def test_approve_and_refuse_critical_steps(project, page):
    task_id = project.create("true", title="Deploy", doneWhen="Live.", critical=True)["taskId"]
    ring_id = project.ring("Drop the table", critical=True)["ringId"]
    page.goto("/inbox")
    press(entry(page, "Drop the table"), "Refuse")
    expect(entry(page, "Drop the table")).to_have_count(0)
    follow(entry(page, "Deploy"), "Open its task")
    expect(page.locator(".approval")).to_contain_text("May this critical task start?")
    expect(page.locator("#execution")).to_contain_text("starts only if you approve")
    press(page, "Approve")
    expect(page.locator("#ring .status")).to_have_text("Still open")
    assert project.rig.client.wait(task_id)["status"] == "completed"
    late = project.rig.http().post(f"/rings/{ring_id}", data={"allow": "true"})
    assert late.status_code == 409 and "is skipped" in late.text


@pytest.mark.long
def test_judge_a_ring_and_distil_what_follows(project, page):
    goal_id = project.goal("open", title="Link it")["goalId"]
    rings = [project.ring(f"Try {n}", goalId=goal_id)["ringId"] for n in range(4)]
    project.ring("A stray step")
    ok(project.close(rings[0]))
    page.goto("/goals")
    expect(page.locator("#loose")).to_contain_text("A stray step")
    expect(page.locator("#loose")).not_to_contain_text("Try")
    follow(page.locator(".goal", has_text="Link it"), "All rings")
    press(entry(page, "Try 0"), "Incorrect")
    expect(page.get_by_role("button", pressed=True)).to_have_text("Incorrect")
    follow(page, "Inbox")
    press(page, "Distil what is new")
    expect(page.locator("#prompt")).to_contain_text("Made for a distillation")
    project.rig.client.wait(task_id := shown_id(page))
    page.goto("/inbox")
    expect(page.get_by_label("Distilled", exact=True)).to_be_visible()
    expect(page.locator("#runs")).to_contain_text("Result 2 was refused")
    expect(page.locator("#runs .name")).to_have_attribute("href", f"/tasks/{task_id}")


@pytest.mark.long
def test_weigh_and_investigate_a_signal_in_chinese(browser, project):
    project.accepted("Use the quartz compiler.", title="Quartz")
    project.rig.retain(project.source)
    project.recall("quartz compiler fonts")
    project.hook("message", "不对，你搞错了", messageId="m1")
    with logged_in(browser, project.rig, locale="zh") as page:
        page.goto("/signals")
        page.get_by_label("类型").select_option("correction")
        press(page, "筛选")
        for words in ("Use the quartz compiler.", "the port was taken"):
            expect(page.locator(".in-play")).to_contain_text(words)
        expect(page.locator(".entry")).to_contain_text("纠正发生时有经验正在使用")
        press(page, "不同意")
        expect(page.get_by_role("button", pressed=True)).to_have_text("不同意")
        follow(page, "调查")
        page.get_by_label("涉及的经验").select_option(label="Quartz")
        fill(page, {"观察到的行为": "用错了编译器"})
        press(page, "保存")
        expect(page.locator("#versionUsed-note")).to_contain_text("请填写此项")
        fill(page, {"所用版本": "2"})
        press(page, "保存")
        expect(page.locator(".terms")).to_contain_text(re.compile("用错了编译器.*Quartz", re.S))
        press(page, "关闭")
        expect(page.locator("h2 .status")).to_have_text("已关闭")
    assert [(s["state"], s["ownerAgrees"]) for s in project.signals()] == [("closed", False)]


@pytest.mark.long
def test_follow_the_advice_on_health(project, page):
    unused = project.accepted("Zebras need stripes.", title="Zebras")
    stale = project.accepted("Keep to the left.", title="Left", **ALWAYS)
    for _ in range(3):
        ok(project.learn("recall", project.caller(sessionId=None), query="zebras"))
    with contextlib.closing(sqlite3.connect(project.rig.home.catalogue)) as db, db:
        aged = "json_set(body, '$.createdAt', 1, '$.acceptedAt', 1)"  # no test can wait 30 days
        db.execute(f"UPDATE lessons SET body = {aged} WHERE id = ?", (stale,))
    page.goto("/health")
    expect(page.get_by_text("shows whether your lessons help")).to_be_visible()
    shown = project.rig.call("lessons.health")["statistics"]["shown"]
    plot = page.get_by_role("img", name="Uses of lessons each week")
    expect(plot).to_have_accessible_name(re.compile(rf"Shown: (0, ){{11}}{shown}\."))
    expect(plot.locator("rect.series-1")).to_be_visible()
    press(page.locator("#advice li", has_text="Zebras"), "Retire")
    expect(page.locator("#advice li")).to_have_count(1)
    press(page, "Revalidate")
    expect(page.get_by_text("No lesson needs a look.")).to_be_visible()
    assert project.lesson(unused)["lifecycle"] == "archived"
    assert project.lesson(stale)["lastValidatedAt"]


@pytest.mark.long
def test_forget_a_source_and_then_the_task_that_was_briefed(project, page):
    rig, project.source = project.rig, project.rig.run("echo walruses")
    lesson = project.accepted("Walruses dislike noise.", title="Quiet")
    briefed = project.delegate("Feed the walruses", worker="echo", doneWhen="Fed.")["taskId"]
    page.goto(f"/tasks/{briefed}")
    expect(page.locator("#briefing")).to_contain_text("Walruses dislike noise.")
    follow(page.locator("#ring"), "Quiet")
    expect(page.locator("#shown, #adopted")).to_have_text(["1", "0"])
    follow(page, "Forget…")
    follow(page, "Forget these too…")
    expect(page.locator("#doomed").get_by_role("link")).to_have_text(["Feed the walruses", "Quiet"])
    assert asked_to_forget(rig, project.source)
    page.goto("/inbox")
    press(page, "Dismiss")
    expect(page.locator("#requests")).to_have_count(0)
    assert asked_to_forget(rig, project.source)
    poll(page)
    follow(page.locator("#requests"), "Forget…")
    with page.context.new_page() as other:
        other.goto(f"/lessons/{lesson}/edit")
        page.get_by_label("I understand").check()
        press(page, "Forget for good")
        expect(page.locator("main")).to_contain_text(re.compile(r"1 lesson.*1 exposed task", re.S))
        other.evaluate("void refresh()")
        expect(other.get_by_role("heading")).to_have_text("This was forgotten")
    assert rig.statuses()[briefed] == "completed"
    follow(page, "Forget these too…")
    page.get_by_label("I understand").check()
    press(page, "Forget for good")
    expect(page.get_by_role("heading", level=1)).to_have_text("Receipt")
    assert rig.statuses()[briefed] == "revoked"
