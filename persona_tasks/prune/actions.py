"""Actions that prune."""

import heapq

from persona_tasks.archive.catalogue.rows import Selection
from persona_tasks.archive.store import Archive
from persona_tasks.contract.pruning import Prune, Pruned, PrunePreview
from persona_tasks.contract.requests import Filter
from persona_tasks.contract.wire import part_of
from persona_tasks.prune.choosing import candidates, choose
from persona_tasks.prune.pruner import Pruner
from persona_tasks.settings import Settings
from persona_tasks.system.times import moment
from persona_tasks.tasks.action import Actions, Call
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.selecting import selection_for

_PREVIEWED_TASKS = 10

actions = Actions()


@actions.add(owner="prune.preview", repeatable=True, long=True)
def preview(
    settings: Settings, archive: Archive, cards: Cards, pruner: Pruner, request: Prune
) -> PrunePreview:
    """What pruning would free."""
    among, before = _meant(request, settings, archive)
    found, spared = choose(archive, candidates(archive, among, before), pruner.hooks)
    largest = heapq.nlargest(_PREVIEWED_TASKS, found, key=lambda row: row.used_bytes)
    shown = [cards.owner_card(row.task_id) for row in largest]
    return PrunePreview(len(found), sum(row.used_bytes for row in found), spared, before, shown)


@actions.add(owner="prune.commit", repeatable=True, long=True)
def commit(settings: Settings, archive: Archive, pruner: Pruner, request: Prune) -> Pruned:
    """Free the space of ended tasks. Their receipts, excerpts and cited ranges stay."""
    return pruner.prune(*_meant(request, settings, archive))


def _meant(request: Prune, settings: Settings, archive: Archive) -> tuple[Selection, int]:
    among = selection_for(part_of(request, Filter), Call(), settings, archive)
    return among, moment("olderThan", request.older_than)
