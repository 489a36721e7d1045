"""A real Chromium that can reach nothing but loopback."""

import contextlib
import os
import shutil
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.rig import need

ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

_PROGRAMS = ("chromium-headless-shell", "chromium")  # the first takes less time


@contextlib.contextmanager
def chromium():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    need("chromium on PATH, or its path in CHROMIUM", program)
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[ONLY_LOOPBACK])


@contextlib.contextmanager
def logged_in(browser, rig, **options):
    """A tab on the task list. A script error or a breach of the content policy fails the test."""
    problems = []
    with browser.new_context(base_url=rig.url, **options) as context:
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("dialog", lambda dialog: problems.append(dialog.message))
        context.on("console", lambda said: "Security Policy" in said.text and problems.append(said))
        page = context.new_page()
        page.goto(rig.call("access.link")["url"])
        yield page
    assert not problems, problems


def shown_id(page):
    """The id at the end of a page's address."""
    return urlsplit(page.url).path.rpartition("/")[2]
