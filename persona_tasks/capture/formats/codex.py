"""Codex: its session files ("rollouts"), and what `codex exec --json` prints."""

import functools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from persona_tasks.capture.formats.chat import input_step
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.steps import (
    Step,
    StepRole,
    arguments_of,
    key_of,
    parse_object,
    text_of,
    with_exit_code,
)
from persona_tasks.capture.formats.usage import model_name, usage_steps
from persona_tasks.contract.terms import StopReason
from persona_tasks.system.paths import users_folder

_INSTRUCTIONS = "# AGENTS.md instructions"
_STREAMED = (
    *("thread.started", "turn.started", "turn.completed", "turn.failed"),
    *("item.started", "item.updated", "item.completed"),
)


def is_codex(event: dict[str, Any]) -> bool:
    is_rollout = isinstance(event.get("payload"), dict) and "timestamp" in event
    return is_rollout or event.get("type") in _STREAMED


def codex_steps(event: dict[str, Any]) -> Iterator[Step]:
    """A rollout has each message twice. `response_item` is the copy that every version writes."""
    match event:
        case {"type": "response_item", "payload": dict(item)}:
            yield from _response_steps(item)
        case {"type": "event_msg", "payload": dict(item)}:
            yield from _event_steps(item)
        case {"type": "item.completed", "item": dict(item)}:
            yield from _streamed_steps(item)
        case {"type": "turn.completed" | "turn.failed" as kind}:
            yield from usage_steps(event.get("usage"), is_sum=True)
            yield from _ending_steps(kind, event.get("error"))


class CodexLog(Log):
    """A fork has its own `session_meta`, and then a copy of its parent's log with new times."""

    agent = "codex"

    def __init__(self) -> None:
        super().__init__()
        self._first_id: str | None = None  # of the session that the history began in
        self._turn_id: str | None = None

    @staticmethod
    def places() -> Iterator[Path]:
        folder = users_folder("CODEX_HOME", ".codex")
        yield from (folder / "sessions", folder / "archived_sessions")

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        return event.get("type") == "session_meta" and isinstance(event.get("payload"), dict)

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "session_meta", "payload": {"id": str(named)} as meta}:
                self._add_meta(named, meta)
            case {"type": "turn_context", "payload": dict(turn)}:
                self.model = model_name(turn.get("model")) or self.model
                self._add_turn(key_of(turn.get("turn_id")))
            case {"payload": {"type": "task_started", "turn_id": str(turn_id)}}:
                self._add_turn(turn_id)
            case {"payload": {"type": "thread_name_updated", "thread_name": str(title)}}:
                self.given_title = title

    def look_around(self, path: Path) -> None:
        for folder in path.parents[:5]:
            if (index := folder / "session_index.jsonl").is_file():
                names = _thread_names(index, index.stat().st_mtime_ns)
                self.given_title = names.get(str(self.session_id), self.given_title)

    def call_key(self, event: dict[str, Any], step: Step) -> object:
        """The step's key is the running total, which two sessions can have by chance."""
        return step.key and (self._turn_id or self._first_id, step.key)

    def _add_meta(self, named: str, meta: dict[str, Any]) -> None:
        forked_from = key_of(meta.get("forked_from_id"))
        if self.session_id is None:
            self.session_id, self.folder = named, key_of(meta.get("cwd"))
            match meta:
                case {"parent_thread_id": str(parent)} | {
                    "source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}
                }:
                    self.parent_id = parent
        elif named == self.session_id:
            return
        self._first_id = forked_from or named
        self.earlier_ids.update(filter(None, (named, forked_from, key_of(meta.get("session_id")))))

    def _add_turn(self, turn_id: str | None) -> None:
        self._turn_id = turn_id
        self.message_ids.update(filter(None, [turn_id]))


@functools.lru_cache(1)
def _thread_names(index: Path, _changed_at: int) -> dict[str, str]:
    entries = filter(None, map(parse_object, index.read_bytes().splitlines()))
    return {str(each.get("id")): text_of(each.get("thread_name")) for each in entries}


