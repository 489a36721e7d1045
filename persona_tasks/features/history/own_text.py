"""Reduces what a session holds of persona-tasks itself to its navigation.

A parent's log has the prompts and pages of its delegations, and the lessons that it recalled.
Stored whole, they would outlive a forget. Agents log one call in many places, so this goes by the
shapes that all of them use: an object that names one of our tools, or the id of such a call.
"""

import json
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from persona_tasks.capture.formats.steps import arguments_of, parse_object
from persona_tasks.contract.wire import Json
from persona_tasks.features.history.own_commands import subcommand_in
from persona_tasks.system.text import BRIEFING_END, BRIEFING_START
from persona_tasks.tools.definitions import all_tools
from persona_tasks.tools.navigation import project_navigation

_TOOLS = "|".join(all_tools())
_TOOL = re.compile(rf"(?:.*[_./:])?({_TOOLS})")
_SCRIPT_TOOLS = ("exec", "js", "run_code")  # a model's script can call the other tools
_IN_SCRIPT = re.compile(rf"({_TOOLS})\W{{0,3}}\(")
# The number or name that a command gets when it goes on in the background.
_JOB = re.compile(r"\b(?:running (?:in background with|with session) ID:?|PID:) ([\w-]+)")
# A command that the person typed for the shell, and what it printed.
_TYPED = re.compile(r"\s*<(?:bash-input>|user_shell_command>\s*<command>)(.*?)</", re.S)
_PRINTED = "<bash-stdout>"
_RECALLED = re.compile(rf"{BRIEFING_START}(?:\n|\\+n).*?(?:{BRIEFING_END}|\Z)", re.S)
_OUR_ID = re.compile(r"\b(?:task|lesson|record)-[0-9a-f]{32}\b")

_NAMES = ("name", "tool", "toolName")
_IDS = ("id", "call_id", "callId", "callID", "subCallId", "toolCallId", "toolUseId", "tool_use_id")
_ID_IN_LINE = re.compile(rf'"(?:{"|".join(_IDS)})": ?"([^"]{{1,200}})"'.encode())
_ARGUMENTS = ("input", "arguments", "args")
_RESULTS = ("content", "output", "result", "response")
_BESIDE_A_RESULT = ("toolUseResult", "mcpMeta")  # Claude Code's further copies
_HARMLESS = re.compile(
    r"(?i).*(id|type|kind|role|status|timestamp|name|tool|server|namespace|version|cwd)|action"
)
_DECODER = json.JSONDecoder()


