"""The syntax of principles.md and patterns/*.md: a heading, header lines, `---` and a body."""

import contextlib
import re
import textwrap
from dataclasses import dataclass, field

import msgspec

from persona_tasks.features.learning.files import yaml_text
from persona_tasks.features.learning.files.entries import MAX_ENTRIES, File, Line, lines_of, trimmed
from persona_tasks.features.learning.files.literals import literals

FIELDS = ("why", "generalize", "context", "tags", "steps", "invalidates_when", "id", "meta")
KNOWN = (*FIELDS, "category", "source")

_HEADING = re.compile(r" {0,3}(#{1,6})(?!#)\s*(.*)")
_NUMBERED = re.compile(r"(P\d{1,9})\s*[:：](.*)", re.IGNORECASE)
_NAME = r"\w[\w.-]{0,29}(?: [\w.-]{1,30}){0,2}"  # more words before a colon are a sentence
_HEADER = re.compile(rf"(?:[-*]\s)?(?:\*\*)?({_NAME})(?:\*\*)?\s?[:：](?:\*\*(?=\s))?(.*)")
_RULE = re.compile(r" {0,3}-{3,}\s*")
_YAML_BLOCK = re.compile(r"[|>][+-]?")
_LIST_ITEM = re.compile(r"\s*(?:[-*]|\d{1,9}\.) ")
_STRUCTURE = r"\\* {0,3}(?:#|-{3,}\s*$|```|~~~|<!--|[Pp]\d{1,9}\s*[:：])"
_LINE_BREAK = re.compile("[\x00-\x1f\x85\u2028\u2029]")


@dataclass
class Section:
    """One entry, as it is written."""

    heading: Line
    label: str  # such as P042
    title: str
    headers: list[tuple[Line, str, str]]
    rule: Line
    body: list[Line] = field(default_factory=list)

    @property
    def statement(self) -> str:
        return trimmed([re.sub(rf"^\\(?={_STRUCTURE})", "", each.text) for each in self.body])

    @property
    def end(self) -> int:
        return (self.body[-1] if self.body else self.rule).end


def sections(file: File, level: int) -> tuple[list[Section], list[list[Line]]]:
    """The entries, and each stretch of text outside them. An entry's heading has `level` #."""
    lines = file.lines()
    shown, commented_out = _literal_parts(file, lines)
    found: list[Section] = []
    above: list[Line] = []
    left_out = [lines[each.start : each.stop] for each in commented_out.values()]
    position = 0
    while position < len(lines):
        if position in commented_out:
            position = commented_out[position].stop
        elif position not in shown and (section := _section_at(file, lines, position, level)):
            if len(found) == MAX_ENTRIES:
                raise file.refusal(
                    position + 1, f"An import takes {MAX_ENTRIES:,} lessons at most."
                )
            found.append(section)
            position = section.rule.number
        else:
            (found[-1].body if found else above).append(lines[position])
            if position not in shown:
                _refuse_lost_heading(file, lines, position)
            position += 1
    for section in found:
        left_out.append(_drop_separators(section.body, level if section is not found[-1] else 0))
    left_out.append([each for each in above if not _is_separator(each, 7)])
    return found, sorted(filter(None, left_out), key=lambda stretch: stretch[0].number)


def field_name(name: str) -> str:
    plain = re.sub(r"[ _-]", "", name.lower())
    return next((each for each in KNOWN if each.replace("_", "") == plain), name)


def is_header_name(name: str) -> bool:
    line = f"{name}: text"
    found = _HEADER.fullmatch(line)
    return bool(found and found[1] == name and not _NUMBERED.match(line))


def written(value: str) -> str:
    """A title or header on one line. What would not survive there becomes a JSON string."""
    return value if _is_plain(value) else msgspec.json.encode(value).decode()


def escaped(body: str) -> str:
    """A backslash goes before each line that could be taken for a heading, `---` or a fence."""
    return "\n".join(re.sub(rf"^(?={_STRUCTURE})", r"\\", line) for line in lines_of(body))


def _value(text: str) -> str:
    text = text.strip()
    if text.startswith('"'):
        with contextlib.suppress(msgspec.DecodeError):
            inner = msgspec.json.decode(text, type=str)
            return text if _is_plain(inner) else inner  # else the quotes are its author's
    return text


def _is_plain(value: str) -> bool:
    return not _LINE_BREAK.search(value) and _value(value) == value


def _literal_parts(file: File, lines: list[Line]) -> tuple[set[int], dict[int, range]]:
    """The lines in code or a comment, and by their first line the comments that hold an entry."""
    found = literals(lines)
    with_entry = [
        each
        for each in found
        if any(_section_at(file, lines, position, None) for position in each.positions)
    ]
    if with_entry and (unclosed := [each for each in found if not each.is_closed]):
        raise file.refusal(
            unclosed[0].positions.start + 1,
            "This code fence or comment, or an earlier one, is never closed and hides an entry. "
            "Close it, or put a backslash before it.",
        )
    comments = {each.positions.start: each.positions for each in with_entry if each.is_comment}
    return {position for each in found for position in each.positions}, comments