def _response_steps(item: dict[str, Any]) -> Iterator[Step]:
    call_id = key_of(item.get("call_id"))
    match item:
        case {"type": "message", "role": "assistant", "content": content}:
            yield Step(StepRole.MESSAGE, text_of(content))
        case {"type": "message", "role": "user", "content": content}:
            text = text_of(content)
            yield input_step(text, is_aside=text.startswith(_INSTRUCTIONS))
        case {"type": "reasoning", "summary": summary}:
            yield Step(StepRole.REASONING, text_of(summary))
        case {"type": str(kind)} if kind.endswith("_call"):
            arguments = item.get("arguments") or item.get("input") or item.get("action")
            name = text_of(item.get("name", kind))
            yield Step(StepRole.TOOL_CALL, arguments_of(arguments), call_id, name)
        case {"type": str(kind)} if kind.endswith(("_output", "_result")):
            output = text_of(item.get("output") or item.get("result"))
            yield Step(StepRole.TOOL_RESULT, output, call_id, retells=bool(output))


def _event_steps(item: dict[str, Any]) -> Iterator[Step]:
    match item:
        case {"type": "item_completed", "item": {"type": "Plan", "text": str(text)}}:
            yield Step(StepRole.REASONING, text, is_aside=True)
        case {"type": "item_completed", "item": dict(done)}:
            yield from _tool_steps(done, in_rollout=True)
        case {"type": "exec_command_end", "call_id": call_id}:  # the same, in older versions
            yield from _tool_steps(item | {"id": call_id}, in_rollout=True)
        case {"type": "token_count", "info": {"total_token_usage": dict(total)} as info}:
            # A count is repeated until the next call, and a fork's total starts at its parent's.
            if last := info.get("last_token_usage"):
                yield from usage_steps(last, arguments_of(total))
            else:
                yield from usage_steps(total, "total", is_sum=True)
        case {"type": "error", "message": str(problem)}:
            yield Step(StepRole.ERROR, problem)
        case {"type": "task_complete" | "turn_complete" as kind}:
            yield from _ending_steps(kind, item.get("error"))
        case {"type": "turn_aborted" as kind}:
            yield Step(StepRole.ENDING, kind, stop=StopReason.CANCELLED)


def _streamed_steps(item: dict[str, Any]) -> Iterator[Step]:
    match item:
        case {"type": "agent_message", "text": str(text)}:
            yield Step(StepRole.MESSAGE, text)
        case {"type": "reasoning", "text": str(text)}:
            yield Step(StepRole.REASONING, text)
        case {"type": "todo_list", "items": list(entries)}:
            lines = "\n".join(f"- {text_of(entry)}" for entry in entries)
            yield Step(StepRole.REASONING, lines, is_aside=True)
        case {"type": "error", "message": str(warning)}:
            yield Step(StepRole.OUTPUT, warning)
        case _:
            yield from _tool_steps(item, in_rollout=False)


def _tool_steps(item: dict[str, Any], *, in_rollout: bool) -> Iterator[Step]:
    """A finished call. One that the model made directly has its `response_item`s too.

    One that a script of the model's made has no other record.
    """
    match item:
        case {"command": command}:
            words = shlex.join(map(str, command)) if isinstance(command, list) else command
            name, given = "shell", {"command": words}
            output = with_exit_code(_printed(item), item.get("exit_code"))
        case {"tool": str(name), "arguments": given}:
            output = text_of(item.get("result") or item.get("content_items") or item.get("error"))
        case {"changes": changes}:
            name, given, output = "apply_patch", {"changes": changes}, _printed(item)
        case {"query": str(query)}:
            name, given, output = "web_search", {"query": query}, arguments_of(item.get("results"))
        case _:
            return
    key, failed = key_of(item.get("id")), item.get("status") in ("failed", "declined")
    yield Step(
        StepRole.TOOL_CALL, arguments_of(given), key, name, fragment=in_rollout, retells=in_rollout
    )
    yield Step(
        StepRole.TOOL_RESULT, output, key, failed=failed, fragment=in_rollout, retells=in_rollout
    )


def _printed(item: dict[str, Any]) -> str:
    return text_of(item.get("aggregated_output") or [item.get("stdout"), item.get("stderr")])


def _ending_steps(kind: str, error: object) -> Iterator[Step]:
    if error:
        yield Step(
            StepRole.ERROR, text_of(error.get("message") if isinstance(error, dict) else error)
        )
    yield Step(StepRole.ENDING, kind, stop=StopReason.ERROR if error else StopReason.END_TURN)
