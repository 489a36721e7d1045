"""Edits one value of a JSON text, which may have comments and trailing commas, in place.

Blanking those out leaves plain JSON with the same offsets, which the standard parser can read.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENTS = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*[\s\S]*?\*/)")
_TRAILING_COMMAS = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")
_GAP = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_DECODER = json.JSONDecoder()

Keys = Sequence[str | int]


@dataclass(frozen=True)
class _Member:
    key: str | int
    start: int
    value_start: int
    end: int


def get(text: str, keys: Keys, kind: type = dict) -> Any:
    """The value under these keys of nested objects, or None."""
    plain = _plain(text)
    value, name = json.loads(plain) if plain.strip() else {}, "the top level"
    for key in keys:
        if not isinstance(value, dict):
            raise ValueError(f"{name} must be an object")
        if key not in value:
            return None
        value, name = value[key], str(key)
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {'an object' if kind is dict else 'a list'}")
    return value


def put(text: str, keys: Keys, value: object) -> str:
    """Set a value, and make the objects above it. An index past a list's end appends."""
    if not _plain(text).strip():
        text = (text.rstrip() + "\n{}\n").lstrip()
    plain = _plain(text)
    opening = len(plain) - len(plain.lstrip())
    for depth, key in enumerate(keys):
        member = _find(plain, opening, key)
        if member is None:
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value} if isinstance(inner, str) else [value]
            return _append(text, opening, key, value)
        opening = member.value_start
    assert member is not None
    if json.loads(plain[opening : member.end]) == value:
        return text
    return text[:opening] + _render(text, value, _indent_at(text, opening)) + text[member.end :]


def remove(text: str, keys: Keys) -> str:
    """Remove a value that is there, and each container that this leaves with nothing in it."""
    plain = _plain(text)
    opening = len(plain) - len(plain.lstrip())
    for key in keys[:-1]:
        parent = _find(plain, opening, key)
        assert parent is not None
        opening = parent.value_start
    members, closing = _members(plain, opening)
    member = _find(plain, opening, keys[-1])
    assert member is not None
    has_comments = _blank(_COMMENTS, text[opening:closing]) != text[opening:closing]
    if len(members) == 1 and len(keys) > 1 and not has_comments:
        return remove(text, keys[:-1])
    comma = _comma_after(text, member)
    if comma is None and len(members) > 1:
        comma = _comma_after(text, members[-2])
    start = member.start
    if re.match(r",?[ \t]*\n", text[member.end :]):  # its lines go with it, if it has its own
        start = len(text[:start].rstrip(" \t").removesuffix("\n"))
    cuts = [(start, member.end)] + ([] if comma is None else [(comma, comma + 1)])
    for begin, end in sorted(cuts, reverse=True):
        text = text[:begin] + text[end:]
    return text


def _append(text: str, opening: int, key: str | int, value: object) -> str:
    members, closing = _members(_plain(text), opening)
    outer = _indent_at(text, opening)
    indent = outer + _indent_unit(text)
    entry = (f"{json.dumps(key)}: " if isinstance(key, str) else "") + _render(text, value, indent)
    head = text[:closing].rstrip()
    gap = text[len(head) : closing]
    if members and _comma_after(text, members[-1]) is not None:
        entry += ","
    elif members:
        head = f"{head[: members[-1].end]},{head[members[-1].end :]}"
    gap = gap if "\n" in gap else f"\n{outer}"
    return f"{head}\n{indent}{entry}{gap}{text[closing:]}"


def _members(plain: str, opening: int) -> tuple[list[_Member], int]:
    """Of the object or list that opens there, and where it closes."""
    members: list[_Member] = []
    start = _past(_GAP, plain, opening + 1)
    while plain[start] not in "]}":
        key, value_start = len(members), start
        if plain[opening] == "{":
            key, key_end = _DECODER.raw_decode(plain, start)
            value_start = _past(_GAP, plain, key_end)
        end = _DECODER.raw_decode(plain, value_start)[1]
        members.append(_Member(key, start, value_start, end))
        start = _past(_GAP, plain, end)
    return members, start


def _find(plain: str, opening: int, key: str | int) -> _Member | None:
    """Of repeated keys the last counts, as in the hosts' own parsers."""
    return {member.key: member for member in _members(plain, opening)[0]}.get(key)


def _comma_after(text: str, member: _Member) -> int | None:
    rest = _blank(_COMMENTS, text[member.end :]).lstrip()
    return len(text) - len(rest) if rest.startswith(",") else None


def _render(text: str, value: object, indent: str) -> str:
    rendered = json.dumps(value, indent=_indent_unit(text), ensure_ascii=False)
    return rendered.replace("\n", f"\n{indent}")


def _indent_unit(text: str) -> str:
    found = re.search(r'^[ \t]+(?=")', text, re.MULTILINE)
    return found[0] if found else "  "


def _indent_at(text: str, offset: int) -> str:
    line_start = text.rfind("\n", 0, offset) + 1
    return text[line_start : _past(_INDENT, text, line_start)]


def _past(pattern: re.Pattern[str], text: str, offset: int) -> int:
    found = pattern.match(text, offset)
    return found.end() if found else offset


def _plain(text: str) -> str:
    return _blank(_TRAILING_COMMAS, _blank(_COMMENTS, text))


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], text)
