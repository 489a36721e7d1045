"""A worker's text stays text. The content security policy is off, so escaping alone must hold."""

import socket

import pytest
from playwright.sync_api import expect

from tests.support.browser import logged_in
from tests.support.rig import caller

HOSTILE = "\"'><img src=x onerror=alert(1)><svg onload=alert(2)>"


def test_nothing_that_a_worker_wrote_runs_or_loads(browser, rig):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        remote = f"http://127.0.0.1:{outside.getsockname()[1]}/pixel"
        text = f"{HOSTILE}\n\n<script>alert(3)</script> ![x]({remote}) [y](javascript:alert(4))"
        text += f"\n\n```{HOSTILE}\nz\n```\n\n| a |\n|--:|\n| {HOSTILE} |"
        prompt = f"tool({HOSTILE!r}, {text!r}); think({text!r}); raw({text.encode()!r} + b'\\n')"
        who = caller(HOSTILE, HOSTILE)
        card = rig.delegate(f"{prompt}; say({text!r})", who, worker="acp", title=HOSTILE)
        rig.retain(card)
        task = f"/tasks/{card['taskId']}"
        files = [
            rig.snapshot(card, f"{HOSTILE}.{end}", text.encode()) for end in ("html", "svg", "md")
        ]
        paths = ["/", task, f"{task}/events", f"{task}/events/6", f"{task}/documents", *files]
        paths += ["/search?q=onerror", "/storage", "/memory", f"/forget?task={card['taskId']}"]
        with logged_in(browser, rig, bypass_csp=True) as page:
            for path in paths:
                page.goto(path)
                expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
                active = "img, script, iframe, svg:not(.bar), [onerror], [href^=javascript]"
                assert page.locator("main").locator(active).count() == 0, path
            for file in files:
                assert (
                    page.request.get(f"{file}/image", headers={"Referer": page.url}).status == 400
                )
                page.goto(file)
                with page.expect_download():
                    page.evaluate("path => { location = path }", f"{file}/download")
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


def test_nothing_in_a_lesson_ring_or_signal_runs_or_loads(browser, learned):
    rig, paths = learned
    with logged_in(browser, rig, bypass_csp=True) as page:
        for path in paths:
            assert page.goto(path, referer=page.url).status == 200, path
            expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
            active = "img, script, iframe, svg:not(.plot), [onerror], [onload]"
            assert page.locator("main").locator(active).count() == 0, path
            assert "onerror" not in page.title()
