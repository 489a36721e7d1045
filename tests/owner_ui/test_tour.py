"""Each page's main path in each language, by keyboard, at a phone's width and in the dark."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import logged_in
from tests.support.history import Claude
from tests.support.learning import Project
from tests.support.rig import eventually
from tests.support.user import become


class Tour:
    def __init__(self, page, locale):
        self.page, self._is_chinese = page, locale == "zh"

    def use(self, selector, then):
        """Press a link or a button by keyboard, and check the page that follows."""
        self.page.locator(selector).first.press("Enter")
        expect(self.page.locator(then).first).to_be_visible()
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        if self._is_chinese:
            expect(self.page.locator("main [lang=en]")).to_have_count(0)
            for each in self.page.locator("main :is([role=alert], h2, label, button)").all():
                assert not (text := each.text_content().strip()) or not text.isascii(), text

    def go(self, path, then):
        self.use(f'a[href="{path}"]', then)

    def type(self, **texts):
        for name, text in texts.items():
            self.page.locator(f"[name={name}]").fill(text)

    def tick(self, selector):
        self.page.locator(selector).press("Space")


@pytest.mark.parametrize("locale", [pytest.param("en", marks=pytest.mark.long), "zh"])
def test_every_page(browser, rig, monkeypatch, locale):
    become(monkeypatch, user := rig.folder / "user")
    session = Claude("s", rig.workspace).talk("Where is the bilby?", "In its burrow.")
    session.write(session.place(user))
    rig.configure(learning={"files": "shadow", "publish_folders": [str(rig.folder)]})
    options = {"locale": locale, "color_scheme": "dark", "viewport": {"width": 360, "height": 740}}
    with logged_in(browser, rig, **options) as page:
        tour = Tour(page, locale)
        expect(page.locator(".empty")).to_contain_text(f"--home {rig.home.path} init")
        tour.use("#to-import", "#found")
        tour.use("#start", "#counts")
        card = rig.run("echo new > file; echo 'A bilby.'", isolate=True, check="true")
        rig.retain(card)
        tasks(tour, card)
        learning(tour, rig, card)
        space(tour, card)


def tasks(tour, card):
    tour.go("/", "#patches")
    tour.use("#patches .what > a", "#apply")
    tour.use("#apply", "#changed .completed")
    tour.type(path="missing")
    tour.use("form[action$=snapshot] button", "#path-note")
    tour.use("#files a", "#content")
    tour.use(".crumbs a:last-child", "#raw-events")
    tour.use("#raw-events", ".event-row")
    tour.use(".event-row a", "#sha256")
    tour.go("/search", "[name=q]")
    tour.type(q="burrow")
    tour.use("[name=q]", ".hit")
    tour.use(".hit a", "#match")
    tour.go("/usage", "main table")


def learning(tour, rig, card):
    failed = rig.run("exit 1", doneWhen="It builds.")["taskId"]
    eventually(lambda: rig.call("signals.list", taskId=failed)["items"])
    lesson = Project(rig, card).propose("Bilbies dig.", title="兔耳袋狸")
    tour.go("/inbox", "#proposals")
    tour.use("[name=accept]", "[role=alert]")
    tour.tick(f"#{lesson}")
    tour.use("[name=accept]", ".banner.good")
    tour.go("/goals", "[name=met]")
    tour.use("[id^=open-ring]", "#ring")
    tour.use("[id^=not-done]", "[name=validity]")
    tour.go("/signals", "[id^=teach]")
    assert ("任务失败了" in tour.page.content()) != ("The task failed" in tour.page.content())
    tour.use("[id^=investigate]", "#investigation")
    tour.use("#investigation + form button", "#behaviour-note")
    tour.use("[id^=teach]", "#statement")
    tour.use("form.entry .primary", "#title-note")
    tour.type(title="Build first", statement="Run the build first.")
    tour.use("form.entry .primary", "#promote")
    tour.use("#promote", "#plan")
    tour.type(plan="Any case.")
    tour.use("form.entry .primary", "#obstacle")
    tour.go("/changes", "#candidates .entry")
    tour.go("/lessons", "main li .name")
    tour.go("/health", "#next")


def space(tour, card):
    tour.go("/storage", "#maxTasks")
    tour.type(maxTasks="0")
    tour.use("#maxTasks", "#maxTasks-note")
    tour.use("#to-prune", "#olderThan")
    tour.type(olderThan="soon")
    tour.use("#preview", "#olderThan-note.error")
    tour.type(olderThan="0s")
    tour.use("#preview", "#doomed")
    tour.go("/memory", "[id^=forget-record]")
    tour.use("[id^=forget-record]", ".destroy")
    tour.tick("[name=understood]")
    tour.use(".destroy", "#left")
    tour.go("/", f"#task-{card['taskId']}")
    tour.use(f"#task-{card['taskId']}", ".empty")
