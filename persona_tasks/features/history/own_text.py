"""Reduces what a session holds of persona-tasks itself to its navigation.

A parent's log has the prompts and pages of its delegations, and the lessons that it recalled.
Stored whole, they would outlive a forget. Agents log one call in many places, so this goes by the
shapes that all of them use: an object that names one of our tools, or the id of such a call.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from persona_tasks.capture.formats.steps import arguments_of, parse_object
from persona_tasks.contract.wire import Json
from persona_tasks.system.text import BRIEFING_END, BRIEFING_START
from persona_tasks.tools.definitions import all_tools
from persona_tasks.tools.navigation import project_navigation

_TOOLS = "|".join(all_tools())
_TOOL = re.compile(rf"(?:.*[_./:])?({_TOOLS})")
_SCRIPT_TOOLS = ("exec", "js", "run_code")  # a model's script can call the other tools
_IN_SCRIPT = re.compile(rf"({_TOOLS})\W{{0,3}}\(")
_COMMAND = re.compile(
    r"(?:^|[\s;&|(`'\"/])persona[-_]tasks(?:\s+--home[= ]\S+)?\s+(apply|approvals|call|cat|changes"
    r"|export|forget|goals|inbox|lessons|list|prune|run|search|send|show|signals|watch)\b"
)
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
        self._changes = 0

    def reduced(self, line: bytes) -> bytes:
        if not (b"persona" in line or b"memory_forget" in line or self._names_a_call(line)):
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
            return _RECALLED.sub(self._recalled_ids, value) if BRIEFING_START in value else value
        if isinstance(value, list):
            return list(map(self._walk, value))
        if not isinstance(value, dict):
            return value
        if call := self._call_of(value):
            self._changes += 1
            return _stripped(value, call)
        before = self._changes
        walked = {name: self._walk(inner) for name, inner in value.items()}
        if self._changes > before:
            return {name: inner for name, inner in walked.items() if name not in _BESIDE_A_RESULT}
        return walked

    def _recalled_ids(self, found: re.Match[str]) -> str:
        self._changes += 1
        return f"{BRIEFING_START}{' '.join(_ids_in(found[0]))}{BRIEFING_END}"

    def _call_of(self, node: Json) -> Json | None:
        call_ids = list(_strings_at(_IDS, node, node.get("source")))
        call = next(filter(None, map(self._calls.get, call_ids)), None)
        if call is None or not call["arguments"]:  # a stream names the tool before its arguments
            call = _own_call(node) or call
        if call:
            self._calls |= dict.fromkeys(call_ids, call)
        return call


def _own_call(node: Json) -> Json | None:
    holders = [node, *(node.get(name) for name in ("state", "invocation"))]
    given = next((h[k] for h in holders if isinstance(h, dict) for k in _ARGUMENTS if k in h), None)
    arguments = parse_object(given.encode(errors="replace")) if isinstance(given, str) else given
    arguments = arguments if isinstance(arguments, dict) else {}
    for name in _strings_at(_NAMES, *holders):
        is_use = given is not None or not node.keys().isdisjoint(_IDS)  # and no definition
        if is_use and (tool := _TOOL.fullmatch(name)):
            call = {"name": tool[1], "arguments": arguments}
            return call | {"arguments": arguments and project_navigation(call, arguments)}
        if name in _SCRIPT_TOOLS and (tool := _IN_SCRIPT.search(arguments_of(given))):
            return {"name": None, "arguments": {"tool": tool[1]}}
    command = arguments.get("command") or arguments.get("cmd") or node.get("command")
    words = " ".join(map(str, command)) if isinstance(command, list) else str(command)
    if (found := _COMMAND.search(words)) and not node.keys().isdisjoint([*_IDS, "output"]):
        kept = " ".join(["persona-tasks", found[1], *_ids_in(words)])
        return {"name": None, "arguments": {"command": kept}}
    return None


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
