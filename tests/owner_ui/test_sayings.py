"""The daemon's own sentences in Chinese."""

import re

from persona_tasks.owner_ui.rendering import translations
from persona_tasks.owner_ui.sayings import Sayings
from tests.support.sayings import SOURCE, refusals_in

CHINESE = translations("zh_Hans.sayings")
# Modules whose refusals a page can show, as a pattern of their paths.
SHOWN = re.compile(
    r"owner_ui/|archive/|capture/|prune/|forget/targets|tasks/(actions/|messages|patches|scheduler)"
    r"|runner/(files|patches/|copies/|drivers/|run)|features/(search|usage|history)/"
    r"|features/learning/(lessons|signals|goals|evidence|axes|trials/(cand|guid|page|publ|doubt))"
)
ONLY_FOR_TOOLS_AND_COMMANDS = re.compile(
    r"Retain a range|range is empty|Only the owner names|belongs to another|recording's absolute"
)


def test_every_refusal_that_a_page_can_show_has_a_translation():
    sayings, paths = Sayings(CHINESE), SOURCE.rglob("*.py")
    shown = [path for path in paths if SHOWN.match(str(path.relative_to(SOURCE)))]
    found = {each for path in shown for each in refusals_in(path)}
    # A sentence that is put together elsewhere can only be tried in a page.
    whole = [e for e in found if not re.search(r"(^|\. |worker )\{\}(\.|:| ?$| [A-Z])", e)]
    assert len(whole) > 130
    missing = [each for each in whole if 'lang="en"' in sayings.translate(each)]
    assert [each for each in missing if not ONLY_FOR_TOOLS_AND_COMMANDS.search(each)] == []


def test_a_translation_uses_only_the_parts_that_its_sentence_has():
    for english, chinese in CHINESE.items():
        assert all(int(n) < english.count("{}") for n in re.findall(r"\{(\d)", chinese)), english


def test_parts_stay_text_and_an_unknown_sentence_is_marked_as_english():
    translate = Sayings(CHINESE).translate
    assert translate("2 calls failed: `<b>. current`. Odd <i>.") == (
        '2 次调用失败了：`&lt;b&gt;. current`。<span lang="en">Odd &lt;i&gt;.</span> '
    )
    assert (
        translate("That path cannot be opened (Permission denied).")
        == "该路径无法打开（没有权限）。"
    )
