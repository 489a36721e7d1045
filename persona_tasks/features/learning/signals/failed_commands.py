"""Whether a tool call's result tells of a failure, and which command it was."""

import re
import shlex
from itertools import dropwhile
from pathlib import PurePosixPath

from persona_tasks.capture.formats.steps import Step, parse_object
from persona_tasks.capture.formats.tool_use import describe_call

_EDGE_CHARS = 200
_COMMAND_CHARS = 4000
_CODE_AT_START = re.compile(r"(?:\AExit code:?|^Process exited with code) (-?\d{1,9})\b", re.M)
_CODE_AT_END = re.compile(r'(?:\[exit code:?|^exit code:?|"exit_code":) (-?\d{1,9})\b', re.I | re.M)

# These exit with 1 to answer "no", and with more on an error.
_QUESTIONS = re.compile(
    r"(?:[efz]?grep|rg|ag|ack|pgrep|diff|cmp|test|\[\[?|which|command -v|git (?:grep|diff))(?: |$)"
)
_PREPARATIONS = re.compile(r"(?:cd|echo|export|pwd)(?: |$)")
_CODEX_SEARCH = "Search "  # Codex gives a grep this title, and leaves out the command
_SHELL = re.compile(r"(?:ba|z|da)?sh -l?c ")
_OPERATOR = re.compile(r"(?:&&|\|\|?|[;\n])\n*")
_ASSIGNMENT = re.compile(r"\w+=")


def name_of(call: Step) -> str:
    """The command, or else the tool and what it was given."""
    headline = describe_call(call.text)[0]
    return headline if _command(call) else f"{call.name} {headline}".strip()


def has_failed(call: Step | None, result: Step) -> bool:
    """A search that finds nothing has not failed, whatever its exit code."""
    found = _CODE_AT_END.findall(result.text[-_EDGE_CHARS:])[-1:]
    found = found or _CODE_AT_START.findall(result.text[:_EDGE_CHARS])
    code = int(found[0]) if found else None
    if not (result.failed or code):
        return False
    may_be_no = code == 1 or (code is None and not result.text.strip())
    if call is None or not may_be_no:
        return True
    command = _command(call)
    return not (_only_asks(command) if command else call.name.startswith(_CODEX_SEARCH))


def _command(call: Step) -> str:
    match parse_object(call.text.encode(errors="replace")):
        case {"command": str(line)} | {"cmd": str(line)}:
            return line
        case {"command": list(words)}:
            return shlex.join(map(str, words))
    return ""


def _only_asks(command: str) -> bool:
    """Whether every program that could have set the line's exit code is a question."""
    if len(command) > _COMMAND_CHARS:
        return False
    lexer = shlex.shlex(command.strip("; \n"), posix=True, punctuation_chars=";&|\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    try:
        tokens = list(lexer)
    except ValueError:  # an unclosed quote
        return False
    chained: list[list[str]] = []  # the commands that && joins to the last one
    last: list[str] = []
    for token in tokens:
        if not _OPERATOR.fullmatch(token):
            last.append(token)
            continue
        if token.startswith("&&"):
            chained.append(last)
        elif token.strip() != "|":
            chained.clear()
        last = []
    return _is_question(last) and all(
        _is_question(words) or _PREPARATIONS.match(" ".join(words)) for words in chained
    )


def _is_question(words: list[str]) -> bool:
    program, *arguments = list(dropwhile(_ASSIGNMENT.match, words)) or [""]
    line = " ".join([PurePosixPath(program).name, *arguments])
    return _only_asks(arguments[1]) if _SHELL.match(line) else bool(_QUESTIONS.match(line))
