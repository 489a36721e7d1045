"""One template environment for each language, and the filters that templates use."""

import re
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path, PurePath

import jinja2
import polib
from markupsafe import Markup

from persona_tasks import feature
from persona_tasks.contract import ids
from persona_tasks.contract.activity import Question, Stall
from persona_tasks.contract.approvals import AwaitedApproval
from persona_tasks.owner_ui.markdown import to_html
from persona_tasks.owner_ui.sayings import Sayings, beside_its_field, by_itself
from persona_tasks.system.text import COLOUR_CODES, harmless, money, size


@cache
def environment(language: str) -> jinja2.Environment:
    """A feature's templates are named after it, such as `search/search.html`."""
    of_features = {
        name: jinja2.FileSystemLoader(feature.folder_of(name) / "templates")
        for name in feature.NAMES
    }
    made = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(__package__), jinja2.PrefixLoader(of_features)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.i18n"],
    )
    locale = language.replace("-", "_")
    words, sayings = translations(locale), Sayings(translations(f"{locale}.sayings"))

    def plural(one: str, many: str, count: int) -> str:
        return words.get(one) or (one if count == 1 else many)  # Chinese has one form

    install = made.install_gettext_callables  # type: ignore[attr-defined]
    install(lambda text: words.get(text, text), plural, newstyle=True)
    made.filters |= {
        "ago": partial(_ago, made),
        "clock": _clock,
        "day": _day,
        "duration": partial(_duration, made),
        "folder_name": lambda path: PurePath(path).name or path,
        "gist": _gist,
        "markdown": to_html,
        "money": money,
        "number": "{:,}".format,
        "plainly": lambda error: sayings.translate(by_itself(error)),
        "in_field": lambda error: sayings.translate(beside_its_field(error)),
        "said": sayings.translate,
        "short_day": lambda at: datetime.fromtimestamp(at / 1000).strftime("%m-%d"),
        "size": size,
        "uncoloured": partial(COLOUR_CODES.sub, ""),
    }
    made.globals |= {"features": feature.NAMES, "language": language, "now": ids.now}
    made.tests |= {
        "approval": lambda it: isinstance(it, AwaitedApproval),
        "question": lambda it: isinstance(it, Question),
        "stall": lambda it: isinstance(it, Stall),
    }
    return made


def translations(locale: str) -> dict[str, str]:
    folders = [Path(__file__).parent, *map(feature.folder_of, feature.NAMES)]
    paths = [folder / "locales" / f"{locale}.po" for folder in folders]
    catalogues = [polib.pofile(path.read_text("utf-8")) for path in paths if path.is_file()]
    entries = [each for catalogue in catalogues for each in catalogue.translated_entries()]
    return {each.msgid: each.msgstr or each.msgstr_plural[0] for each in entries}


def _finalize(value: object) -> object:
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _gist(summary: str) -> str:
    """The start of a report, without Markdown's marks and without a table."""
    return re.sub(r"(?m)^#+ |^\|.*|\*\*|`+", "", summary)


def _ago(templates: jinja2.Environment, at: int) -> Markup:
    words = vars(templates.get_template("age.html").module)["words"]
    return _time(at, words(max(1, (ids.now() - at) // 1000)))


def _duration(templates: jinja2.Environment, milliseconds: int) -> Markup:
    length = vars(templates.get_template("age.html").module)["length"]
    return Markup(length(max(0, milliseconds) / 1000))


def _clock(at: int) -> Markup:
    return _time(at, datetime.fromtimestamp(at / 1000).strftime("%H:%M:%S"))


def _day(at: int) -> Markup:
    return _time(at, datetime.fromtimestamp(at / 1000).date().isoformat())


def _time(at: int, label: str) -> Markup:
    moment = datetime.fromtimestamp(at // 1000, UTC).astimezone()
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment.isoformat(), moment, label
    )
