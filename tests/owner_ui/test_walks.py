"""The owner's day, in a real browser against a real daemon. The workers are scripted."""

import hashlib
import random
import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import logged_in
from tests.support.history import Claude
from tests.support.rig import caller, eventually
from tests.support.user import become

GROWING = """
say('Reading'); tool('cat notes')
wait_for('one'); say('Found'); say(' the')
wait_for('two'); say(' cause.')
update('tool_call_update', toolCallId='cat notes', status='completed', rawOutput='the output')
"""
TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


@pytest.fixture
def page(browser, rig):
    with logged_in(browser, rig) as opened:
        yield opened


@pytest.mark.long
def test_log_in_and_watch_a_task_grow(rig, page):
    expect(page.get_by_text(f"--home {rig.home.path} connect claude")).to_be_visible()
    rig.tool(action="create", prompt=GROWING, worker="acp", title="Find the cause")
    page.locator("#running").get_by_role("link", name="Find the cause").click()
    expect(page.locator("#prompt")).to_contain_text("Written by an AI")
    page.locator("#paging").scroll_into_view_if_needed()
    messages = page.locator(".timeline > .message .prose")
    expect(messages).to_have_text(["Reading"])
    (rig.workspace / "one").touch()
    expect(messages).to_have_text(["Reading", "Found the"])
    (rig.workspace / "two").touch()
    expect(messages).to_have_text(["Reading", "Found the cause."])
    expect(page.locator("#execution .status")).to_have_text("Completed")
    expect(page.locator("#report")).to_contain_text("Found the cause.")
    page.locator(".tool_call summary").first.press("Enter")
    expect(page.locator(".tool_call").get_by_text("the output", exact=True).last).to_be_visible()
    page.locator(".tool_call > .seq").click()
    expect(page.locator("#content")).to_contain_text('"sessionUpdate": "tool_call"')
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()


@pytest.mark.long
def test_watch_a_check_read_the_diff_meet_a_conflict_and_apply(rig, page):
    name, line = "<img src=x onerror=alert(1)>", "<script>alert(2)</script>"
    (rig.workspace / "a").write_text("old\n")
    dropped = rig.run("rm a", isolate=True)["taskId"]
    work = f"echo '{line}' | tee a > '{name}'"
    task_id = rig.start(work, isolate=True, check="cat a; exit 3", critical=True)
    page.goto(f"/tasks/{task_id}")
    expect(page.locator("#changes")).to_contain_text("It works in a copy")
    (asked,) = eventually(lambda: rig.call("approvals.list")["items"])
    rig.call("approvals.answer", approvalId=asked["approvalId"], allow=True)
    expect(page.locator("#check .status")).to_have_text("Check failed")
    expect(page.locator("#check pre")).to_have_text(line)
    expect(page.locator(".changed summary code")).to_have_text([name, "a"])
    expect(page.locator(".changed").last.locator("del, ins")).to_have_text(["-old", f"+{line}"])
    (rig.workspace / "a").write_text("mine\n")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#refusal")).to_contain_text("conflicts with that: a.")
    (rig.workspace / "a").write_text("old\n")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#decision .status")).to_have_text("Applied")
    page.goto(f"/tasks/{dropped}")
    page.get_by_role("button", name="Discard").click()
    expect(page.locator("#decision")).to_have_text(re.compile(r"Discarded\s+1 file · \+0 −1\s*$"))
    assert (rig.workspace / "a").read_text() == f"{line}\n"


def test_scrolling_reaches_the_end_of_a_long_timeline(rig, page):
    card = rig.run("for n in range(700): tool(f'step {n}')", "acp")
    page.goto(f"/tasks/{card['taskId']}")
    while not page.locator(".ending").count():
        page.mouse.wheel(0, 100_000)
    expect(page.locator(".tool_call")).to_have_count(700)
    expect(page.locator("#paging")).to_contain_text("1 to 706 of 706")


def test_page_through_a_long_report(rig, page):
    card = rig.run(
        "echo '# Title'; echo '```'; seq -f '# line %g' 4000; echo '```'; echo '**End**'"
    )
    page.goto(f"/tasks/{card['taskId']}")
    expect(page.get_by_role("heading", name="Title", exact=True)).to_be_visible()
    lines = page.locator("#report pre").inner_text().splitlines()
    for number in (2, 3):
        page.get_by_role("link", name="Next page").click()
        expect(page.get_by_text(f"Page {number} of 3")).to_be_visible()
        lines += page.locator("#content pre").inner_text().splitlines()
    assert lines == [f"# line {number}" for number in range(1, 4001)]
    expect(page.locator("#content strong")).to_have_text("End")


