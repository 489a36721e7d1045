"""Tells whether a shell command runs persona-tasks in a way that takes or prints a task's text."""

import re
import shlex
from itertools import dropwhile, groupby
from pathlib import PurePath

_PROGRAMS = ("persona-tasks", "persona_tasks")
_WITHOUT_TEXT = (
    *("backup", "connect", "demo", "doctor", "import", "init", "limits", "open", "restart"),
    *("restore", "serve", "stop", "usage", "verify"),
)
_SEPARATORS = ";&|()`\n"
# What can stand before a program: a variable, a program that starts another, or its option.
_LEADING = re.compile(
    r"\w+=.*|-.*|[\d.]+[smh]?|[{!$]|(.*/)?(do|then|else|if|while|until|time|timeout|env|exec|nohup"
    r"|nice|sudo|xargs|watch|uv|uvx|pipx|poetry|run|python[\d.]*)",
    re.S,
)
_SHELLS = ("sh", "bash", "zsh", "dash", "fish")
_LONGEST_CHARS = 100_000


def subcommand_in(command: object) -> str | None:
    """`command` is a line for a shell, or a list of words."""
    if not any(program in str(command) for program in _PROGRAMS):
        return None
    if isinstance(command, list):
        return _of_words(list(map(str, command)))
    found = (_of_words(list(words)) for _, words in groupby(_words(str(command)), _is_separator))
    return next(filter(None, found), None)


def _words(line: str) -> list[str]:
    lexer = shlex.shlex(
        line[:_LONGEST_CHARS].replace("\\\n", " "), posix=True, punctuation_chars=_SEPARATORS
    )
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words: list[str] = []
    try:
        words += lexer
    except ValueError:  # an apostrophe in a here-document, which is no quote
        return re.findall(r"[;&|()`\n]|[^\s;&|()`]+", line)
    return words


def _is_separator(word: str) -> bool:
    return not word.strip(_SEPARATORS) and bool(word)


def _of_words(words: list[str]) -> str | None:
    for word in words:
        if "$(" in word and (inner := subcommand_in(word.partition("$(")[2])):
            return inner
    program, *rest = [*dropwhile(_LEADING.fullmatch, words), ""]
    if PurePath(program).name in _SHELLS:
        return next(filter(None, map(subcommand_in, rest)), None)
    if PurePath(program).name not in _PROGRAMS:
        return None
    skipped = 2 if rest[0] == "--home" else rest[0].startswith("--home=")
    name = next(iter(rest[skipped:]), "")
    return name if re.fullmatch("[a-z]+", name) and name not in _WITHOUT_TEXT else None
