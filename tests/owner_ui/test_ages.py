import pytest

from persona_tasks.contract import ids
from persona_tasks.owner_ui.rendering import environment

DAY = 86_400


@pytest.mark.parametrize(
    ("seconds", "english", "chinese"),
    [
        (-5, "1 sec ago", "1秒前"),
        (59, "59 sec ago", "59秒前"),
        (3599, "59 min ago", "59分钟前"),
        (3600, "1 hr ago", "1小时前"),
        (DAY, "1 day ago", "1天前"),
        (6 * DAY, "6 days ago", "6天前"),
        (15 * DAY, "2 wks ago", "2周前"),
        (364 * DAY, "12 mths ago", "12个月前"),
        (365 * DAY, "1 yr ago", "1年前"),
    ],
)
def test_an_age_is_told_in_its_largest_unit_in_each_language(
    monkeypatch, seconds, english, chinese
):
    now = ids.now()
    monkeypatch.setattr(ids, "now", lambda: now)
    for language, words in (("en", english), ("zh-Hans", chinese)):
        shown = environment(language).from_string("{{ at|ago }}").render(at=now - 1000 * seconds)
        assert shown.endswith(f">{words}</time>")


@pytest.mark.parametrize(
    ("seconds", "english", "chinese"),
    [
        (1.24, "1.2 s", "1.2 秒"),
        (42, "42 s", "42 秒"),
        (61, "1 min 1 s", "1 分 1 秒"),
        (3720, "1 h 2 min", "1 小时 2 分"),
    ],
)
def test_a_duration_is_told_in_each_language(seconds, english, chinese):
    for language, words in (("en", english), ("zh-Hans", chinese)):
        template = environment(language).from_string("{{ took|duration }}")
        assert template.render(took=1000 * seconds) == words
