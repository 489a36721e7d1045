"""Claude Code: its session files, and what `claude --output-format stream-json` prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persona_tasks.capture.formats import chat
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.steps import Step, StepRole, key_of, text_of
from persona_tasks.contract.terms import StopReason
from persona_tasks.system.paths import users_folder

_INTERRUPTED = "[Request interrupted by user"
_BOOKKEEPING = {
    "sessionId": (
        *("agent-name", "ai-title", "api-request", "api-request-route", "api-request-shape"),
        *("atis-latch", "call-started", "cost-state", "custom-title", "last-prompt", "mode"),
        *("permission-mode", "queue-operation", "tools-used"),
    ),
    "session_id": ("rate_limit_event", "stream_event", "system"),
    "leafUuid": ("summary",),
    "snapshot": ("file-history-snapshot",),
}


def is_claude(event: dict[str, Any]) -> bool:
    """Any program's line with a chat message is read as Claude Code's."""
    has_message = isinstance(event.get("message"), dict)
    return has_message or ClaudeLog.is_shown_by(event) or chat.is_bookkeeping(event, _BOOKKEEPING)


def claude_steps(event: dict[str, Any]) -> Iterator[Step]:
    message = event.get("message")
    if not isinstance(message, dict):
        match event.get("attachment"):
            case {"type": "queued_command", "prompt": prompt}:
                return iter([chat.input_step(text_of(prompt))])
    elif event.get("type") == "api-request-blob":
        pass  # a copy of a message that another line has
    elif message.get("role") == "user":
        return _user_steps(event, message)
    elif message.get("role") == "assistant":
        if message.get("model") == "<synthetic>":
            return _synthetic_steps(event, text_of(message.get("content")))
        return chat.assistant_steps(message)
    return iter(())


class ClaudeLog(Log):
    agent = "claude"
    ends_with_its_id = True

    def __init__(self) -> None:
        super().__init__()
        self._summaries: dict[str, str] = {}  # most are of other sessions, with leaves elsewhere
        self._has_ai_title = False

    @staticmethod
    def places() -> Iterator[Path]:
        yield users_folder("CLAUDE_CONFIG_DIR", ".claude") / "projects"
        yield users_folder("XDG_CONFIG_HOME", ".config") / "claude/projects"

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        return "sessionId" in event and "uuid" in event

    def add(self, event: dict[str, Any]) -> None:
        if self.is_shown_by(event):
            self._add_ids(event)
            self.folder = self.folder or key_of(event.get("cwd"))
            if self._summaries and not self._has_ai_title:
                self.made_title = self._summaries.get(str(event["uuid"]), self.made_title)
        if "message" not in event:
            self._add_title(event)

    def is_persons(self, event: dict[str, Any]) -> bool:
        """An earlier version kept a subagent's lines in its parent's file."""
        return not event.get("isSidechain") and event.get("rowSource") != "hook"

    def message_id(self, event: dict[str, Any]) -> str | None:
        return key_of(event.get("promptId") or event.get("uuid"))

    def _add_title(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "custom-title", "customTitle": str(title)} | {
                "subtype": "session_title_changed",
                "title": str(title),
            }:
                self.given_title = title
            case {"type": "ai-title", "aiTitle": str(title)}:
                self.made_title, self._has_ai_title = title, True
            case {"type": "summary", "summary": str(summary), "leafUuid": str(leaf)}:
                self._summaries[leaf] = summary

    def _add_ids(self, event: dict[str, Any]) -> None:
        named, agent = key_of(event["sessionId"]), key_of(event.get("agentId"))
        if agent and event.get("isSidechain"):
            if self.session_id is None:
                self.session_id, self.parent_id = f"agent-{agent}", named
        elif named and named != self.session_id and not self.parent_id:
            self.earlier_ids.update(filter(None, [self.session_id]))
            self.session_id = named
        if isinstance(fork := event.get("forkedFrom"), dict):
            self.earlier_ids.update(filter(None, [key_of(fork.get("sessionId"))]))


def _synthetic_steps(event: dict[str, Any], text: str) -> Iterator[Step]:
    """Claude Code wrote this itself, in the model's place."""
    if event.get("isApiErrorMessage") or event.get("error") or text.startswith("API Error"):
        yield Step(StepRole.ERROR, text)
        yield Step(StepRole.ENDING, "error", stop=StopReason.ERROR)
    else:
        yield Step(StepRole.OUTPUT, text)


def _user_steps(event: dict[str, Any], message: dict[str, Any]) -> Iterator[Step]:
    is_aside = bool(event.get("isMeta") or event.get("isCompactSummary"))
    for step in chat.message_steps(StepRole.INPUT, message):
        if step.role is not StepRole.INPUT:
            yield step
        elif step.text.startswith(_INTERRUPTED):
            yield Step(StepRole.ENDING, step.text, stop=StopReason.CANCELLED)
        else:
            yield chat.input_step(step.text, is_aside=is_aside)
