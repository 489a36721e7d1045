"""A worker's Markdown as HTML that runs nothing and loads nothing."""

from markdown_it import MarkdownIt
from markupsafe import Markup

from persona_tasks.text import harmless


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


_parser = _Parser("commonmark", {"html": False, "breaks": True})
_parser.enable(["table", "strikethrough"]).disable("image")


def to_html(text: str) -> Markup:
    tokens, level = _parser.parse(harmless(text)), 2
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
