"""What `connect` needs of each agent host."""

from pathlib import Path
from typing import NamedTuple, Protocol

from persona_tasks.connect.files import FileEdit
from persona_tasks.home import Home
from persona_tasks.system.processes import own_command

SERVER = "persona-tasks"
# These are approved in advance. The tool that forgets is left to the host's own rules.
APPROVED_TOOLS = ("persona_task", "persona_goal", "persona_learn")
# A call may have to start the daemon, which can take 90 s, before it waits for 50 s.
TIMEOUT_SECONDS = 150


class Registration(NamedTuple):
    path: Path
    command: list[str]
    plugin: str | None = None


class Host(Protocol):
    """Each is a module. Only `apply` changes anything."""

    NEXT_STEP: str

    def registration(self) -> Registration | None: ...
    def connect(self, home: Home) -> list[FileEdit]: ...
    def disconnect(self) -> list[FileEdit]: ...
    def apply(self, change: FileEdit) -> None: ...


def server_command(home: Home) -> list[str]:
    return own_command(home.path, "mcp")


def words(*parts: object) -> list[str]:
    """A command from what a settings file holds: words, lists of them, or anything else."""
    flat = [word for part in parts for word in (part if isinstance(part, list) else [part])]
    return [str(word) for word in flat if word is not None]
