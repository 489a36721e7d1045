"""pi: its session files, and what `pi --mode json` prints."""

from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

from persona_tasks.capture.formats import chat
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.steps import Step, StepRole, key_of, text_of, with_exit_code
from persona_tasks.system.paths import users_folder

_VERSIONS = (None, 1, 2, 3)
_COPIES = ("message_start", "message_update", "turn_end")  # another line has their message whole
_WITH_A_MESSAGE = ("message", "message_end", *_COPIES)
_OWN_ROLES = ("toolResult", "bashExecution", "custom")
_BOOKKEEPING = {
    "toolCallId": ("tool_execution_start", "tool_execution_update", "tool_execution_end"),
    "assistantMessageEvent": ("message_update",),
    "messages": ("agent_end",),
    "timestamp": ("model_change", "session_info", "thinking_level_change"),
    "type": ("agent_start", "turn_start"),
}


def is_pi(event: dict[str, Any]) -> bool:
    if isinstance(message := event.get("message"), dict):
        return event.get("type") in _WITH_A_MESSAGE or message.get("role") in _OWN_ROLES
    return chat.is_bookkeeping(event, _BOOKKEEPING)


def pi_steps(event: dict[str, Any]) -> Iterator[Step]:
    message = event.get("message")
    if event.get("type") in _COPIES or not isinstance(message, dict):
        return
    match message:
        case {"role": "assistant"}:
            yield from chat.assistant_steps(message)
        case {"role": "user"}:
            for step in chat.message_steps(StepRole.INPUT, message):
                yield chat.input_step(step.text) if step.role is StepRole.INPUT else step
        case {"role": "toolResult"}:
            yield chat.result_step(message, message.get("toolCallId"))
        case {"role": "bashExecution", "command": str(command)}:
            # The user ran it, and pi shows it to the model as their message.
            output = with_exit_code(text_of(message.get("output")), message.get("exitCode"))
            yield Step(StepRole.INPUT, f"$ {command}\n{output}", is_aside=True)
        case {"role": "custom", "content": said} | {"summary": said}:
            yield Step(StepRole.INPUT, text_of(said), is_aside=True)


class PiLog(Log):
    agent = "pi"

    @staticmethod
    def places() -> Iterator[Path]:
        yield users_folder("PI_CODING_AGENT_DIR", ".pi/agent") / "sessions"

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        return event.get("type") == "session" and "timestamp" in event

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "session", "id": str(own)} if self.session_id is None:
                self.session_id, self.folder = own, key_of(event.get("cwd"))
                if event.get("version") not in _VERSIONS:
                    self.unknown_version = event["version"]
                # A fork names its parent's file, which is named TIME_ID.jsonl.
                if earlier := key_of(event.get("parentSession") or event.get("branchedFrom")):
                    self.earlier_ids.add(PurePath(earlier).stem.rpartition("_")[2])
            case {"type": "session_info", "name": str(title)}:
                self.given_title = title

    def call_key(self, event: dict[str, Any], step: Step) -> object:
        """A fork keeps the times of the messages that it copies."""
        message = event.get("message")
        time_of_message = message.get("timestamp") if isinstance(message, dict) else None
        times = (event.get("timestamp"), time_of_message)
        return (times, step.usage) if any(times) else None
