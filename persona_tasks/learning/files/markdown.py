"""The syntax of principles.md and patterns/*.md: a heading, header lines, `---` and a body."""

import contextlib
import re
from dataclasses import dataclass, field

import msgspec

from persona_tasks.learning.files.entries import MAX_ENTRIES, File, Line, lines_of, trimmed

FIELDS = ("why", "generalize", "context", "tags", "steps", "invalidates_when", "id", "meta")
KNOWN = (*FIELDS, "category", "source")

_HEADING = re.compile(r" {0,3}(#{1,6})(?!#)\s*(.*)")
_NUMBERED = re.compile(r"(P\d{1,9})\s*[:：](.*)", re.IGNORECASE)
_NAME = r"\w[\w.-]{0,29}(?: [\w.-]{1,30}){0,2}"  # more words before a colon are a sentence
_HEADER = re.compile(rf"(?:[-*]\s)?(?:\*\*)?({_NAME})(?:\*\*)?\s?[:：](?:\*\*(?=\s))?(.*)")
_RULE = re.compile(r" {0,3}-{3,}\s*")
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_STRUCTURE = r"\\* {0,3}(?:#|-{3,}\s*$|```|~~~|[Pp]\d{1,9}\s*[:：])"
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


def sections(file: File, level: int) -> tuple[list[Section], list[Line]]:
    """The entries, and the text above them. `level` is the number of # that an entry has."""
    lines = file.lines()
    found: list[Section] = []
    above: list[Line] = []
    position, is_fenced = 0, False
    while position < len(lines):
        line = lines[position]
        if section := _section_at(file, lines, position, None if is_fenced else level):
            if len(found) == MAX_ENTRIES:
                raise file.refusal(line.number, f"An import takes {MAX_ENTRIES:,} lessons at most.")
            found.append(section)
            position, is_fenced = section.rule.number, False
            continue
        is_fenced ^= bool(_FENCE.match(line.text))
        (found[-1].body if found else above).append(line)
        if not is_fenced:
            _refuse_lost_heading(file, lines, position)
        position += 1
    for section in found:
        _drop_separators(section.body, level if section is not found[-1] else 0)
    return found, [each for each in above if not _is_separator(each, 7)]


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
    return Section(line, numbered[1].upper() if numbered else "", _value(title), headers, stop)


def _headers_after(
    lines: list[Line], position: int
) -> tuple[list[tuple[Line, str, str]], Line | None]:
    """The header lines, and the first line that is none. An indented line continues a header."""
    found: list[tuple[Line, str, list[str]]] = []
    stop = None
    for number in range(position + 1, len(lines)):
        line = lines[number]
        if not (text := line.text.strip()):
            continue
        header = None if _NUMBERED.match(text) else _HEADER.fullmatch(text)
        name = field_name(header[1]) if header else ""
        is_structure = _RULE.fullmatch(line.text) or text.startswith("#")
        if found and line.text[0].isspace() and name not in KNOWN and not is_structure:
            found[-1][2].append(text)
        elif header:
            found.append((line, name, [header[2].strip()]))
        else:
            stop = line
            break
    return [(line, name, _value(" ".join(parts))) for line, name, parts in found], stop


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


def _drop_separators(body: list[Line], level: int) -> None:
    while body and _is_separator(body[-1], level):
        body.pop()


def _is_separator(line: Line, level: int) -> bool:
    """A blank line, a rule, or a title over the entries that follow."""
    heading = _HEADING.fullmatch(line.text)
    is_title = heading is not None and len(heading[1]) <= level
    return is_title or not line.text.strip() or _RULE.fullmatch(line.text) is not None
