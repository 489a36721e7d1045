"""The shapes of pruning."""

from typing import Annotated

from persona_tasks.contract.arguments import about
from persona_tasks.contract.replies import OwnerCard
from persona_tasks.contract.requests import Moment, WorkerName
from persona_tasks.contract.terms import Origin, Status
from persona_tasks.contract.wire import PathText, Request, Shape


class Prune(Request, frozen=True):
    older_than: Annotated[
        Moment, about("Tasks that ended before this age or day, as 90d.", metavar="WHEN")
    ]
    worker: Annotated[WorkerName | None, about(metavar="NAME")] = None
    project: Annotated[PathText | None, about("Any folder of it.", metavar="DIR")] = None
    status: Status | None = None
    origin: Annotated[Origin | None, about("Imported sessions are pruned only with import.")] = None


class Pruned(Shape, frozen=True):
    tasks: int
    freed_bytes: int  # of the budgets, not counting the ranges that are kept
    spared: int  # tasks that have a pending patch, or that other work still needs


class PrunePreview(Pruned, frozen=True):
    before: int  # as `olderThan`, it prunes no task that ended since the preview
    largest: list[OwnerCard]
