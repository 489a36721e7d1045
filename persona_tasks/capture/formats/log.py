"""What an agent's session log says of the session itself. Each agent's file has a subclass."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from persona_tasks.capture.formats.steps import Step, key_of


class Log:
    """It is given the log's lines in order, and ignores those that it does not know."""

    agent: ClassVar[str]  # as its preset names it
    ends_with_its_id: ClassVar[bool] = False  # its first lines may be those of an earlier session

    def __init__(self) -> None:
        self.session_id: str | None = None
        self.parent_id: str | None = None  # if it is a subagent's
        self.earlier_ids: set[str] = set()  # the sessions whose history it holds or came from
        self.message_ids: set[str] = set()  # of its prompts, as a host names them to a forget
        self.folder: str | None = None
        self.model: str | None = None  # for calls that name none
        self.given_title = self.made_title = ""  # by its user, and by its agent
        self.unknown_version: object = None

    @staticmethod
    def places() -> Iterator[Path]:
        """Where the agent keeps its history."""
        raise NotImplementedError

    @staticmethod
    def is_shown_by(event: dict[str, Any]) -> bool:
        """Whether a file that has this among its first lines is such a log."""
        raise NotImplementedError

    def add(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def look_around(self, path: Path) -> None:
        """Add what the agent keeps beside the log."""

    def is_persons(self, event: dict[str, Any]) -> bool:
        """For a line with a prompt. A subagent's come from its parent."""
        return self.parent_id is None

    def message_id(self, event: dict[str, Any]) -> str | None:
        """For a line with a prompt."""
        return key_of(event.get("messageID") or event.get("id"))

    def call_key(self, event: dict[str, Any], step: Step) -> object:
        """What a model call's counts have in common with each repeat of them, in any session."""
        return step.key
