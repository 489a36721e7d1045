"""A runner whose worker floods it with events gives way, so that the daemon still answers."""

import anyio

from persona_tasks.runner.spool import SpoolWriter
from persona_tasks.system.processes import give_way

_LOOK_SECONDS, _FLOOD_EVENTS = 0.1, 500
_NICENESS = 10


async def give_way_in_a_flood(spool: SpoolWriter) -> None:
    """Not sooner, because a worker that it starts from then on has its low priority too."""
    before = spool.event_count
    while spool.event_count - before < _FLOOD_EVENTS:
        before = spool.event_count
        await anyio.sleep(_LOOK_SECONDS)
    give_way(_NICENESS)
