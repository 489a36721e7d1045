"""From a failure to a lesson, and back from a slip of the hand, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import logged_in, shown_id
from tests.support.learning import Project, ok
from tests.support.rig import eventually


@pytest.fixture(scope="module")
def page(browser, shared):
    with logged_in(browser, shared) as opened:
        yield opened


@pytest.fixture(scope="module")
def source(shared):
    return shared.run("echo 'The port was taken.'")


@pytest.fixture
def project(shared, source):
    return Project(shared, source)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_a_failure_becomes_one_lesson_with_its_evidence(shared, page):
    task_id = shared.run("echo 'no linker' >&2; exit 1")["taskId"]
    (signal,) = eventually(lambda: shared.call("signals.list", taskId=task_id)["items"])
    page.goto("/inbox")
    expect(page.locator("#signals")).to_contain_text("The task failed")
    page.goto(f"/tasks/{task_id}")
    page.locator("#signals a").click()
    press(page, "Close")
    press(page, "Reopen")
    page.get_by_label("Cause").select_option("missing_guidance")
    page.get_by_label("Behaviour seen").fill("It built without a linker.")
    press(page, "Save")
    expect(page.locator("#versionUsed-note")).to_have_text("Version used: Fill this in.")
    expect(page.get_by_label("Version used")).to_have_attribute("aria-required", "true")
    page.get_by_label("Version used").fill("none")
    press(page, "Save")
    page.get_by_role("link", name="Make a lesson").click()
    expect(page.get_by_label("What happened")).to_have_value("It built without a linker.")
    page.get_by_label("Title").fill("Install the linker")
    page.get_by_label("Project folder").fill(f"{shared.workspace}-mistyped")
    press(page, "Save")
    expect(page.locator("#project-note")).to_contain_text("There is no such folder.")
    page.get_by_label("Project folder").fill(str(shared.workspace))
    press(page, "Save")
    expect(page.locator("#statement-note")).to_have_text("Statement: Fill this in.")
    page.get_by_label("Statement").fill("The build needs it.")
    page.get_by_role("button", name="Save").dblclick()
    expect(page.locator("#evidence")).to_contain_text("no linker")
    (made,) = shared.call("lessons.list", query="linker")["items"]
    assert made["lessonId"] == shown_id(page)
    page.locator(".from-signal a").click()
    expect(page.get_by_role("link", name="Install the linker")).to_be_visible()
    assert shown_id(page) == signal["signalId"]


def test_the_owner_closes_the_ring_of_an_ended_task(shared, page):
    ring_id = shared.run("true", doneWhen="It is up.")["ringId"]
    page.goto("/")
    page.locator("#to-inbox").click()
    press(page.locator("#to-close"), "It is done")
    expect(page.locator("#to-close")).to_have_count(0)
    assert shared.call("rings.list", ringId=ring_id)["items"][0]["state"] == "completed"
    other = shared.run("true", doneWhen="It is up.")["ringId"]
    assert shared.cli("goals", "close", other, "not-done").stdout.endswith("as not done.\n")
    assert shared.call("rings.list", ringId=other)["items"][0]["state"] == "failed"


def test_ticks_outlast_an_edit_and_a_rejection_can_be_undone(project, page):
    ticked, edited = (project.propose(f"{n} holds.", title=n) for n in ("Alpha", "Beta"))
    ok(project.revise(project.accepted("Gamma holds.", title="Gamma"), "retire", reason="Old."))
    page.goto("/inbox")
    for title in ("Alpha", "Gamma"):
        page.get_by_label(title, exact=True).check()
    page.locator(f"#edit-{edited}").click()
    page.get_by_label("Statement").fill("Beta holds, mostly.")
    press(page, "Save")
    press(page, "Reject selected")
    expect(page.get_by_text("Rejected: 2.")).to_be_visible()
    assert project.lesson(ticked)["lifecycle"] == "rejected"
    expect(page.locator("#changes")).to_have_count(0)
    press(page, "Undo")
    expect(page.locator("#changes")).to_contain_text("Gamma")
    page.get_by_label("Alpha", exact=True).check()
    page.get_by_role("button", name="Accept selected").dblclick()
    expect(page.get_by_text("Accepted: 1.")).to_be_visible()


def test_health_compares_pass_rates_and_a_receipt_can_be_reloaded(project, shared, page):
    card = shared.run("echo 'The quoll needs feeding.'")
    shared.retain(card)
    cited = [{"taskId": card["taskId"], "documentId": card["resultDocumentId"]}]
    lesson = project.accepted("Feed the quoll.", title="Quoll", evidence=cited, scope="global")
    for check, brief in (("true", True), ("false", True), ("false", False)):
        shared.run("exit 0 # feed the quoll", check=check, brief=brief, title="Briefed work")
    page.goto("/health")
    expect(page.locator("#pass-rates tr", has_text="Quoll")).to_contain_text(
        "50% (1 / 2)0% (0 / 1)"
    )
    expect(page.locator("#pass-rates")).to_contain_text("This is no trial")
    expect(page.locator("#settings dl")).to_be_hidden()
    assert f"{lesson[7:15]}  1 of 2 (50%)" in shared.cli("health").stdout
    page.goto(f"/forget?task={card['taskId']}")
    page.get_by_label("I understand").check()
    press(page, "Forget for good")
    expect(page.locator("#counts")).to_be_visible()
    page.reload()
    expect(page.locator("#counts")).to_contain_text("1 task · 1 excerpt")
    expect(page.locator(".exposed li")).to_have_text(["Briefed work"] * 2)
    expect(page.locator("#left")).to_contain_text("The persona's own copy of a retained excerpt")
