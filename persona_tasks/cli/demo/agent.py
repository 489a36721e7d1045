"""An ACP agent with no model. The first word of its prompt picks one of its real jobs."""

import json
import re
from functools import partial
from pathlib import Path
from typing import Any, cast

import anyio

from persona_tasks.cli.demo.notes import CHART_NAME, OUTPUT_NAME, bar_chart, open_items
from persona_tasks.system.loading import defer_models, lasting_imports
from persona_tasks.system.text import BRIEFING_START

with lasting_imports():
    defer_models()
    import acp
    from acp import schema

_SESSION_ID = "demo"
_SCRIPTED = "I am a scripted demo agent: the file work is real, but no language model was used."


class ChecklistAgent:
    def on_connect(self, client: acp.Client) -> None:
        self._client = client
        self._cancelled = anyio.Event()

    async def initialize(self, **_: Any) -> acp.InitializeResponse:
        return acp.InitializeResponse(protocol_version=acp.PROTOCOL_VERSION)

    async def new_session(self, cwd: str, **_: Any) -> acp.NewSessionResponse:
        self._folder = Path(cwd)
        return acp.NewSessionResponse(session_id=_SESSION_ID)

    async def prompt(self, prompt: list[Any], **_: Any) -> acp.PromptResponse:
        jobs = {"Chart": self._chart, "Read": self._read_named, "Watch": self._watch}
        jobs["Hurry"] = partial(self._gather, most_notes=2)  # a slip for the check to find
        task, _, self._briefing = prompt[0].text.partition(BRIEFING_START)
        words = task.split()
        await jobs.get(words[0], self._gather)(words[-1])
        return acp.PromptResponse(
            stop_reason="cancelled" if self._cancelled.is_set() else "end_turn"
        )

    async def cancel(self, **_: Any) -> None:
        self._cancelled.set()

    async def _gather(self, _: str, most_notes: int | None = None) -> None:
        await self._say("I will read each note, then gather what is still open.")
        found = await self._read_notes(most_notes)
        items = [f"- [ ] {item} ({name})" for name, each in found.items() for item in each]
        gathered = "\n".join(["# Open items", "", *items, ""])
        (self._folder / OUTPUT_NAME).write_text(gathered, "utf-8")
        change = {"type": "diff", "path": OUTPUT_NAME, "newText": gathered}
        await self._use_tool("edit", OUTPUT_NAME, change)
        await self._say(
            f"I read {len(found)} notes and wrote {len(items)} open items to `{OUTPUT_NAME}`."
            f"\n\n{_SCRIPTED}"
        )

    async def _chart(self, _: str) -> None:
        await self._say("One bar for each note will do.", "agent_thought_chunk")
        counts = {name: len(items) for name, items in (await self._read_notes()).items()}
        picture = bar_chart(list(counts.values()))
        (self._folder / CHART_NAME).write_bytes(picture)
        await self._use_tool("edit", CHART_NAME, _text(f"Wrote {len(picture)} bytes."))
        rows = "".join(f"| `{name}` | {count} |\n" for name, count in counts.items())
        await self._say(
            f"**{sum(counts.values())} items** are open, and `{CHART_NAME}` has one bar for each "
            f"note.\n\n| Note | Open items |\n|---|--:|\n{rows}\n{_SCRIPTED}"
        )

    async def _read_named(self, name: str) -> None:
        """It looks where a lesson says, if one gives a path for that name."""
        credit = ""
        for line in self._briefing.splitlines():
            if found := re.search(rf"`(\w+/{re.escape(name)})`", line):
                name, credit = found[1], f"\nI followed {json.loads(line)['lessonId']}."
        try:
            await self._say((self._folder / name).read_text("utf-8") + credit)
        except OSError as error:
            await self._use_tool("read", name, _text(str(error.strerror)), "failed")
            raise acp.RequestError(-32603, f"Cannot read {name}.") from None

    async def _watch(self, _: str) -> None:
        while not self._cancelled.is_set():
            names = sorted(path.name for path in self._folder.iterdir())
            await self._use_tool("search", "*", _text("\n".join(names)))
            with anyio.move_on_after(3):
                await self._cancelled.wait()

    async def _read_notes(self, most: int | None = None) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for note in sorted(self._folder.glob("*.md")):
            if note.name != OUTPUT_NAME and len(found) != most:
                text = note.read_text("utf-8", errors="replace")
                await self._use_tool("read", note.name, _text(text))
                found[note.name] = open_items(text)
        return found

    async def _say(self, text: str, kind: str = "agent_message_chunk") -> None:
        await self._update(sessionUpdate=kind, content={"type": "text", "text": text})

    async def _use_tool(
        self, kind: str, name: str, part: object, status: str = "completed"
    ) -> None:
        call = {"toolCallId": f"{kind}-{name}", "title": kind, "kind": kind, "status": status}
        await self._update(
            sessionUpdate="tool_call", rawInput={"path": name}, content=[part], **call
        )

    async def _update(self, **update: object) -> None:
        told = schema.SessionNotification.model_validate({"sessionId": "", "update": update})
        await self._client.session_update(session_id=_SESSION_ID, update=told.update)


def _text(text: str) -> object:
    return {"type": "content", "content": {"type": "text", "text": text}}


if __name__ == "__main__":
    anyio.run(acp.run_agent, cast(acp.Agent, ChecklistAgent()))
