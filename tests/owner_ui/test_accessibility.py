import os
import shutil

import pytest

from persona_tasks.cli.demo.notes import bar_chart
from tests.support.agents import node_modules
from tests.support.browser import logged_in
from tests.support.history import Claude, imported, run_import
from tests.support.rig import caller, need

VARIED = """
think('Hm.'); tool('ls', 'x' * 5000); raw(b'noise\\n{"type": "new"}\\n')
update('tool_call', toolCallId='e', title='edit', status='failed',
       content=[{'type': 'diff', 'path': 'f', 'oldText': 'a', 'newText': 'b'}])
say('# Done\\n\\n| a | b |\\n|---|---|\\n| [link](https://example.org) | `code` |\\n\\n' + 'w' * 99)
"""


@pytest.fixture(scope="module")
def paths(shared):
    card = shared.delegate(VARIED, caller("chat", "m1"), worker="acp")
    shared.retain(card)
    work = "seq 3 > new; printf '\\0' > binary; seq 99 | xargs | tr -d ' ' > wide"
    checked = shared.run(work, isolate=True, check="cat wide; false")["taskId"]
    shared.run("exit 1")
    receipt = shared.forget(gone := shared.run("true")["taskId"])
    task = f"/tasks/{card['taskId']}"
    asking = "spend(0.5); tool('make'); question('Name?', a={'type': 'string'})"
    shared.attention(running := shared.start(f"{asking}; {asking}", "acp"))
    shared.send(running, "Ada")
    shared.run("spend(0.25); say('A')", "acp")
    session = Claude("s").talk("Why?", "For a link.").use("Bash", {"command": "ls"}, "a")
    run = run_import(shared, session.write(shared.folder / "log.jsonl"), os.devnull)["importId"]
    return [
        *(f"/import?run={run}", "/?origin=import", "/prune?olderThan=0s"),
        f"/tasks/{imported(shared)['s']['taskId']}",
        *(
            "/",
            "/search?q=link&since=2020-01-01",
            "/storage",
            "/usage",
            f"/tasks/{running}",
            "/memory",
            "/forget?session=chat",
            f"/forget?task={card['taskId']}",
        ),
        *(task, f"{task}/events", f"{task}/events/1", f"{task}/documents", f"/tasks/{gone}"),
        f"{task}/documents/{card['resultDocumentId']}?from=2&to=6",
        f"/tasks/{checked}",
        f"/receipts/{receipt['forgetId']}",
        shared.snapshot(card, "chart.png", bar_chart([1, 2])),
    ]


SETTINGS = pytest.mark.parametrize(
    ("theme", "locale", "width"),
    [pytest.param("light", "en", 1280, marks=pytest.mark.long), ("dark", "zh", 360)],
)


@SETTINGS
def test_axe_finds_nothing_serious_and_no_page_is_too_wide(
    browser, shared, paths, theme, locale, width
):
    check(browser, shared, paths, theme, locale, width)


@pytest.mark.long
@SETTINGS
def test_every_page_on_learning_passes_the_same_checks(browser, learned, theme, locale, width):
    check(browser, *learned, theme, locale, width)


def check(browser, rig, paths, theme, locale, width):
    need("npm", shutil.which("npm"))
    axe = node_modules("axe", "axe-core@4.14.1") / "axe-core/axe.min.js"
    options = {"color_scheme": theme, "locale": locale, "viewport": {"width": width, "height": 800}}
    with logged_in(browser, rig, **options) as page:
        for path in paths:
            page.goto(path)
            page.evaluate(axe.read_text("utf-8"))
            serious = [
                (found["id"], found["nodes"][0]["html"][:200])
                for found in page.evaluate("axe.run()")["violations"]
                if found["impact"] in ("serious", "critical")
            ]
            assert serious == [], path
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
