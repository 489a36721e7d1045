"""How an action is declared: its names, who may use it, and the handler that performs it.

A handler's `request` parameter has the type of its arguments, and it returns its reply. Each other
parameter names, by its type, something that it needs: `Archive`, `Scheduler`, `Call` and so on.
A handler that is not async runs in a thread. Its docstring goes into the reference.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar

from msgspec import Struct

from persona_tasks.contract.caller import Caller
from persona_tasks.contract.errors import Code
from persona_tasks.contract.requests import Nothing
from persona_tasks.contract.wire import Json, convert, refuse_unknown

OWNER = "owner"  # as a listener

Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)


class Access(StrEnum):
    TOOL = "tool"  # the persona, through a tool only
    OWNER = "owner"
    FEED = "feed"  # the owner, and the persona's host
    SOCKET = "socket"  # the owner, on this machine only


@dataclass(frozen=True)
class Call:
    """What is known of a call apart from its arguments. None of it comes from a model."""

    caller: Caller = field(default_factory=Caller)
    environment: dict[str, str] = field(default_factory=dict)  # a local caller's toolchains
    is_over_tcp: bool = False  # then the caller has no folder of its own
    is_persona: bool = False  # it came through a tool
    has_forgotten_source: bool = False  # its hook named a conversation or message that is gone
    redactions: int = 0  # how many secrets were taken out of its arguments

    @property
    def listener(self) -> str:
        """Who is told something once."""
        return f"persona {self.caller.session_id}" if self.is_persona else OWNER

    @property
    def folder(self) -> str | None:
        return None if self.is_over_tcp else self.caller.workspace


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    access: Access
    handler: Handler
    summary: str
    details: str  # the rest of the docstring
    request: type[Struct]
    reply: type[Struct]
    is_repeatable: bool
    is_long: bool
    takes_toolchains: bool
    codes: Mapping[Code, Code]
    before: Handler | None

    def parse(self, arguments: Json) -> Struct:
        refuse_unknown(arguments, self.request.__struct_encode_fields__)
        return convert(arguments, self.request, "Wrong arguments")


class Actions:
    """The actions of one module."""

    def __init__(
        self, *, codes: Mapping[Code, Code] | None = None, before: Handler | None = None
    ) -> None:
        """`codes` renames their failures. `before` is a handler that runs ahead of each."""
        self.declared: list[Action] = []
        self._codes = codes or {}
        self._before = before

    def add(
        self,
        *,
        repeatable: bool = False,
        long: bool = False,
        takes_toolchains: bool = False,
        request: type[Struct] | None = None,
        summary: str | None = None,
        **names: str,
    ) -> Callable[[H], H]:
        """Declare a handler under a name for each access, such as `owner="tasks.read"`.

        `repeatable`: a client may send it again after a lost connection, since it only reads, or
        finds its work done, or is stored with the caller's key. `long`: its work grows with the
        archive or with a file. `request` replaces the handler's own type with a subclass.
        """

        def declare(handler: H) -> H:
            types = handler.__annotations__
            first_line, _, details = str(inspect.getdoc(handler)).partition("\n\n")
            self.declared += [
                Action(
                    name=name,
                    access=Access(access),
                    handler=handler,
                    summary=summary or first_line,
                    details="" if summary else details,
                    request=request or types.get("request", Nothing),
                    reply=types["return"],
                    is_repeatable=repeatable,
                    is_long=long,
                    takes_toolchains=takes_toolchains,
                    codes=self._codes,
                    before=self._before,
                )
                for access, name in names.items()
            ]
            return handler

        return declare