def test_snapshot_and_download_a_binary(rig, page):
    content = random.Random(1).randbytes(3_000_000)
    (rig.workspace / "数据.bin").write_bytes(content)
    page.goto(f"/tasks/{rig.run('true')['taskId']}")
    page.get_by_label("File in the workspace").fill("数据.bin")
    page.keyboard.press("Enter")
    expect(page.locator("#sha256")).to_have_text(hashlib.sha256(content).hexdigest())
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download").click()
    assert (saved.value.suggested_filename, saved.value.path().read_bytes()) == (
        "数据.bin",
        content,
    )


def test_cancel(rig, page):
    task_id = rig.start("sleep 600")
    page.goto(f"/tasks/{task_id}")
    page.get_by_role("button", name="Cancel task").click()
    expect(page.locator("#execution .status")).to_have_text("Cancelled")
    assert rig.processes(task_id) == []


def test_raise_a_limit_and_collect(rig, page):
    rig.call("tasks.configureLimits", maxTaskBytes=65_536, maxDocumentBytes=65_536)
    card = rig.run("seq 9000 >&2", title="Noisy")
    page.locator(".attention").get_by_role("link", name="Noisy").click()
    expect(page.locator("#capture .status")).to_have_text("Incomplete")
    page.get_by_role("button", name="Collect the rest").click()
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("#needed")).to_contain_text("The rest needs a maxTaskBytes of about")
    page.get_by_role("button", name="Raise the limit and collect").click()
    expect(page.locator("#capture .status")).to_have_text("Complete")
    assert len(rig.lines(card, "stderr")) == 9000
    rig.call("tasks.configureLimits", maxTaskBytes=131_072, maxDocumentBytes=131_072)
    again = rig.run("seq 30000 >&2")["taskId"]
    assert "maxTaskBytes" in rig.cli("collect", again, check=False).stderr
    assert ", complete" in rig.cli("collect", "--raise-limits", again).stdout


def test_forget_while_other_tabs_show_the_task(rig, page):
    card = rig.delegate("echo secret", caller("chat", "m1"))
    kept = rig.retain(card)
    rig.delegate("true", caller("other", sourceRecordIds=[kept["recordId"]]), title="Derived")
    task = f"/tasks/{card['taskId']}"
    others = [page.context.new_page() for _ in range(3)]
    for tab, path in zip(others, (task, f"{task}/events/1", "/memory"), strict=True):
        tab.goto(path)
        expect(tab.locator("main")).to_contain_text("secret")
    page.goto(task)
    page.locator("#forget").click()
    expect(page.get_by_role("link", name="Derived")).to_be_visible()
    expect(page.get_by_text("Earlier backups")).to_be_visible()
    page.get_by_role("button", name="Forget for good").click()
    assert "revoked" not in rig.statuses().values()
    page.get_by_label("I understand").check()
    page.get_by_role("button", name="Forget for good").click()
    expect(page.locator("main")).to_contain_text(re.compile(r"Files erased\s+2 tasks · 1 excerpt"))
    for tab, words in zip(others, ("was forgotten", "was forgotten", "Files erased"), strict=True):
        expect(tab.locator("main")).to_contain_text(words)
        assert "secret" not in tab.content()


def test_a_forgotten_task_leaves_the_screen_before_the_next_page_arrives(rig, page):
    card = rig.run("echo secret")
    page.goto(f"/tasks/{card['taskId']}")
    page.locator("#paging").scroll_into_view_if_needed()
    page.evaluate(TWO_FRAMES)
    # A browser stays where it is on a 204, as it does while a slow page loads.
    page.route(
        lambda url: card["taskId"] in url,
        lambda route: (
            route.fulfill(status=204) if route.request.is_navigation_request() else route.fallback()
        ),
    )
    rig.forget(card["taskId"])
    expect(page.locator("main")).to_be_empty()
    page.evaluate(TWO_FRAMES)


