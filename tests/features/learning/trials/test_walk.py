"""From a lesson to a published file and back, in a real browser. One test runs a whole trial."""

import contextlib
import subprocess

import pytest
from playwright.sync_api import expect

from persona_tasks.features.learning.contract import trials
from persona_tasks.features.learning.trials.pages import as_in_file
from persona_tasks.owner_ui.rendering import environment
from tests.features.learning.test_walks import fill, follow, poll, press
from tests.features.learning.trials.test_publishing import investigated
from tests.owner_ui.filling import HOSTILE
from tests.owner_ui.test_accessibility import check
from tests.support.browser import logged_in, shown_id
from tests.support.learning import Project, cite
from tests.support.proving import BASE, OBEY, building, settings, start, validated, write_cases
from tests.support.rig import PROGRAM, WORKERS

CRLF_BASE = BASE.replace("\n", "\r\n")


@pytest.fixture(scope="module")
def source(shared):
    reading = WORKERS["sh"] | {"readable": [str(shared.workspace)]}  # where its gate is
    shared.configure({"sh": reading}, learning=settings(shared))
    return shared.run("echo 'no network: pass --offline'")


@pytest.fixture
def project(shared, source):
    return Project(shared, source)


@pytest.fixture(scope="module")
def page(browser, shared, source):
    """Without the content security policy, so escaping alone must hold."""
    with logged_in(browser, shared, bypass_csp=True) as opened:
        yield opened


def assert_inert(page):
    expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
    assert page.locator("main").locator("img, script, svg, [onerror], [onload]").count() == 0
    assert "onerror" not in page.title()


def confirm(page, name):
    page.get_by_text(f"{name}…").click()
    press(page, f"{name} it")


