"""An ACP agent with no model. Whatever it is asked, it gathers a folder's open checklist items."""

import re
from pathlib import Path
from typing import Any, cast

import acp
import anyio
from acp import schema

OUTPUT_NAME = "open-items.md"

_OPEN_ITEM = re.compile(r"^\s*[-*] \[ \] (.+)$", re.MULTILINE)
_SESSION_ID = "demo"


class ChecklistAgent:
    def on_connect(self, client: acp.Client) -> None:
        self._client = client

    async def initialize(self, **_: Any) -> acp.InitializeResponse:
        return acp.InitializeResponse(protocol_version=acp.PROTOCOL_VERSION)

    async def new_session(self, cwd: str, **_: Any) -> acp.NewSessionResponse:
        self._folder = Path(cwd)
        return acp.NewSessionResponse(session_id=_SESSION_ID)

    async def prompt(self, **_: Any) -> acp.PromptResponse:
        await self._say("I will read each note, then gather what is still open.")
        notes = [path for path in sorted(self._folder.glob("*.md")) if path.name != OUTPUT_NAME]
        items = []
        for note in notes:
            text = note.read_text("utf-8", errors="replace")
            await self._use_tool("read", note.name, text)
            items += [f"- [ ] {item} ({note.name})" for item in _OPEN_ITEM.findall(text)]
        gathered = "\n".join(["# Open items", "", *items, ""])
        (self._folder / OUTPUT_NAME).write_text(gathered, "utf-8")
        await self._use_tool("edit", OUTPUT_NAME, gathered)
        await self._say(
            f"I read {len(notes)} notes and wrote {len(items)} open items to {OUTPUT_NAME}.\n\n"
            "I am a scripted demo agent: the file work is real, but no language model was used."
        )
        return acp.PromptResponse(stop_reason="end_turn")

    async def cancel(self, **_: Any) -> None:
        """The work takes milliseconds, so there is nothing to interrupt."""

    async def _say(self, text: str) -> None:
        content = schema.TextContentBlock(type="text", text=text)
        chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
        await self._client.session_update(session_id=_SESSION_ID, update=chunk)

    async def _use_tool(self, kind: str, name: str, output: str) -> None:
        call = schema.ToolCallStart.model_validate(
            {
                "sessionUpdate": "tool_call",
                "toolCallId": f"{kind}-{name}",
                "title": f"{kind} {name}",
                "kind": kind,
                "status": "completed",
                "rawInput": {"path": name},
                "content": [{"type": "content", "content": {"type": "text", "text": output}}],
            }
        )
        await self._client.session_update(session_id=_SESSION_ID, update=call)


if __name__ == "__main__":
    anyio.run(acp.run_agent, cast(acp.Agent, ChecklistAgent()))
