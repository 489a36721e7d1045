"""Session logs as each agent writes them. `tests/agents/test_history.py` imports real ones."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import zstandard

START = 1_735_689_600_000  # 2025-01-01
STEP = 1000
MODEL = "claude-sonnet-4-5"
# Each answer costs this much, as `usage` counts it.
ANSWER = {"inputTokens": 1000, "outputTokens": 20, "cachedInputTokens": 900}


def iso(at):
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def encode(events):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in events).encode()


class Session:
    """A person and an agent take turns. `write` gives the log so far."""

    def __init__(self, session_id, folder="/work/shop", parent=None, at=START):
        self.id, self.folder, self.parent, self.at = session_id, str(folder), parent, at
        self.started_at, self.events = at, []
        self.begin()

    def begin(self):
        pass

    def talk(self, *texts):
        for number, text in enumerate(texts):
            (self.answer if number % 2 else self.ask)(text)
        return self

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(self.events))
        return path

    def add(self, event):
        """`event` is given the time, and an id that is new."""
        self.at += STEP if self.events else 0
        self.events.append(event(self.at, f"{self.id}-{len(self.events)}"))
        return self


class Claude(Session):
    agent = "claude"

    def line(self, role, content, beside=None, **message):
        def event(at, key):
            whose = {"sessionId": self.parent or self.id, "isSidechain": bool(self.parent)}
            whose |= {"agentId": self.id.removeprefix("agent-")} if self.parent else {}
            said = {"role": role, "content": content, "id": f"msg-{key}", **message}
            where = {"uuid": key, "timestamp": iso(at), "cwd": self.folder}
            return {"type": role, **whose, **where, "message": said, **(beside or {})}

        return self.add(event)

    def ask(self, text, prompt_id=None):
        return self.line("user", text, {"promptId": prompt_id})

    def answer(self, text, block=None):
        """A message is logged once for each of its blocks."""
        usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 20}
        told = {"model": MODEL, "id": f"msg-{self.id}-{len(self.events)}"}
        thought = {"type": "thinking", "thinking": "Hm."}
        self.line("assistant", [thought], usage=usage | {"output_tokens": 1}, **told)
        return self.line(
            "assistant", [block or {"type": "text", "text": text}], usage=usage, **told
        )

    def use(self, tool, arguments, result):
        call = f"call-{self.id}-{len(self.events)}"
        self.answer("", {"type": "tool_use", "id": call, "name": tool, "input": arguments})
        block = {"type": "tool_result", "tool_use_id": call, "content": result}
        return self.line("user", [block], {"toolUseResult": result})

    def name(self, title):
        self.events.append({"type": "custom-title", "customTitle": title, "sessionId": self.id})

    def place(self, user):
        inner = f"{self.parent}/subagents/" if self.parent else ""
        return user / f".claude/projects/-work-shop/{inner}{self.id}.jsonl"


class Codex(Session):
    agent = "codex"

    def line(self, kind, **payload):
        return self.add(lambda at, _: {"timestamp": iso(at), "type": kind, "payload": payload})

    def begin(self):
        self.calls = 0
        self.line("session_meta", id=self.id, cwd=self.folder, parent_thread_id=self.parent)

    def say(self, role, text):
        return self.line("response_item", type="message", role=role, content=[{"text": text}])

    def ask(self, text):
        turn = f"turn-{self.id}-{len(self.events)}"
        self.line("event_msg", type="task_started", turn_id=turn)
        self.line("turn_context", turn_id=turn, model=MODEL)
        self.say("user", "<environment_context>here</environment_context>")
        return self.say("user", text)

    def answer(self, text):
        self.calls += 1
        once = {"input_tokens": 1000, "cached_input_tokens": 900, "output_tokens": 20}
        total = {name: count * self.calls for name, count in once.items()}
        self.say("assistant", text)
        for _ in range(2):
            info = {"total_token_usage": total, "last_token_usage": once}
            self.line("event_msg", type="token_count", info=info)
        return self.line("event_msg", type="task_complete")

    def use(self, tool, arguments, result):
        call = {"call_id": f"call-{len(self.events)}"}
        self.line(
            "response_item",
            type="function_call",
            name=tool,
            arguments=json.dumps(arguments),
            **call,
        )
        return self.line("response_item", type="function_call_output", output=result, **call)

    def name(self, title):
        self.line("event_msg", type="thread_name_updated", thread_name=title)

    def fork(self, session_id):
        fork = Codex(session_id, self.folder, at=self.at + 60_000)
        fork.events[0]["payload"]["forked_from_id"], fork.calls = self.id, self.calls
        for event in self.events:
            fork.line(event["type"], **event["payload"])
        return fork

    def place(self, user):
        return user / f".codex/sessions/2025/01/01/rollout-{self.id}.jsonl"


class Pi(Session):
    agent = "pi"

    def begin(self):
        head = {"type": "session", "version": 3, "id": self.id, "cwd": self.folder}
        self.add(lambda at, _: head | {"timestamp": iso(at)})

    def say(self, role, block, **more):
        said = {"role": role, "content": [block], **more}
        return self.add(
            lambda at, key: {"type": "message", "id": key, "timestamp": iso(at), "message": said}
        )

    def ask(self, text):
        return self.say("user", {"type": "text", "text": text})

    def answer(self, text):
        told = {"usage": {"input": 100, "output": 20, "cacheRead": 900}, "stopReason": "stop"}
        return self.say("assistant", {"type": "text", "text": text}, model=MODEL, **told)

    def use(self, tool, arguments, result):
        call = f"call-{len(self.events)}"
        self.say(
            "assistant", {"type": "toolCall", "id": call, "name": tool, "arguments": arguments}
        )
        return self.say("toolResult", {"type": "text", "text": result}, toolCallId=call)

    def name(self, title):
        self.add(lambda at, _: {"type": "session_info", "timestamp": iso(at), "name": title})

    def place(self, user):
        return user / f".pi/agent/sessions/shop/2025_{self.id}.jsonl"


class Dsh(Session):
    agent = "dsh"

    def line(self, kind, **data):
        return self.add(lambda at, _: {"type": kind, "time": at, "data": data})

    def begin(self):
        head = {"type": "session", "version": 4, "id": self.id, "cwd": self.folder}
        head |= {"parentSession": self.parent, "origin": "subagent"} if self.parent else {}
        self.add(lambda at, _: head | {"createdAt": at})

    def ask(self, text):
        self.line("turn/start")
        self.line("user/message", content="Context", source={"kind": "runtime-context"})
        return self.line("user/message", content=text, source={"kind": "user"})

    def answer(self, text):
        message = {"content": [{"type": "text", "text": text}], "source": {"model": MODEL}}
        usage = {"inputTokens": 100, "outputTokens": 20, "cacheReadTokens": 900}
        self.line("assistant/message", message=message, usage=usage)
        return self.line("turn/end", reason={"kind": "completed"})

    def use(self, tool, arguments, result):
        call, given = f"call-{len(self.events)}", json.dumps(arguments)
        block = {"type": "tool-call", "id": call, "name": tool, "arguments": given}
        stream = [{"type": "tool-call-chunks", "id": call, "name": tool, "args": [given]}]
        self.line("assistant/message", message={"content": [block]}, stream=stream)
        message = {"source": {"callId": call}, "content": [{"type": "text", "text": result}]}
        return self.line("tool/result", message=message)

    def name(self, title):
        self.line("session/title", title=title)

    def write(self, path):
        frames = (zstandard.compress(encode([each])) for each in self.events)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(frames))
        return path

    def place(self, user):
        return user / f".dsh/sessions/shop/{self.id}/session.v4.jsonl.zstd"


class Gemini(Session):
    agent = "gemini"

    def begin(self):
        kind = "subagent" if self.parent else "main"
        head = {"sessionId": self.id, "projectHash": "0", "kind": kind}
        self.add(lambda at, _: head | {"startTime": iso(at)})

    def say(self, kind, content, **more):
        said = {"type": kind, "content": content, **more}
        return self.add(lambda at, key: {"id": key, "timestamp": iso(at), **said})

    def ask(self, text):
        self.say("user", [{"text": "<session_context>here</session_context>"}])
        return self.say("user", [{"text": text}])

    def answer(self, text):
        tokens = {"input": 1000, "output": 15, "thoughts": 5, "cached": 900, "total": 1020}
        self.say("gemini", text, tokens=tokens, model=MODEL)
        self.events.append(self.events[-1] | {"toolCalls": []})
        return self

    def use(self, tool, arguments, result):
        call = {"id": f"call-{len(self.events)}", "name": tool}
        reply = [{"functionResponse": call | {"response": {"output": result}}}]
        told = {"args": arguments, "status": "success", "result": reply, "resultDisplay": result}
        self.say("gemini", "", toolCalls=[call | told | {"description": json.dumps(arguments)}])
        return self.say("user", reply)

    def name(self, title):
        self.events.append({"$set": {"summary": title}})

    def write(self, path):
        project = next(each for each in super().write(path).parents if each.name == "chats").parent
        (project / ".project_root").write_text(self.folder)
        return path

    def place(self, user):
        name = f"{self.parent}/{self.id}" if self.parent else f"session-{self.id}"
        return user / f".gemini/tmp/shop/chats/{name}.jsonl"


class OpenCode(Session):
    agent = "opencode"
    title = "New session - 2025-01-01"
    tables = """
    CREATE TABLE IF NOT EXISTS session (
        id PRIMARY KEY, parent_id, directory, title, version, time_created, time_updated);
    CREATE TABLE IF NOT EXISTS message (
        id PRIMARY KEY, session_id, time_created, time_updated, data);
    CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, session_id, time_created, data);
    """

    def say(self, role, part, **more):
        def event(at, key):
            return key, at, {"role": role, "time": {"created": at, "completed": at}, **more}, part

        return self.add(event)

    def ask(self, text):
        return self.say("user", {"type": "text", "text": text})

    def answer(self, text):
        tokens = {"input": 100, "output": 15, "reasoning": 5, "cache": {"read": 900, "write": 0}}
        told = {"tokens": tokens, "modelID": MODEL, "cost": 0, "finish": "stop"}
        return self.say("assistant", {"type": "text", "text": text}, **told)

    def use(self, tool, arguments, result):
        state = {"status": "completed", "input": arguments, "output": result, "title": result}
        return self.say(
            "assistant", {"type": "tool", "tool": tool, "callID": str(self.at), "state": state}
        )

    def name(self, title):
        self.title = title

    def write(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(f"PRAGMA journal_mode = WAL; {self.tables}")
            row = (self.id, self.parent, self.folder, self.title, "1", self.started_at, self.at)
            db.execute("REPLACE INTO session VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            for key, at, message, part in self.events:
                db.execute(
                    "REPLACE INTO message VALUES (?, ?, ?, ?, ?)",
                    (key, self.id, at, at, json.dumps(message)),
                )
                db.execute(
                    "REPLACE INTO part VALUES (?, ?, ?, ?, ?)",
                    (key, key, self.id, at, json.dumps(part)),
                )
        return path

    def place(self, user):
        return user / ".local/share/opencode/opencode.db"


AGENTS = (Claude, Codex, OpenCode, Gemini, Dsh, Pi)


def run_import(rig, *paths):
    progress = rig.call("import.start", paths=list(map(str, paths)), waitSeconds=50)
    while not progress["done"]:
        progress = rig.call("import.progress", waitSeconds=50)
    assert progress["error"] is None
    return progress


def outcomes(progress):
    names = ("imported", "updated", "unchanged", "skipped", "failed")
    return {name: progress[name] for name in names if progress[name]}


def imported(rig, **more):
    """The cards of the sessions that can be read, by their agents' ids."""
    cards = rig.call("tasks.list", origin="import", limit=200, **more)["items"]
    return {card["sourceSessionId"]: card for card in cards if "sourceSessionId" in card}
