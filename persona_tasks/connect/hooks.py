"""Our commands in a host's list of command hooks. Claude Code and Codex share a format."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from persona_tasks.connect import files
from persona_tasks.connect.files import FileEdit
from persona_tasks.connect.host import Registration
from persona_tasks.contract.wire import Json
from persona_tasks.home import Home
from persona_tasks.system import jsonc
from persona_tasks.system.processes import own_command, without_variables

_PROGRAMS = ("persona-tasks", "persona_tasks")
_TIMEOUT_SECONDS = 15  # the command gives up sooner by itself

WHILE_TASKS_RUN_SECONDS = 604_800
_COMMANDS = ("hook", "wake")


class Hook(NamedTuple):
    event: str
    arguments: tuple[str, ...]
    matcher: str | None = None
    options: Json = {}
    is_for_recall: bool = False  # then it is added only when asked for


class _Registered(NamedTuple):
    event: str
    name: str  # of the command
    keys: jsonc.Keys
    command: list[str]
    removable: jsonc.Keys  # its group too, if nothing else is in that


@dataclass(frozen=True)
class Hooks:
    path: Callable[[], Path]
    wanted: tuple[Hook, ...]
    next_step: str = ""

    def registrations(self) -> list[Registration]:
        found = files.examine(self.path(), lambda text: list(_ours(text)))
        return [Registration(self.path(), each.command) for each in found]

    def has_recall(self) -> bool:
        found = files.examine(self.path(), lambda text: list(_ours(text)))
        return any((each.event, each.name) == ("UserPromptSubmit", "hook") for each in found)

    def connect(self, home: Home, changes: list[FileEdit], *, with_recall: bool) -> list[FileEdit]:
        """Hooks that are there already are corrected in place, because their order counts."""
        wanted = {(each.event, each.arguments[0]): each for each in self.wanted}

        def edit(text: str) -> str:
            found = list(_ours(text))
            for each in found:
                hook = wanted.get((each.event, each.name), Hook(each.event, (each.name,)))
                command = shlex.join(own_command(home.path, *hook.arguments))
                text = jsonc.put(text, (*each.keys, "command"), command)
                if hook.matcher and each.removable != each.keys:  # a shared group is the user's own
                    text = jsonc.put(text, (*each.removable, "matcher"), hook.matcher)
            present = {(each.event, each.name) for each in found}
            for key, hook in wanted.items():
                if key not in present and (with_recall or not hook.is_for_recall):
                    groups = jsonc.get(text, ("hooks", hook.event), list) or []
                    text = jsonc.put(text, ("hooks", hook.event, len(groups)), _group(hook, home))
            return text

        return files.amend(changes, self.path(), edit)

    def disconnect(self, changes: list[FileEdit]) -> list[FileEdit]:
        def edit(text: str) -> str:
            while found := next(_ours(text), None):
                text = jsonc.remove(text, found.removable)
            return text

        return files.amend(changes, self.path(), edit)


def _group(hook: Hook, home: Home) -> Json:
    command = shlex.join(own_command(home.path, *hook.arguments))
    handler = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS} | hook.options
    return ({"matcher": hook.matcher} if hook.matcher else {}) | {"hooks": [handler]}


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
                            name = command[command.index("--home") + 2]
                            removable = keys if handlers[1:] else keys[:3]
                            yield _Registered(event, name, keys, command, removable)


def _own_command(handler: object) -> list[str] | None:
    """Only what `connect` could have written. A pipeline around the command is the user's own."""
    line = handler.get("command") if isinstance(handler, dict) else None
    try:
        words = without_variables(shlex.split(line)) if isinstance(line, str) else []
    except ValueError:
        return None
    match words[:-1] if words[-2:] == ["wake", "--hold"] else words:
        case [program, "--home", _, name] | [_, "-P", "-m", program, "--home", _, name]:
            return words if Path(program).name in _PROGRAMS and name in _COMMANDS else None
    return None
