"""A runner whose worker floods it with events gives way, so that the daemon still answers."""

import contextlib
import os
from pathlib import Path

import anyio

from persona_tasks.runner.spool import SpoolWriter

_LOOK_SECONDS, _FLOOD_EVENTS = 0.1, 500
_NICENESS = 12


async def give_way_in_a_flood(spool: SpoolWriter) -> None:
    """Not sooner, because a worker that it starts from then on has its low priority too."""
    before = spool.event_count
    while spool.event_count - before < _FLOOD_EVENTS:
        before = spool.event_count
        await anyio.sleep(_LOOK_SECONDS)
    os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.nice(0)))
    # Linux may share the processor among sessions first, and a runner is a session by itself.
    with contextlib.suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(_NICENESS))
