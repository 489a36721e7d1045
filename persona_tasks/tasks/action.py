"""One action: who may use it, and how its handler is called."""

import inspect
import logging
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct

from persona_tasks.archive.catalogue.database import needs_salvage
from persona_tasks.contract.errors import in_learning_codes, storage_error
from persona_tasks.contract.requests import OneTask
from persona_tasks.contract.wire import Json, convert, refuse_unknown
from persona_tasks.system import jobs
from persona_tasks.tasks.context import Context

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 3


class Access(StrEnum):
    TOOL = "tool"  # the persona, through a tool only
    OWNER = "owner"
    FEED = "feed"  # the owner, and the persona's host
    SOCKET = "socket"  # the owner, on this machine only


@dataclass(frozen=True)
class Action:
    """A handler's annotations give its request and reply. One that is not async gets a thread."""

    name: str
    access: Access
    handler: Callable[[Context, Any], Any]
    summary: str

    @property
    def request(self) -> type[Struct]:
        shape: type[Struct] = list(self.handler.__annotations__.values())[1]
        return shape

    @property
    def reply(self) -> type[Struct]:
        shape: type[Struct] = self.handler.__annotations__["return"]
        return shape

    def parse(self, arguments: Json) -> Struct:
        refuse_unknown(arguments, self.request.__struct_encode_fields__)
        return convert(arguments, self.request, "Wrong arguments")

    async def perform(self, context: Context, request: Struct) -> Struct:
        # Checked before and after, so that a forget also fails the calls that it overtakes.
        task_id = request.task_id if isinstance(request, OneTask) else ""
        context.archive.tombstones.refuse(task_id)
        try:
            if inspect.iscoroutinefunction(self.handler):
                reply: Struct = await self.handler(context, request)
            else:
                reply = await run_sync(self.handler, context, request)
        except (OSError, sqlite3.OperationalError) as error:
            log.exception("%s failed", self.name)
            raise storage_error(error) from error
        except sqlite3.DatabaseError as error:
            log.exception("%s failed", self.name)
            raise needs_salvage(context.archive.home.catalogue, str(error)) from error
        finally:
            context.archive.tombstones.refuse(task_id)
        return reply


class LearningAction(Action):
    """It fails with learning's own codes, and knows of the tasks that have just ended."""

    def parse(self, arguments: Json) -> Struct:
        with in_learning_codes():
            return super().parse(arguments)

    async def perform(self, context: Context, request: Struct) -> Struct:
        with jobs.attempt("reading the ended tasks"), anyio.move_on_after(_CATCH_UP_SECONDS):
            await context.learner.catch_up()
        with in_learning_codes():
            return await super().perform(context, request)
