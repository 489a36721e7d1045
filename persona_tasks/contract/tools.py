"""How a tool is declared. Its schema comes from the requests of its actions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from persona_tasks.contract.errors import Code, Failure
from persona_tasks.contract.fitting import fit
from persona_tasks.contract.wire import Json


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    requests: Mapping[str, type[Struct]]  # by action. A tool without actions has one, under ""
    hints: Mapping[str, bool]  # MCP's annotations
    needs_folder: tuple[str, ...] = ()  # the actions that depend on where the persona works
    never_zero: tuple[str, ...] = ()  # arguments for which 0 means absent, beyond those from 1 up
    clamped: tuple[str, ...] = ()  # arguments that are cut to their largest size, not refused
    refusals: Mapping[str, Failure] = field(default_factory=dict)  # for actions that models try
    codes: Mapping[Code, Code] = field(default_factory=dict)  # what it calls the core's failures
    id_kinds: tuple[str, ...] = ()  # the ids in its replies that a host may remember
    fit: Callable[[Struct, int], Json] = fit  # keeps a reply within so many bytes

    def full_name(self, action: str) -> str:
        """The action's name in the daemon."""
        return f"{self.name}.{action}" if action else self.name


class TaskAction(NamedTuple):
    """An action that a feature adds to `persona_task`."""

    name: str
    request: type[Struct]
    usage: str  # its line in the tool's description
