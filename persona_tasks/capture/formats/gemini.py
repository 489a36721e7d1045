"""Gemini CLI's session files. It writes a message again whenever its tool calls change."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persona_tasks.capture.formats.chat import input_step
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.steps import Step, StepRole, arguments_of, key_of, text_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.system.paths import users_folder

_KINDS = ("user", "gemini", "info", "warning", "error")


def is_gemini(event: dict[str, Any]) -> bool:
    if event.get("type") in _KINDS:
        return event.keys() >= {"id", "timestamp", "content"}
    return "$set" in event or "$rewindTo" in event or GeminiLog.is_shown_by(event)


def gemini_steps(event: dict[str, Any]) -> Iterator[Step]:
    match event:
        case {"type": "user", "content": content}:
            # The results of tools are here too, and the calls have them already.
            parts = content if isinstance(content, list) else [content]
            said = (part for part in parts if not (isinstance(part, dict) and "text" not in part))
            yield from map(input_step, map(text_of, said))
        case {"type": "gemini"}:
            yield from _answer_steps(event)
        case {"type": "error", "content": content}:
            yield Step(StepRole.ERROR, text_of(content))
        case {"content": content}:
            yield Step(StepRole.OUTPUT, text_of(content))


class GeminiLog(Log):
    agent = "gemini"

    def __init__(self) -> None:
        super().__init__()
        self._is_subagent = False

    @staticmethod
    def places() -> Iterator[Path]:
        yield from (users_folder("GEMINI_CLI_HOME", "") / ".gemini/tmp").glob("*/chats")

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        return "sessionId" in event and "projectHash" in event

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"sessionId": str(own), "projectHash": _} if self.session_id is None:
                self.session_id, self._is_subagent = own, event.get("kind") == "subagent"
        match event:
            case {"$set": {"summary": str(title)}} | {"projectHash": _, "summary": str(title)}:
                self.made_title = title

    def look_around(self, path: Path) -> None:
        """A log is PROJECT/chats/NAME, and a subagent's is PROJECT/chats/PARENT/NAME."""
        if self._is_subagent and path.parent.parent.name == "chats":
            self.parent_id = path.parent.name
        for marker in (folder / ".project_root" for folder in path.parents[1:3]):
            if marker.is_file():
                self.folder = marker.read_text("utf-8-sig", "replace").strip()
                return

    def is_persons(self, event: dict[str, Any]) -> bool:
        return not self._is_subagent


def _answer_steps(event: dict[str, Any]) -> Iterator[Step]:
    key, calls = key_of(event.get("id")), _objects(event.get("toolCalls"))
    for thought in () if calls else _objects(event.get("thoughts")):
        parts = (text_of(thought.get(name)) for name in ("subject", "description"))
        yield Step(StepRole.REASONING, "\n".join(filter(None, parts)), key)
    if text := text_of(event.get("content")):
        yield Step(StepRole.MESSAGE, text, key, retells=bool(calls))
    for call in calls:
        call_id, name = key_of(call.get("id")), text_of(call.get("name"))
        given = arguments_of(call.get("args"))
        yield Step(StepRole.TOOL_CALL, given, call_id, name, fragment=True, retells=True)
        if call.get("result"):
            failed = call.get("status") != "success"
            yield Step(StepRole.TOOL_RESULT, _output(call["result"]), call_id, failed=failed)
    if isinstance(used := event.get("tokens"), dict):
        counts = {"thoughtTokens": used.get("thoughts"), "totalTokens": used.get("total")}
        counts["cachedInputTokens"] = used.get("cached")
        yield from usage_steps(used | counts, key, model=event.get("model"))


def _output(result: object) -> str:
    match result:
        case list():
            return "\n".join(map(_output, result))
        case {"functionResponse": {"response": {"output": said} | {"error": said}}}:
            return text_of(said)
        case {"inlineData": _}:
            return "[file]"
    return text_of(result)


def _objects(listed: object) -> list[dict[str, Any]]:
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
