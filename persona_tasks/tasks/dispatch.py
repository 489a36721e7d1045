"""Performs an action by its name, giving its handler what that asks for."""

import dataclasses
import inspect
import logging
import sqlite3
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from anyio.to_thread import run_sync
from msgspec import Struct

from persona_tasks.archive.catalogue.database import needs_salvage
from persona_tasks.archive.store import Archive
from persona_tasks.contract.errors import renaming, storage_error
from persona_tasks.contract.requests import OneTask
from persona_tasks.contract.wire import Json
from persona_tasks.settings import Settings
from persona_tasks.system.redaction import Redactor
from persona_tasks.tasks.action import Action, Call, Handler

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, settings: Settings, archive: Archive, actions: Mapping[str, Action]) -> None:
        self.actions = actions
        self._settings = settings
        self._archive = archive
        self._services: list[object] = [self]
        self._factories: dict[type, Callable[[Call], object]] = {}

    def provide(self, *services: object) -> None:
        """Handlers can ask for each of these by its class."""
        self._services += services

    def provide_for_each_call(self, kind: type, make: Callable[[Call], object]) -> None:
        """`make` runs in a thread."""
        self._factories[kind] = make

    async def perform(self, name: str, arguments: Json, call: Call) -> Struct:
        action = self.actions[name]
        with renaming(action.codes):
            request = action.parse(arguments)
            # Any argument may be stored: a prompt, a title, a lesson.
            redactor = Redactor(self._settings.secrets(self._archive.home))
            if (redacted := redactor.within(arguments)) != arguments:
                request = action.parse(redacted)
                call = dataclasses.replace(call, redactions=redactor.count)
            if action.before:
                await self._invoke(action.before, request, call)
            # Checked before and after, so that a forget also fails the calls that it overtakes.
            task_id = request.task_id if isinstance(request, OneTask) else ""
            self._archive.tombstones.refuse(task_id)
            try:
                reply: Struct = await self._invoke(action.handler, request, call)
            except (OSError, sqlite3.OperationalError) as error:
                log.exception("%s failed", name)
                raise storage_error(error) from error
            except sqlite3.DatabaseError as error:
                log.exception("%s failed", name)
                raise needs_salvage(self._archive.home.catalogue, str(error)) from error
            finally:
                self._archive.tombstones.refuse(task_id)
        return reply

    async def _invoke(self, handler: Handler, request: Struct, call: Call) -> Any:
        given: dict[str, object] = {}
        for name, kind in handler.__annotations__.items():
            if name == "request":
                given[name] = request
            elif kind in self._factories:
                given[name] = await run_sync(self._factories[kind], call)
            elif name != "return":
                given[name] = call if kind is Call else self._service(kind)
        if inspect.iscoroutinefunction(handler):
            return await handler(**given)
        return await run_sync(partial(handler, **given))

    def _service(self, kind: type) -> object:
        for service in self._services:
            if isinstance(service, kind):
                return service
        raise LookupError(f"a handler asks for a {kind.__name__}, which nothing provides")
