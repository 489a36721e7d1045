"""The parts of a Markdown file that only show text: fenced code, and comments."""

from typing import NamedTuple

from persona_tasks.features.learning.files.entries import Line


class Literal(NamedTuple):
    positions: range  # of its lines
    is_comment: bool
    is_closed: bool


def literals(lines: list[Line]) -> list[Literal]:
    from markdown_it import MarkdownIt  # most daemons never need it

    parser = MarkdownIt("commonmark").disable(["inline", "reference", "lheading"])
    found = []
    for token in parser.parse("".join(f"{line.text}\n" for line in lines)):
        positions = range(*token.map or [0])
        if token.type == "fence":
            # One in a list or a quote ends with that, and so swallows nothing.
            is_closed = token.level > 0 or token.content.count("\n") == len(positions) - 2
            found.append(Literal(positions, False, is_closed))
        elif token.type == "html_block" and token.content.lstrip().startswith("<!--"):
            found.append(Literal(positions, True, "-->" in token.content))
    return found
