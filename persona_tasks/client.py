"""The owner's actions, for scripts."""

import base64
import functools
import os
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, Self

from persona_tasks.connection import Connection
from persona_tasks.contract.terms import UNDER_WAY
from persona_tasks.home import Home
from persona_tasks.system.text import harmless

_WAIT_SECONDS = 50


class Client:
    """Talks to the daemon of one home folder, and starts it if need be. Threads may share one.

    Replies are the JSON objects of the action reference. A failure raises `TaskError`.
    """

    def __init__(self, home: str | os.PathLike[str] | None = None) -> None:
        self._connection = Connection(Home(home))

    def call(
        self, action: str, arguments: Mapping[str, Any] | None = None, /, **more: Any
    ) -> dict[str, Any]:
        """Perform an owner action, such as `call("tasks.get", taskId=...)`."""
        return self._connection.call(action, {**(arguments or {}), **more})

    def wait(self, task_id: str) -> dict[str, Any]:
        """Block until the task has ended, however long that takes, and return its card."""
        seen: dict[str, Any] = {}
        while True:
            wanted = {"taskIds": [task_id], "waitSeconds": _WAIT_SECONDS}
            for card in self.call("tasks.wait", wanted | seen)["items"]:
                if "attention" in card:
                    seen = as_seen(card)
                    self._on_attention(card)
                elif card["status"] not in UNDER_WAY:  # else it was answered just now
                    return dict(card)

    def stream(self, task_id: str, document_id: str) -> Iterator[bytes]:
        """A document's exact bytes, at most 64 KiB at a time. Give its id or its name."""
        offset = 0
        while offset is not None:
            page = self.call(
                "tasks.readChunk", taskId=task_id, documentId=document_id, offset=offset
            )
            yield base64.b64decode(page["dataBase64"])
            offset, document_id = page["nextOffset"], page["documentId"]

    def close(self) -> None:
        """Close the connection. The daemon goes on."""
        self._connection.close()

    def _on_attention(self, card: Mapping[str, Any]) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class CommandClient(Client):
    """A command's client: once the daemon has been stopped under it, it starts no other."""

    def __init__(self, home: Home) -> None:
        super().__init__(home.path)
        self._connection.ends_with_stop = True
        self._connection.on_changed_config = lambda: _tell_of_config(home)

    def _on_attention(self, card: Mapping[str, Any]) -> None:
        print(harmless(str(attention_in_words(card))), file=sys.stderr)


@functools.cache  # a command can have several clients
def _tell_of_config(home: Home) -> None:
    advice = f"To use it, run: {home.command('restart')}"
    print(harmless(f"config.toml has changed since the daemon read it. {advice}"), file=sys.stderr)


def as_seen(card: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with which this card's attention does not end the next wait."""
    attention = card.get("attention", {})
    return {
        "seenApprovalId": attention.get("approvalId"),
        "seenQuestionId": attention.get("questionId"),
    }


def attention_in_words(card: Mapping[str, Any]) -> str | None:
    match card.get("attention"):
        case {"kind": "question", "question": str(text)}:
            return f"The task asks: {text}\nAnswer with: persona-tasks send {card['taskId']} TEXT"
        case {"kind": "stalled", "since": int(since)}:
            return (
                f"The task has been silent since {datetime.fromtimestamp(since / 1000):%H:%M:%S}."
            )
        case {"kind": "approval"}:
            return "The task asks for permission. Run: persona-tasks approvals"
    return None
