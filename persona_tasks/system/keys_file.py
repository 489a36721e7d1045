"""Reads `keys.env`. A line that would give a wrong key, or none, is refused by its number."""

import functools
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from persona_tasks.contract.errors import Code, TaskError

_CURLY_QUOTES = tuple("‘’“”„«»")
_ASSIGNMENT = re.compile(r"^\s*(?:export\s+)?[A-Z_][A-Z0-9_]*=[^=\n]", re.M)
_EXPANSION = re.compile(r"\$[({A-Za-z_]|`")
_UNCLOSED = "a quote is not closed"
_SEMICOLON = "it ends in a semicolon; remove that, or put the value in quotes"


def stored_keys(path: Path) -> dict[str, str]:
    try:
        text = path.read_text("utf-8-sig")
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeError):
        raise TaskError(
            Code.INVALID, f"Cannot read {path}. Save it as UTF-8, one NAME=value a line."
        ) from None
    keys = {}
    for entry in _entries(text):
        if problem := _problem(entry):  # it never quotes the line, which may hold a key
            raise TaskError(Code.INVALID, f"{path}, line {_line_number(entry)}: {problem}.")
        if entry.key and entry.value:
            keys[entry.key] = entry.value
    return keys


def readable_keys(path: Path) -> dict[str, str]:
    """All that can be made out, for redaction: a mistake on one line must not lay open the rest."""
    try:
        text = path.read_text("utf-8-sig", "replace")
    except OSError:
        return {}
    return {each.key: each.value for each in _entries(text) if each.key and each.value}


@functools.lru_cache(1)
def _entries(text: str) -> list[Binding]:
    return list(parse_stream(io.StringIO(text)))


def _problem(entry: Binding) -> str | None:
    line = entry.original.string.strip()
    name, equals, written = (part.strip() for part in line.partition("="))
    if entry.key is None and not entry.error:
        return None  # a comment
    if not (equals and re.fullmatch(r"(?:export\s+)?[A-Za-z_]\w*", name, re.ASCII)):
        return "write it as NAME=value, or begin it with # if it is a comment"
    if entry.value is not None:
        return _value_problem(entry.value, written)
    if written.count(written[:1]) == 1 or "\n" in written:
        return _UNCLOSED
    return _SEMICOLON if written.endswith(";") else "something follows the closing quote"


def _value_problem(value: str, written: str) -> str | None:
    is_quoted = written.startswith(("'", '"'))
    if value.startswith(_CURLY_QUOTES) or value.endswith(_CURLY_QUOTES):
        return "the value has curly quotes; use straight ones, or none"
    if _ASSIGNMENT.search(value.partition("\n")[2]):
        return _UNCLOSED
    if not re.sub(r"[\t\n]", "", value).isprintable():
        return "the value holds an invisible character; type it again"
    if _EXPANSION.match(value) and not written.startswith("'"):
        return "no shell reads this file; write the value itself, in single quotes if it has a $"
    if not is_quoted and value.endswith(("'", '"')):
        return "a quote is closed but not opened"
    return _SEMICOLON if not is_quoted and value.endswith(";") else None


def _line_number(entry: Binding) -> int:
    """The parser counts from the blank lines before an entry."""
    text = entry.original.string
    return entry.original.line + text[: len(text) - len(text.lstrip())].count("\n")


def passed_variables(names: Sequence[str], keys_path: Path) -> dict[str, str]:
    """Their values, from our environment or else from `keys.env`."""
    keys = stored_keys(keys_path) if names else {}
    found = {name: os.environ.get(name) or keys.get(name) for name in names}
    return {name: value for name, value in found.items() if value}