def _section_at(file: File, lines: list[Line], position: int, level: int | None) -> Section | None:
    """A heading of another level begins an entry only if an entry's header lines follow it."""
    line = lines[position]
    heading = _HEADING.fullmatch(line.text)
    numbered = _NUMBERED.fullmatch(heading[2] if heading else line.text)
    if not (heading or numbered):
        return None
    headers, stop = _headers_after(lines, position)
    is_closed = stop is not None and _RULE.fullmatch(stop.text) is not None
    has_known = any(name in KNOWN for _, name, _ in headers)
    is_bare_title = not (headers or numbered) and (not stop or _HEADING.fullmatch(stop.text))
    must_be_entry = heading and level and (numbered or len(heading[1]) == level)
    if not ((is_closed and has_known) or (must_be_entry and not is_bare_title)):
        return None
    if not (stop and is_closed):
        raise file.refusal(
            (stop or (headers[-1][0] if headers else line)).number,
            f"The entry from line {line.number} needs `name: value` lines and then `---` before "
            "its text. If that heading is part of a text, put a backslash before it.",
        )
    title = numbered[2] if numbered else heading[2] if heading else ""
    values = [(where, name, _header_value(file, where, parts)) for where, name, parts in headers]
    return Section(line, numbered[1].upper() if numbered else "", _value(title), values, stop)


def _headers_after(
    lines: list[Line], position: int
) -> tuple[list[tuple[Line, str, list[str]]], Line | None]:
    """The headers, each with the lines of its value, and the first line that belongs to none."""
    found: list[tuple[Line, str, list[str]]] = []
    for number in range(position + 1, len(lines)):
        line = lines[number]
        text = line.text.strip()
        header = None if _NUMBERED.match(text) else _HEADER.fullmatch(text)
        if found and _continues(found[-1][2][0], line, header):
            found[-1][2].append(line.text)
        elif header:
            found.append((line, field_name(header[1]), [header[2].strip()]))
        elif text:
            return found, line
    return found, None


def _continues(opening: str, line: Line, header: re.Match[str] | None) -> bool:
    """Whether a line goes on with a header whose own line has the value `opening`."""
    text, is_indented = line.text.strip(), line.text[:1].isspace()
    if not text or (is_indented and _YAML_BLOCK.fullmatch(opening)):
        return True
    if _RULE.fullmatch(line.text) or text[0] == "#" or (header and field_name(header[1]) in KNOWN):
        return False
    return is_indented or bool(not opening and not header and _LIST_ITEM.match(text))


def _header_value(file: File, line: Line, parts: list[str]) -> str:
    """A YAML block and a list keep their lines. Any other value was only wrapped."""
    opening, rest = parts[0], "\n".join(parts[1:])
    if rest.strip() and _YAML_BLOCK.fullmatch(opening):
        return str(yaml_text.load(file, line.number, f"{opening}\n{rest}")).strip()
    if not opening and _LIST_ITEM.match(rest):
        return textwrap.dedent(rest).strip()
    return _value(" ".join(filter(None, map(str.strip, parts))))


def _refuse_lost_heading(file: File, lines: list[Line], position: int) -> None:
    """Without its heading, an entry would pass for a part of the text before it."""
    if not _RULE.fullmatch(lines[position].text):
        return
    for number in range(position - 1, -1, -1):
        if text := lines[number].text.strip():
            if not (header := _HEADER.fullmatch(text)):
                return
            if field_name(header[1]) in ("why", "generalize", "context", "meta"):
                raise file.refusal(number + 1, "This header has no heading above it. Add one.")


def _drop_separators(body: list[Line], level: int) -> list[Line]:
    """Take what only parts this entry from the next off its end. Returns the titles among that."""
    titles: list[Line] = []
    while body and _is_separator(body[-1], level):
        if _HEADING.fullmatch(body[-1].text):
            if _is_last_line(body):
                break
            titles.insert(0, body[-1])
        body.pop()
    return titles


def _is_last_line(body: list[Line]) -> bool:
    """Whether a closing line with # is text: it follows on directly, or reads as a comment."""
    follows_on = len(body) == 1 or not _is_separator(body[-2], 7)
    return follows_on or re.match(r" *# *[a-z]", body[-1].text) is not None


def _is_separator(line: Line, level: int) -> bool:
    """A blank line, a rule, or a title over the entries that follow."""
    heading = _HEADING.fullmatch(line.text)
    is_title = heading is not None and len(heading[1]) <= level
    return is_title or not line.text.strip() or _RULE.fullmatch(line.text) is not None
