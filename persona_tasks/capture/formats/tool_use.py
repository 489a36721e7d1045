"""What a tool call's arguments say: a line that sums it up, and the edits that it asks for."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import Step, parse_object
from persona_tasks.contract.activity import PlanProgress
from persona_tasks.system.text import common_lines

_HEADLINE_KEYS = ("command", "cmd", "file_path", "path", "pattern", "query", "url", "description")
_HEADLINE_CHARS = 200
_MAX_EDITS = 20
_COMPARED_LINES = 150  # comparing can take cubic time
_DIFF_LINES, _DIFF_CHARS = 200, 16_000
_PATCH_START = "*** Begin Patch"
# The to-do tools of DSH, OpenCode, Claude Code, Codex and Gemini CLI.
_PLAN_TOOL = re.compile(
    r"todo_?(write|read)|task(create|update|list)|update_plan|write_todos", re.I
)


def describe_call(arguments: str) -> tuple[str, str]:
    """The call's headline, and its edits as a diff if it has any."""
    given = parse_object(arguments.encode(errors="replace")) or {}
    value = next((given[key] for key in _HEADLINE_KEYS if given.get(key)), arguments)
    if isinstance(value, list):
        value = " ".join(map(str, value))
    headline = " ".join(str(value)[: 4 * _HEADLINE_CHARS].split())[:_HEADLINE_CHARS]
    if arguments.startswith(_PATCH_START):
        return "", _shortened(arguments.splitlines())
    changes = [line for before, after in _edits(given) for line in diff_lines(before, after)]
    return "" if headline == "{}" else headline, _shortened(changes)


def is_command(call: Step) -> bool:
    given = parse_object(call.text.encode(errors="replace")) or {}
    is_shell = call.executes or call.name.lower() in ("bash", "shell")
    return is_shell or "command" in given or "cmd" in given


def is_planning(call: Step) -> bool:
    """Whether a call only keeps the agent's to-do list. An ACP title need not name its tool."""
    if _PLAN_TOOL.fullmatch(call.name):
        return True
    given = parse_object(call.text.encode(errors="replace")) if '"todos"' in call.text else None
    return given is not None and given.keys() == {"todos"}


def plan_in(call: Step) -> PlanProgress | None:
    """How far the to-do list is that a call writes."""
    given = parse_object(call.text.encode(errors="replace")) if '"todos"' in call.text else None
    return plan_of(given.get("todos")) if given else None


def plan_of(entries: object) -> PlanProgress | None:
    if not isinstance(entries, list):
        return None
    states = [entry.get("status") for entry in entries if isinstance(entry, dict)]
    return PlanProgress(states.count("completed"), len(states) - states.count("cancelled"))


def title_of(name: str, arguments: str, otherwise: str = "") -> str:
    """One line: the tool's name, and what it is used on."""
    headline = describe_call(arguments)[0] or otherwise
    return " ".join((name if headline in name else f"{name}: {headline}").split())


def diff(before: str, after: str) -> str:
    return _shortened(diff_lines(before, after))


def _edits(given: dict[str, Any]) -> Iterator[tuple[str, str]]:
    listed = given.get("edits")
    for edit in listed[:_MAX_EDITS] if isinstance(listed, list) else [given]:
        match edit:
            case (
                {"old_string": str(before), "new_string": str(after)}
                | {"oldText": str(before), "newText": str(after)}
                | {"oldString": str(before), "newString": str(after)}
            ):
                yield before, after
            case {"content": str(after)} if edit.keys() & {"file_path", "filePath", "path"}:
                yield "", after


def diff_lines(before: str, after: str) -> list[str]:
    old, new = before.splitlines(), after.splitlines()
    same_start = common_lines(old, new)
    same_end = common_lines(old[same_start:][::-1], new[same_start:][::-1])
    start, end = max(0, same_start - 3), max(0, same_end - 3)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) + len(new) > _COMPARED_LINES:
        return [f"-{line}" for line in old] + [f"+{line}" for line in new]
    lines = list(difflib.unified_diff(old, new, lineterm=""))[3:]
    # An edit's line numbers count from the start of its fragment, and would mislead.
    return ["@@" if line.startswith("@@") else line for line in lines]


def _shortened(lines: list[str]) -> str:
    text = "\n".join(lines[:_DIFF_LINES])
    is_cut = len(lines) > _DIFF_LINES or len(text) > _DIFF_CHARS
    return text[:_DIFF_CHARS] + ("\n…" if is_cut else "")