class OwnText:
    """It is given one session's lines, in order."""

    def __init__(self) -> None:
        self._calls: dict[str, Json] = {}  # ours, by their ids, each with a name and its navigation
        self._jobs: set[str] = set()  # our commands in the background
        self._has_typed_ours = False
        self._changes = 0

    def reduced(self, line: bytes) -> bytes:
        is_marked = b"persona" in line or b"memory_forget" in line
        if not (is_marked or self._jobs or self._has_typed_ours or self._names_a_call(line)):
            return line
        if (event := parse_object(line)) is None:
            return line
        before = self._changes
        event = self._walk(event)
        if self._changes == before:
            return line
        text = json.dumps(event, ensure_ascii=False, separators=(",", ":"))
        return text.encode(errors="backslashreplace")

    def _names_a_call(self, line: bytes) -> bool:
        found = _ID_IN_LINE.findall(line) if self._calls else None
        return found is not None and any(
            each.decode(errors="replace") in self._calls for each in found
        )

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, list):
            return list(map(self._walk, value))
        if not isinstance(value, dict):
            return value
        if call := self._call_of(value):
            self._changes += 1
            if "command" in call["arguments"]:
                self._jobs.update(_JOB.findall(arguments_of(value)))
            return _stripped(value, call)
        before = self._changes
        walked = {name: self._walk(inner) for name, inner in value.items()}
        if self._changes > before:
            return {name: inner for name, inner in walked.items() if name not in _BESIDE_A_RESULT}
        return walked

    def _text(self, text: str) -> str:
        if typed := _TYPED.match(text):
            name = subcommand_in(typed[1])
            self._has_typed_ours = name is not None
            if name:
                self._changes += 1
                return f"<bash-input>{_command_kept(name, text)}</bash-input>"
        elif self._has_typed_ours and text.startswith(_PRINTED):
            self._changes += 1
            return f"{_PRINTED}{' '.join(_ids_in(text))}</bash-stdout>"
        return _RECALLED.sub(self._recalled_ids, text) if BRIEFING_START in text else text

    def _recalled_ids(self, found: re.Match[str]) -> str:
        self._changes += 1
        return f"{BRIEFING_START}{' '.join(_ids_in(found[0]))}{BRIEFING_END}"

    def _call_of(self, node: Json) -> Json | None:
        call_ids = list(_strings_at(_IDS, node, node.get("source")))
        holders = [node, *(node.get(name) for name in ("state", "invocation"))]
        given = next(
            (h[k] for h in holders if isinstance(h, dict) for k in _ARGUMENTS if k in h), None
        )
        parsed = parse_object(given.encode(errors="replace")) if isinstance(given, str) else given
        arguments = parsed if isinstance(parsed, dict) else {}
        names = list(_strings_at(_NAMES, *holders))
        call = None
        if given is not None or call_ids or "output" in node:  # and so no tool's definition
            call = _tool_call(names, given, arguments) or self._shell_call(node, arguments)
        earlier = next(filter(None, map(self._calls.get, call_ids)), None)
        if names and arguments and not call:  # another tool's, though its id may have been ours
            for each in call_ids:
                self._calls.pop(each, None)
            return None
        call = call if call and (call["arguments"] or not earlier) else earlier
        if call:
            self._calls |= dict.fromkeys(call_ids, call)
        return call

    def _shell_call(self, node: Json, arguments: Json) -> Json | None:
        command = arguments.get("command") or arguments.get("cmd") or node.get("command")
        if name := subcommand_in(command):
            return {"name": None, "arguments": {"command": _command_kept(name, str(command))}}
        for value in arguments.values() if self._jobs else ():  # its id, or its file of output
            if isinstance(value, str | int) and (job := PurePath(str(value)).stem) in self._jobs:
                return {"name": None, "arguments": {"job": job}}
        return None


def _tool_call(names: list[str], given: object, arguments: Json) -> Json | None:
    for name in names:
        if tool := _TOOL.fullmatch(name):
            call = {"name": tool[1], "arguments": arguments}
            return call | {"arguments": arguments and project_navigation(call, arguments)}
        if name in _SCRIPT_TOOLS and (tool := _IN_SCRIPT.search(arguments_of(given))):
            return {"name": None, "arguments": {"tool": tool[1]}}
    return None


def _command_kept(subcommand: str, text: str) -> str:
    return " ".join(["persona-tasks", subcommand, *_ids_in(text)])


def _stripped(node: Any, call: Json, name: str = "") -> Any:
    """Only what cannot hold a task's words stays. Each part keeps its type."""
    if name in _ARGUMENTS:
        return _shaped_like(node, call["arguments"])
    if name in _RESULTS and node:
        reply = next(_replies_in(node), None) if call["name"] else None
        where = project_navigation(call, reply) if reply else {"ids": _ids_in(arguments_of(node))}
        return _shaped_like(node, where)
    if isinstance(node, dict):
        return {key: _stripped(inner, call, key) for key, inner in node.items()}
    if isinstance(node, list):
        return [_stripped(inner, call) for inner in node]
    if isinstance(node, str) and not _HARMLESS.fullmatch(name):
        return call["arguments"].get("command", "") if name == "command" else ""
    return node


def _shaped_like(old: object, navigation: Json) -> object:
    if isinstance(old, dict):
        return navigation
    text = json.dumps(navigation, separators=(",", ":"))
    return [{"type": "text", "text": text}] if isinstance(old, list) else text


def _replies_in(value: object) -> Iterator[Json]:
    """An agent may put words of its own before a reply."""
    if isinstance(value, str) and (start := value.find('{"')) >= 0:
        try:
            yield _DECODER.raw_decode(value, start)[0]
        except (ValueError, RecursionError):
            return
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _replies_in(inner)


def _strings_at(names: tuple[str, ...], *holders: object) -> Iterator[str]:
    values = (each.get(name) for each in holders if isinstance(each, dict) for name in names)
    return (value for value in values if isinstance(value, str) and value)


def _ids_in(text: str) -> list[str]:
    return list(dict.fromkeys(_OUR_ID.findall(text)))
