"""`persona-tasks hook` in a host's list of command hooks. Claude Code and Codex share a format."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from persona_tasks.connect import files, jsonc
from persona_tasks.connect.files import FileEdit
from persona_tasks.connect.host import Registration
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system.processes import own_command, without_variables

_PROGRAMS = ("persona-tasks", "persona_tasks")
_TIMEOUT_SECONDS = 15  # the command gives up sooner by itself


class _Registered(NamedTuple):
    event: str
    keys: jsonc.Keys
    command: list[str]
    removable: jsonc.Keys  # its group too, if nothing else is in that


@dataclass(frozen=True)
class Hooks:
    path: Callable[[], Path]
    matchers: dict[str, str | None]  # by event
    options: Json
    next_step: str = ""

    def registrations(self) -> list[Registration]:
        found = files.examine(self.path(), lambda text: list(_ours(text)))
        return [Registration(self.path(), each.command) for each in found]

    def connect(self, home: Home, changes: list[FileEdit], *, add: bool) -> list[FileEdit]:
        """Hooks that are there already are corrected in place, because their order counts."""
        command = shlex.join(own_command(home.path, "hook"))
        handler = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}

        def edit(text: str) -> str:
            found = list(_ours(text))
            for each in found:
                text = jsonc.put(text, (*each.keys, "command"), command)
                matcher = self.matchers.get(each.event)
                if matcher and each.removable != each.keys:  # a shared group is the user's own
                    text = jsonc.put(text, (*each.removable, "matcher"), matcher)
            for event, matcher in self.matchers.items():
                if add and event not in (each.event for each in found):
                    group: Json = {"matcher": matcher} if matcher else {}
                    group["hooks"] = [handler | self.options]
                    groups = jsonc.get(text, ("hooks", event), list) or []
                    text = jsonc.put(text, ("hooks", event, len(groups)), group)
            return text

        return files.amend(changes, self.path(), edit)

    def disconnect(self, changes: list[FileEdit]) -> list[FileEdit]:
        def edit(text: str) -> str:
            while found := next(_ours(text), None):
                text = jsonc.remove(text, found.removable)
            return text

        return files.amend(changes, self.path(), edit)


def _ours(text: str) -> Iterator[_Registered]:
    if not any(program in text for program in _PROGRAMS):
        return  # so a fault in the user's own hooks stops nobody who wants only the tools
    events = jsonc.get(text, ()).get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for place, group in enumerate(groups if isinstance(groups, list) else ()):
            match group:
                case {"hooks": list(handlers)}:
                    for index, handler in enumerate(handlers):
                        if command := _own_command(handler):
                            keys = ("hooks", event, place, "hooks", index)
                            yield _Registered(
                                event, keys, command, keys if handlers[1:] else keys[:3]
                            )


def _own_command(handler: object) -> list[str] | None:
    """Only what `connect` could have written. A pipeline around the command is the user's own."""
    line = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = without_variables(shlex.split(line)) if isinstance(line, str) else []
    except ValueError:
        return None
    match words:
        case [program, "--home", _, "hook"] | [_, "-P", "-m", program, "--home", _, "hook"]:
            return words if Path(program).name in _PROGRAMS else None
    return None