def test_switch_language_and_theme(page):
    page.get_by_role("link", name="Storage").click()
    page.get_by_role("button", name="简体中文").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("存储")
    page.get_by_role("button", name="主题：自动").click()
    page.get_by_role("button", name="主题：浅色").click()
    page.get_by_role("link", name="任务", exact=True).click()
    expect(page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


@pytest.mark.long
def test_answer_requests_for_permission(rig, page):
    task_id = rig.start("say(ask('rm -r build') + ' ' + ask('rm -r <i>src'))", "acp", title="Tidy")
    page.locator(".attention").get_by_role("link", name="Tidy").click()
    expect(page.locator(".approval")).to_contain_text("rm -r build")
    page.get_by_role("button", name="Allow once").click()
    expect(page.locator(".approval")).to_contain_text("rm -r <i>src")
    page.get_by_role("button", name="Deny").click()
    assert rig.report(rig.client.wait(task_id)) == "allow_once reject_once"


@pytest.mark.long
def test_hear_of_a_question_answer_it_and_see_the_cost(rig, page):
    page.add_init_script(
        "window.Notification = class { static permission = 'granted';"
        "constructor(title) { (window.shown ??= []).push(title) } addEventListener() {} }"
    )
    page.reload()
    asked = "question('<b>Name?</b>', a={'type': 'string'})"
    task_id = rig.start(f"spend(0.5); say({asked}['content']['a']); wait_for('go')", "acp")
    page.wait_for_function("() => window.shown?.join() === 'A task has a question'")
    page.click(f"#questions-{task_id}")
    expect(page.locator("#question pre")).to_have_text("<b>Name?</b>")
    page.fill("#message", "<i>Ada</i>")
    page.click("#send")
    expect(page.locator("#sent")).to_contain_text("Answered the question")
    expect(page.locator("#sent .text")).to_have_text("<i>Ada</i>")
    page.fill("#message", "Too late.")
    (rig.workspace / "go").touch()
    expect(page.locator("#report .prose")).to_have_text("<i>Ada</i>")
    page.click("#send")
    expect(page.locator("#message-note")).to_contain_text("was not delivered")
    expect(page.locator("#message")).to_have_value("Too late.")
    expect(page.locator("#cost")).to_have_text("$0.50 · as the agent says")
    page.click("text=Usage")
    expect(page.locator("#plot rect")).to_have_count(1)
    expect(page.locator("#table-worker tr", has_text="acp")).to_contain_text("$0.50")


@pytest.mark.long
def test_an_item_that_is_being_read_stays_open_as_it_grows(rig, page):
    task_id = rig.start("think('First'); wait_for('go'); think(' second'); time.sleep(600)", "acp")
    rig.wait_for_event(task_id, "agent_thought_chunk")
    page.goto(f"/tasks/{task_id}")
    page.locator(".reasoning summary").press("Enter")
    (rig.workspace / "go").touch()
    expect(page.locator(".reasoning .prose").get_by_text("First second")).to_be_visible()
    expect(page.locator(".reasoning summary")).to_be_focused()


@pytest.mark.long
def test_a_hit_opens_at_its_place(rig, page):
    rig.run("seq 20000; printf '明天开项\\347\\233\\256评审会'; seq 9000", title="Long")
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").fill("项目")
    page.keyboard.press("Enter")
    expect(page.locator(".hit mark").first).to_have_text("项目")
    page.locator(".hit", has_text="Report").get_by_role("link").click()
    expect(page.locator("#marked")).to_have_text("项目")
    expect(page.locator("#marked")).to_be_in_viewport()


@pytest.mark.long
def test_import_sessions_find_one_and_prune_it(browser, rig, monkeypatch):
    become(monkeypatch, user_home := rig.folder / "user")
    session = Claude("s", rig.workspace).talk("Where is the bilby?", "In its burrow.")
    session.write(session.place(user_home))
    with logged_in(browser, rig) as page:
        page.locator("#to-import").click()
        expect(page.locator("#found")).to_contain_text("claude 1 new")
        page.locator("#start").click()
        expect(page.locator("#counts")).to_contain_text("1 imported")
        page.goto("/search?q=bilby")
        page.locator("#show-filters").click()
        page.get_by_label("Came from").select_option("import")
        page.get_by_role("button", name="Search").click()
        page.get_by_role("link", name="Where is the bilby?").click()
        page.goto("/?origin=import")
        page.get_by_role("link", name="Where is the bilby?").click()
        expect(page.locator(".timeline .input")).to_contain_text("Person")
        address = page.url
        page.goto("/storage")
        page.locator("#to-prune").click()
        page.get_by_label("Came from").select_option("import")
        page.locator("#preview").click()
        page.get_by_label("I understand").check()
        page.locator("#commit").click()
        expect(page.get_by_role("status")).to_contain_text("Pruned: 1 task")
        page.goto(address)
        expect(page.get_by_role("heading")).to_have_text("This task was pruned")
