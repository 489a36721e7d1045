"""OpenCode, which keeps all its sessions in one SQLite file. Each row is read as one line."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from persona_tasks.capture.formats.chat import input_step
from persona_tasks.capture.formats.log import Log
from persona_tasks.capture.formats.steps import Step, StepRole, arguments_of, key_of, text_of
from persona_tasks.capture.formats.usage import usage_steps
from persona_tasks.contract.terms import StopReason
from persona_tasks.system.paths import users_folder

_SESSION, _MESSAGE, _PART = "opencode.session", "opencode.message", "opencode.part"
_UNNAMED = re.compile(r"(New|Child) session - \d{4}-")
_STOPS = {"stop": StopReason.END_TURN, "length": StopReason.MAX_TOKENS}
_VERSIONS = """
SELECT id, time_updated, title, (
    SELECT count(*) || ' ' || max(time_updated) FROM message WHERE session_id = session.id
) FROM session
"""
_SIZE = "SELECT coalesce(sum(length(data)), 0) FROM {} WHERE session_id = ?"
_ROW = "SELECT parent_id, directory, title, version, time_created FROM session WHERE id = ?"
_MESSAGES = """
SELECT id, time_created, CAST(data AS BLOB), json_extract(data, '$.role'),
    json_extract(data, '$.time.completed')
FROM message WHERE session_id = ? ORDER BY time_created, id
"""
_PARTS = "SELECT id, time_created, CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"


def connect(path: Path) -> sqlite3.Connection:
    """Without a write-ahead log beside it, even a reader would make one."""
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)


def versions(db: sqlite3.Connection) -> dict[str, tuple[int, str]]:
    """For each session, when it last changed, and a text that differs after a change."""
    return {row[0]: (row[1], repr(row[1:])) for row in db.execute(_VERSIONS)}


def size_of(db: sqlite3.Connection, session_id: str) -> int:
    queries = (_SIZE.format(table) for table in ("message", "part"))
    return sum(db.execute(query, (session_id,)).fetchone()[0] for query in queries)


def lines_of(db: sqlite3.Connection, session_id: str) -> Iterator[bytes]:
    """A message comes after its parts, and an answer that is still being written is left out."""
    for parent, folder, title, version, at in db.execute(_ROW, (session_id,)):
        facts = {"parentID": parent, "directory": folder, "title": title, "version": version}
        yield _line(_SESSION, session_id, at, facts)
    messages = db.execute(_MESSAGES, (session_id,)).fetchall()
    if messages and messages[-1][3] == "assistant" and not messages[-1][4]:
        messages.pop()
    for message_id, created_at, data, role, completed_at in messages:
        for part_id, at, part in db.execute(_PARTS, (message_id,)):
            yield _line(_PART, part_id, at, _as_it_is(part), messageID=message_id, role=role)
        yield _line(_MESSAGE, message_id, completed_at or created_at, _as_it_is(data))


def is_opencode(event: dict[str, Any]) -> bool:
    return event.get("type") in (_SESSION, _MESSAGE, _PART) and isinstance(event.get("data"), dict)


def opencode_steps(event: dict[str, Any]) -> Iterator[Step]:
    key = key_of(event.get("messageID"))
    match data := event["data"]:
        case {"type": "text", "text": str(text)} if event.get("role") == "user":
            yield input_step(text, is_aside=data.get("synthetic") is True)
        case {"type": "text", "text": str(text)}:
            yield Step(StepRole.MESSAGE, text, key)
        case {"type": "reasoning", "text": str(text)}:
            yield Step(StepRole.REASONING, text, key)
        case {"type": "tool", "tool": str(name), "state": dict(state)}:
            call_id, failed = key_of(data.get("callID")), state.get("status") == "error"
            yield Step(StepRole.TOOL_CALL, arguments_of(state.get("input")), call_id, name)
            output = text_of(state.get("output") or state.get("error"))
            yield Step(StepRole.TOOL_RESULT, output, call_id, failed=failed)
        case {"role": "assistant"}:
            yield from answer_steps(key_of(event.get("id")), data)


def answer_steps(key: str | None, message: dict[str, Any]) -> Iterator[Step]:
    """Each assistant message is one model call."""
    match message.get("tokens"):
        case {"output": int(written), "reasoning": int(thought), "cache": dict(cache), **used}:
            counts = {"input": used.get("input"), "output": written + thought}
            counts |= {"cacheRead": cache.get("read"), "cacheWrite": cache.get("write")}
            model, cost = message.get("modelID"), message.get("cost")
            yield from usage_steps(counts, key, model=model, cost_usd=cost)
    match message:
        case {"error": {"name": "MessageAbortedError"}}:
            yield Step(StepRole.ENDING, "aborted", stop=StopReason.CANCELLED)
        case {"error": {"name": str(name)} as error}:
            details = error.get("data")
            said = details.get("message") if isinstance(details, dict) else None
            yield Step(StepRole.ERROR, text_of(said) or name)
            yield Step(StepRole.ENDING, "error", stop=StopReason.ERROR)
        case {"finish": str(reason)} if reason in _STOPS:
            yield Step(StepRole.ENDING, reason, stop=_STOPS[reason])


class OpenCodeLog(Log):
    agent = "opencode"

    @staticmethod
    def places() -> Iterator[Path]:
        yield from (users_folder("XDG_DATA_HOME", ".local/share") / "opencode").glob("opencode*.db")

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        return event.get("type") == _SESSION

    def add(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "opencode.session", "id": str(own), "data": {"title": str(title)} as row}:
                self.session_id, self.parent_id = own, key_of(row.get("parentID"))
                self.folder = key_of(row.get("directory"))
                self.made_title = "" if _UNNAMED.match(title) else title

    def call_key(self, event: dict[str, Any], step: Step) -> object:
        """A fork gives new ids to the messages that it copies, and keeps their times."""
        return (event["data"].get("time"), step.usage)


def _line(kind: str, row_id: str, at: int, data: object, **more: object) -> bytes:
    return msgspec.json.encode({"type": kind, "id": row_id, "time": at, **more, "data": data})


def _as_it_is(data: bytes | None) -> msgspec.Raw:
    return msgspec.Raw((data or b"null").replace(b"\n", b" "))
