"""The moments in a task's life at which a feature can act."""

import dataclasses
from collections.abc import Sequence

from msgspec import structs

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.store import source_forgotten
from persona_tasks.contract.caller import Caller
from persona_tasks.contract.records import Receipt
from persona_tasks.contract.replies import Card
from persona_tasks.contract.requests import NewTask
from persona_tasks.tasks.action import Call
from persona_tasks.tasks.intake import Draft


class TaskHooks:
    """Each does nothing unless a feature's plugin overrides it."""

    def caller_of(self, call: Call) -> Caller:
        """A persona's caller, with any sources that the feature knows it to have. In a thread."""
        return call.caller

    def on_create(self, draft: Draft, request: NewTask, call: Call) -> Draft:
        """Add to a task that a persona or the owner is creating, or refuse it. In a thread."""
        return draft

    def on_consent(self, db: Db, task_id: str, *, allow: bool) -> None:
        """The owner answered for a critical task. In that transaction."""

    def before_start(self, receipt: Receipt) -> None:
        """The last step before a local runner is spawned. In a thread."""

    def on_news(self, db: Db, task_id: str, status: str, occasion: str) -> None:
        """A task has ended or needs attention. In the transaction that records it."""

    async def on_shown(self, call: Call, cards: Sequence[Card]) -> None:
        """A persona's call is answered with these cards."""

    def on_archived(self, task_id: str) -> None:
        """A task has ended or gained a file. On the event loop, so it must not block."""


def personas_caller(hooks: Sequence[TaskHooks], call: Call) -> Caller:
    if call.has_forgotten_source:
        raise source_forgotten()
    for hook in hooks:
        call = dataclasses.replace(call, caller=hook.caller_of(call))
    return structs.replace(call.caller, workspace=call.folder)
