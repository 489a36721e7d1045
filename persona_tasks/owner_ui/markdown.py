"""A worker's Markdown as HTML that runs nothing and loads nothing."""

import re

from markdown_it import MarkdownIt
from markupsafe import Markup

from persona_tasks.system.text import harmless


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


_parser = _Parser("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"]).disable("image")


def to_html(text: str) -> Markup:
    """Markdown that would swell out of all proportion is shown as it was written."""
    text, level = harmless(text), 2
    is_modest = _most_cells(text) <= len(text) // 2
    tokens = _parser.parse(text) if is_modest else []
    attributes = (child.attrs.values() for token in tokens for child in token.children or ())
    if not is_modest or sum(len(str(v)) for each in attributes for v in each) > 10 * len(text):
        return Markup("<pre>{}</pre>").format(text)
    for token in tokens:
        if token.type == "heading_open":  # below the page's own, and skipping no level
            level = min(int(token.tag[1]) + 2, level + 1, 6)
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{level}"
        if style := token.attrs.pop("style", None):  # the content security policy forbids these
            token.attrSet("class", str(style).replace("text-align:", "align-"))
        for child in token.children or ():
            if child.type == "link_open":
                child.attrSet("rel", "noopener noreferrer nofollow")
    return Markup(_parser.renderer.render(tokens, _parser.options, {}))


def _most_cells(text: str) -> int:
    """A table's short rows are filled up to the width of its line of dashes."""
    paragraphs = (paragraph.split("\n") for paragraph in text.split("\n\n"))
    return sum(len(lines) * max(map(_columns, lines)) for lines in paragraphs)


def _columns(line: str) -> int:
    return len(re.findall("-+", line)) if "|" in line and not line.strip("-|:> \t") else 0