@contextlib.contextmanager
def trial_command(project, candidate_id, cases):
    path = write_cases(project.rig.folder / "cases.toml", cases, repeats=1)
    line = ["--home", project.rig.home.path, "changes", "trial", candidate_id, path, "-y", "--wait"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([PROGRAM, *line], **output) as command:
        try:
            yield command
        finally:
            command.kill()


@pytest.mark.long
def test_a_lesson_is_tried_published_watched_and_reverted(browser, shared, project, page):
    file, gate = project.folder / "AGENTS.md", project.folder / "gate"
    file.write_bytes(CRLF_BASE.encode())
    cited = [cite(project.source, 17, 26)]
    lesson_id = project.accepted(f"Build offline.{HOSTILE}", title=HOSTILE, evidence=cited)
    page.goto(f"/lessons/{lesson_id}")
    follow(page, "Make a candidate")
    form = page.url
    press(page, "Load its present text")
    expect(page.get_by_label("The whole new text")).to_have_value(BASE)
    text = f"{BASE}Build offline.{HOSTILE}\n"
    fill(page, {"The whole new text": text, "Followed if": "--offline"})
    press(page, "Make the candidate")
    expect(page.locator("#plan-note")).to_contain_text("Fill this in.")
    assert_inert(page)
    fill(page, {"Validation plan": f"Five builds.{HOSTILE}"})
    page.get_by_label("Title").press("Enter")
    expect(page.locator("#diff ins")).to_have_text(f"+Build offline.{HOSTILE}")
    expect(page.locator("#obstacle")).to_contain_text("needs a passed trial")
    expect(page.get_by_role("button", name="Publish")).to_have_count(0)
    here, candidate_id = page.url, shown_id(page)
    expect(page.locator("#start")).to_contain_text(f"persona-tasks changes trial {candidate_id}")
    follow(page, "Show in its source")
    expect(page.locator("#marked")).to_have_text("--offline")

    wait = f"until [ -e {gate} ]; do sleep 0.1; done"
    start(project, {"candidateId": candidate_id}, [building(1)[0] | {"prompt": wait}])
    page.goto(here)
    press(page, "Cancel the trial")
    expect(page.locator("#trials .entry > .badges")).to_contain_text("Cancelled")

    crashing = {"name": HOSTILE[:64], "prompt": f"{OBEY}; test -f built", "check": "true"}
    cases = [each | {"prompt": f"{wait}; {each['prompt']}"} for each in (*building(5), crashing)]
    latest = page.locator("#trials .entry", has_text="Attempt 2")
    with trial_command(project, candidate_id, cases) as command:
        expect(latest).to_contain_text("0 of 12 runs have ended")  # the page refreshes by itself
        gate.touch()
        printed = command.communicate(timeout=150)[0]
    assert "12 runs on sh" in printed and "Runs: 12 of 12" in printed and "1 broken" in printed
    assert "passed: wins 5, losses 0, ties 0, unclear 1, p = 0.0312" in printed
    poll(page)
    votes = ["5 Wins", "0 Losses", "0 Ties", "1 Unclear", "0.0312 p-value"]
    expect(latest.locator(".figure")).to_have_text(votes)
    won, unclear = (latest.locator("tr", has_text=name) for name in ("c0", "onerror"))
    expect(won.locator(".status")).to_have_text(["Win", "Failure", "Success"])
    expect(unclear.locator(".status")).to_have_text(["Unclear", "Broken", "Success"])
    assert_inert(page)
    for link in ("Task", "Check"):
        follow(won.locator(".new"), link)
        expect(page.locator("h1")).to_have_text("Trial: c0 (new)")
        expect(page.locator("#check .status")).to_have_text("Check passed")
        page.go_back()
    follow(won.locator(".new"), "Followed")
    expect(page.locator("#marked")).to_contain_text("--offline")

    page.goto(here)
    press(page, "Publish")
    expect(page.locator("#standing")).to_contain_text("Applied means written, not effective.")
    published = text.replace("\n", "\r\n").encode()
    assert file.read_bytes() == published
    later = shared.run(OBEY, workspace=str(project.folder))
    poll(page)
    expect(page.locator("#later li")).to_contain_text("With the published text")
    expect(page.locator("#later a")).to_have_attribute("href", f"/tasks/{later['taskId']}")
    check(browser, shared, [here, form, "/changes"], "dark", "zh", 360)

    file.write_bytes(published.replace(b"Build", b"Make"))
    confirm(page, "Revert")
    expect(page.get_by_role("alert")).to_contain_text("were edited near line 4")
    file.write_bytes(b"Mine.\r\n" + published)
    confirm(page, "Revert")
    expect(page.locator("#standing .status")).to_have_text("Reverted")
    assert file.read_bytes() == b"Mine.\r\n" + CRLF_BASE.encode()
    follow(page, "Show its runs")
    expect(page.locator("#trials tbody tr")).to_have_count(1)
    follow(page, "Changes")
    assert_inert(page)
    page.goto(f"/lessons/{lesson_id}")
    promotions = page.locator("#history li", has_text="Its publication changed")
    expect(promotions.locator(".status")).to_have_text(["Reverted", "Applied"])


@pytest.mark.long
def test_an_investigation_becomes_a_hint_after_its_fact_checks(project, page):
    signal_id = investigated(project)

    def make(version):
        page.goto(f"/signals/{signal_id}")
        follow(page, "Make a candidate")
        page.get_by_label("What to change").select_option("memory")
        page.get_by_label("It corrects a fact").check()
        fill(page, {"Memory id": HOSTILE, "Memory version": version, "Validation plan": "Read it."})
        fill(page, {"The whole new text": "It is on 8080."})
        press(page, "Make the candidate")

    make("")
    expect(page.locator("#facts .status")).to_have_text(["Passed", "Failed", "Passed"])
    confirm(page, "Discard")
    expect(page.locator("#standing .status")).to_have_text("Discarded")
    make("3")
    press(page, "Publish")
    assert_inert(page)
    page.locator("#later a").click()
    expect(page.locator("#wording")).to_contain_text(f"Corrects the memory {HOSTILE}")


@pytest.mark.long
def test_a_text_that_would_undo_a_newer_edit_is_refused_once(project, page):
    (file := project.folder / "AGENTS.md").write_text(BASE)
    page.goto(f"/changes/new?lesson={project.accepted('Be brief.')}")
    press(page, "Load its present text")
    fill(page, {"The whole new text": "Typed.\n", "Validation plan": "Try."})
    press(page, "Load its present text")
    expect(page.get_by_role("alert")).to_contain_text("would replace your text")
    file.write_text("Newer.\n")
    press(page, "Make the candidate")
    expect(page.get_by_role("alert")).to_contain_text("changed since you loaded it")
    press(page, "Make the candidate")
    expect(page.locator("#diff :is(del, ins)")).to_have_text(["-Newer.", "+Typed."])


def test_a_forget_names_the_file_and_then_its_edit_conflict(shared, project, page):
    file, (this, made) = project.folder / "AGENTS.md", validated(project)
    shared.call("candidates.publish", this)
    file.write_text(made["text"].replace("Build with", "Make with"))
    page.goto(f"/forget?lesson={made['lessonId']}")
    main = page.locator("main")
    expect(main).to_contain_text("1 candidate")
    expect(main).not_to_contain_text("Published files to revert")
    expect(page.locator(".conflicts")).to_contain_text(f"{file} · Lines: 5, 7")
    expect(page.locator(".conflicts pre")).to_contain_text("Make with --offline.")
    page.get_by_label("I understand").check()
    press(page, "Forget for good")
    expect(main).to_contain_text(f"Take it out by hand. Changes {file} · Lines: 5, 7")
    expect(main).to_contain_text("Published text that could not be taken out")
    follow(page, "Changes")
    expect(page.locator("#conflicts")).to_contain_text(str(file))
    press(page, "I have taken it out")
    expect(page.locator("#conflicts")).to_have_count(0)


def test_the_form_reads_no_file_outside_the_allowed_folders(project, page, tmp_path):
    (tmp_path / "AGENTS.md").write_text("Private words.")
    (project.folder / "AGENTS.md").symlink_to(tmp_path / "AGENTS.md")
    form = {"target": "agents", "path": str(project.folder / "AGENTS.md"), "load": "1"}
    address = f"/changes/new?lesson={project.accepted('Be calm.')}"
    reply = page.request.post(address, form=form, headers={"Referer": page.url})
    assert "outside learning.publish_folders" in reply.text() and "Private" not in reply.text()


def test_untouched_lines_keep_their_bytes_and_new_ones_get_the_files_ending():
    present = "a\r\nb\nc\x0c\r\nd\r\n"
    assert as_in_file("a\nnew\nb\nc\\x0c\n", present) == "a\r\nnew\r\nb\nc\x0c\r\n"
    assert as_in_file("a\nb", "") == "a\nb"


def test_every_term_of_a_change_has_a_name():
    words = environment("en").get_template("learning/change_words.html").module
    assert words.targets.keys() == set(trials.Guidance)
    assert words.stages.keys() == set(trials.Stage)
    assert words.trial_states.keys() == set(trials.TrialState)
    assert words.outcomes.keys() == set(trials.Outcome)
