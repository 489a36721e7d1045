"""One template environment for each language, and the filters that templates use."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from importlib.resources import files

import jinja2
from babel.dates import format_timedelta
from babel.messages.pofile import read_po
from markupsafe import Markup

from persona_tasks.contract import ids
from persona_tasks.owner_ui.markdown import to_html
from persona_tasks.text import COLOUR_CODES, harmless, size


@cache
def environment(language: str) -> jinja2.Environment:
    locale = language.replace("-", "_")
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        extensions=["jinja2.ext.i18n"],
    )
    words = translations(locale)

    def plural(one: str, many: str, count: int) -> str:
        return words.get(one) or (one if count == 1 else many)  # Chinese has one form

    install = made.install_gettext_callables  # type: ignore[attr-defined]
    install(lambda text: words.get(text, text), plural, newstyle=True)
    made.filters |= {
        "ago": partial(_ago, locale),
        "clock": _clock,
        "day": _day,
        "duration": _duration,
        "gist": _gist,
        "markdown": to_html,
        "number": "{:,}".format,
        "short_day": lambda at: datetime.fromtimestamp(at / 1000).strftime("%m-%d"),
        "size": size,
        "uncoloured": partial(COLOUR_CODES.sub, ""),
    }
    made.globals |= {"language": language, "now": ids.now}
    return made


def translations(locale: str) -> dict[str, str]:
    path = files(__package__) / "locales" / f"{locale}.po"
    if not path.is_file():
        return {}
    with path.open("rb") as file:
        pairs = [(message.id, message.string) for message in read_po(file) if message.id]
    return {_first(source): _first(target) for source, target in pairs}


def _first(forms: object) -> str:
    return str(forms[0] if isinstance(forms, tuple | list) else forms)


def _finalize(value: object) -> object:
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _gist(summary: str) -> str:
    """The start of a report, without Markdown's marks and without a table."""
    return re.sub(r"(?m)^#+ |^\|.*|\*\*|`+", "", summary)


def _ago(locale: str, at: int) -> Markup:
    seconds = max(1, (ids.now() - at) // 1000)
    words = format_timedelta(
        timedelta(seconds=-seconds), threshold=1, add_direction=True, format="short", locale=locale
    )
    return _time(at, words)


def _clock(at: int) -> Markup:
    return _time(at, datetime.fromtimestamp(at / 1000).strftime("%H:%M:%S"))


def _day(at: int) -> Markup:
    return _time(at, datetime.fromtimestamp(at / 1000).date().isoformat())


def _time(at: int, label: str) -> Markup:
    moment = datetime.fromtimestamp(at // 1000, UTC).astimezone()
    return Markup('<time datetime="{}" title="{}">{}</time>').format(
        moment.isoformat(), moment, label
    )


def _duration(milliseconds: int) -> str:
    if milliseconds < 60_000:
        return f"{max(0, milliseconds) / 1000:.{int(milliseconds < 9950)}f} s"
    hours, minutes = divmod(milliseconds // 60_000, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {milliseconds // 1000 % 60} s"
