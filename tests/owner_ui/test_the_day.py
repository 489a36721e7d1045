"""The owner's day in a real browser: what needs me, what did it do, and where is that task."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import logged_in
from tests.support.history import Claude

LONG = """
for n in range(150):
    tool(f'step {n}', 'fine')
    if n in (60, 130):
        update('tool_call', toolCallId=f'bad{n}', title='shell', rawInput={'command': f'make {n}'})
        update('tool_call_update', toolCallId=f'bad{n}', status='failed', rawOutput=f'broke {n}')
update('tool_call', toolCallId='e', title='edit', status='completed',
       content=[{'type': 'diff', 'path': 'cart.py', 'oldText': 'a', 'newText': 'b'}])
for part in ('The \\u6570', '\\u636e is in the wom', 'bat table.'):
    say(part)
"""


@pytest.fixture(scope="module")
def page(browser, shared):
    with logged_in(browser, shared, viewport={"width": 1280, "height": 720}) as opened:
        yield opened


@pytest.fixture(scope="module")
def long_task(shared):
    return f"/tasks/{shared.run(LONG, 'acp', title='Long')['taskId']}"


def test_the_first_page_begins_with_what_needs_the_owner(shared, page):
    running = shared.start("sleep 600", title="Sleeper")
    shared.run("echo a > a", isolate=True, check="false", title="Broken")
    good = shared.run("echo b > b", isolate=True, check="true", title="Good")["taskId"]
    asking = [
        shared.start(prompt, "acp")
        for prompt in ("ask('rm')", "question('Which?', a={'type': 'string'})")
    ]
    list(map(shared.attention, asking))
    page.goto("/")
    sections = page.locator("#needs section")
    order = sections.evaluate_all("all => all.map((each) => each.id)")
    assert order == ["approvals", "questions", "patches", "checks", "running"]
    expect(sections).to_contain_text(["rm", "Which?", "Good", "Broken", "Sleeper"])
    shared.call("tasks.discard", taskId=good)
    expect(page.locator("#patches")).to_have_count(0)
    for task_id in (running, *asking):
        shared.call("tasks.cancel", taskId=task_id)


def test_the_first_screen_has_the_request_the_change_the_check_and_the_cost(shared, page):
    work = "open('new', 'w').write('x'); spend(0.25); say('Words. ' * 900)"
    card = shared.run(work, "acp", isolate=True, check="true")
    for width, height in ((390, 844), (1280, 720)):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(f"/tasks/{card['taskId']}")
        answers = {"#prompt": "open(", "#changed": "1 file", "#verdict": "passed", "#cost": "$0.25"}
        for place, words in answers.items():
            expect(page.locator(place)).to_contain_text(words)
            expect(page.locator(place)).to_be_in_viewport(ratio=1)


def test_filters_combine_and_stay_in_the_address(shared, page):
    for name in ("shop", "blog"):
        (folder := shared.folder / name).mkdir()
        shared.run("exit(1)", "python", workspace=str(folder), title=f"Failed in {name}")
    shared.run("exit 1", workspace=str(folder), title="Another worker")
    page.goto("/?status=failed")
    page.locator("#list .task-row", has_text="Failed in blog").get_by_text("python").click()
    page.locator("#list .project", has_text="blog").click()
    expect(page.locator("#list .what > a")).to_have_text(["Failed in blog"])
    assert all(each in page.url for each in ("status=failed", "worker=python", "project=%2F"))
    page.get_by_label("Project folder").fill("nowhere")
    page.locator("#find").click()
    expect(page.locator("#project-note")).to_contain_text("absolute path")
    page.get_by_label("Project folder").fill("shop")
    page.get_by_label("Words").fill("failed")
    page.get_by_label("Words").press("Enter")
    expect(page.locator(".found .name")).to_have_text(["Failed in shop"])
    expect(page.locator(".found .name mark")).to_have_text("Failed")


def test_a_long_timeline_is_filtered_and_jumps_from_error_to_error(page, long_task):
    items = page.locator(".timeline > li:visible")
    page.goto(long_task)
    for number in (60, 130):
        page.locator("#next-error").click()
        expect(items.first).to_contain_text(f"make {number}")
        expect(page.get_by_text(f"broke {number}").last).to_be_in_viewport()
    page.locator("#next-error").click()
    expect(page.locator("#no-error")).to_be_visible()
    for only, texts in [
        ("errors", ["broke 60", "broke 130"]),
        ("edits", ["cart.py"]),
        ("messages", ["Input", "The 数据 is in the wombat table."]),
    ]:
        page.locator(f"#only-{only}").click()
        expect(items).to_have_text([re.compile(each) for each in texts])
    page.locator("#only-commands").click()
    expect(items.first).to_have_text(re.compile("step 0.*fine", re.S))
    expect(page.locator(".timeline .message")).to_have_count(0)
    page.locator("#to-latest").click()
    expect(page.locator(".timeline .message")).to_be_in_viewport()


def test_a_failed_check_is_an_error_and_a_command_is_known_by_its_kind(shared):
    work = (
        "update('tool_call', toolCallId='a', title='npm run build', kind='execute'); say('Built.')"
    )
    task_id = shared.run(work, "acp", check="false")["taskId"]
    (error,), (command,) = (
        shared.call("tasks.timeline", taskId=task_id, only=only)["items"]
        for only in ("errors", "commands")
    )
    assert (error["text"], command["name"]) == ("The check failed: exit code 1.", "npm run build")


def test_a_session_that_begins_with_a_command_shows_its_first_request(shared, page):
    session = Claude("slash").talk("/init", "Made.", "Where is the quoll?", "Away.")
    shared.cli("import", "--yes", session.write(shared.folder / "slash.jsonl"))
    page.goto("/?origin=import")
    page.get_by_role("link", name="Where is the quoll?").click()
    expect(page.locator("#prompt .text")).to_have_text("Where is the quoll?")


@pytest.mark.long
def test_an_old_project_is_found_by_its_folders_name(shared):
    for number in range(32):
        session = Claude(f"in{number}", shared.folder / f"p{number}").talk(f"Job {number}.", "Ok.")
        session.write(shared.folder / f"many/{number}.jsonl")
    shared.cli("import", "--yes", shared.folder / "many")
    with shared.http() as owner:
        for number in range(32):
            assert f"Job {number}." in owner.get(f"/?origin=import&project=p{number}").text


def test_a_hit_in_a_streamed_or_escaped_message_is_readable(page, long_task):
    for word in ("wombat", "数据"):
        page.goto(f"/search?q={word}&kind=session_event")
        page.locator(".hit", has_text="is in the wombat").get_by_role("link").click()
        expect(page.locator("#message")).to_have_text("The 数据 is in the wombat table.")
        expect(page.locator("#match")).to_have_text(word)


def test_a_replay_opens_on_its_first_request_with_an_outline(shared, page):
    session = Claude("s").talk("Where is the bilby?", "Away.", "And the numbat?", "Here.")
    path = session.write(shared.folder / "log.jsonl")
    path.write_text('{"type": "unheard-of", "of": "bookkeeping"}\n' + path.read_text())
    card = shared.call("tasks.replay", path=str(path), waitSeconds=50)
    page.goto(f"/tasks/{card['taskId']}")
    expect(page.locator("#prompt .text")).to_have_text("Where is the bilby?")
    expect(page.locator("#outline li")).to_have_text(["Where is the bilby?", "And the numbat?"])
    expect(page.locator(".timeline .unknown")).to_be_hidden()
    page.get_by_label("Show bookkeeping").check()
    expect(page.locator(".timeline .unknown")).to_be_visible()


def test_hits_are_counted_grouped_and_paged(shared, page):
    for number in range(11):
        path = shared.folder / f"logs/{number}.jsonl"
        word, count = ("potoroo", 2) if number else ("potoroo of potoroos", 24)
        said = [f"The {word}, part {n} of {number}." for n in range(count)]
        Claude(f"p{number}").talk(*said).write(path)
    shared.cli("import", "--yes", shared.folder / "logs")
    shared.search("potoroo")
    page.goto("/search?q=potoroo")
    expect(page.locator("#count")).to_have_text("Found in 11 tasks")
    expect(page.locator(".found")).to_have_count(10)
    expect(page.locator(".found", has_text="More in this task").locator(".hit")).to_have_count(3)
    page.locator("#next").click()
    expect(page.locator(".found")).to_have_count(1)
    page.locator("#previous").click()
    page.get_by_text("More in this task").click()
    expect(page.locator(".hit")).to_have_count(20)
    page.locator("#next").click()
    expect(page.locator(".hit")).to_have_count(4)


def test_a_request_is_answered_once_and_a_late_answer_is_told_how(shared, page):
    task_id = shared.start("say(ask('first')); ask('second')", "acp")
    shared.attention(task_id)
    with page.context.new_page() as late:
        late.route("**/live.js", lambda route: route.abort())
        for tab in (page, late):
            tab.goto(f"/tasks/{task_id}")
        page.get_by_role("button", name="Allow once").dblclick(delay=150)
        expect(page.locator(".approval")).to_contain_text("second")
        late.get_by_role("button", name="Deny").click()
        expect(late.get_by_role("alert")).to_have_text("That request was already allowed.")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator("#execution")).to_contain_text("gave up when it was denied a permission")
    expect(page.locator("#execution")).not_to_contain_text("ended with an error")


def test_a_form_that_is_sent_twice_acts_once(shared):
    card = shared.run("echo x > twice")
    with shared.http() as owner:
        address = f"/tasks/{card['taskId']}"
        view = re.search(r'name="view" value="(\w+)"', owner.get(address).text)[1]
        first, second = (
            owner.post(f"{address}/snapshot", data={"view": view, "path": "twice"})
            for _ in range(2)
        )
    assert first.headers["location"] == second.headers["location"]


def test_snapshots_can_be_told_apart_and_a_refusal_can_be_reloaded(shared, page):
    address = f"/tasks/{shared.run('true')['taskId']}"
    for content, typed in (("one", "out"), ("two", "out "), ("", "missing")):
        (shared.workspace / "out").write_text(content)
        page.goto(address)
        page.get_by_label("File in the workspace").fill(typed)
        page.get_by_role("button", name="Take a snapshot").click()
        expect(page.locator("#content" if content else "#path-note")).to_contain_text(content)
    page.reload()
    expect(page.locator("#files code")).to_have_text(["7692c3ad", "3fc4ccfe"])
    expect(page.get_by_role("alert")).to_have_count(0)
    page.goto(f"{address}/snapshot")
    expect(page.locator("#execution")).to_be_visible()


def test_an_older_tab_saves_only_its_own_edits(shared, page):
    page.goto("/storage")
    shared.call("tasks.configureLimits", maxTasks=5000)
    page.locator("#maxImportTasks").fill("70000")
    page.get_by_role("button", name="Save limits").click()
    expect(page.get_by_text("The limits are saved.")).to_be_visible()
    limits = shared.call("tasks.inspect")["limits"]
    assert (limits["maxTasks"], limits["maxImportTasks"]) == (5000, 70000)
