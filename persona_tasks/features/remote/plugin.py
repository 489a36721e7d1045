"""Remote work in the daemon."""

from collections.abc import Sequence

import anyio
from anyio.to_thread import run_sync

from persona_tasks.access.routing import GuardedRoute
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.old import from_old
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract.forgetting import Reach, Unfinished
from persona_tasks.daemon.plugin import Core, Plugin
from persona_tasks.features.remote import claims
from persona_tasks.features.remote.actions import actions as machine_actions
from persona_tasks.features.remote.reception import Reception
from persona_tasks.features.remote.routes import machine_routes
from persona_tasks.features.remote.site import RemoteSite
from persona_tasks.home import Home
from persona_tasks.owner_ui.request import PageRequest
from persona_tasks.system.jobs import Job

_ERASE_SECONDS = 8  # longer than a machine takes to end a runner by force


async def _for_task_list(request: PageRequest, _: object) -> dict[str, object]:
    return {"cluster": await request.call("machines.list")}


class RemotePlugin(Plugin):
    actions = (machine_actions,)
    page_values = {"tasks.html": _for_task_list}

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._site = RemoteSite(core.settings, core.archive, core.scheduler, core.background)
        core.scheduler.sites.remote = self._site
        core.dispatcher.provide(self._site.cluster)

    def jobs(self) -> list[Job]:
        return [self._site.job]

    def routes(self) -> list[GuardedRoute]:
        core = self.core
        reception = Reception(core.settings, core.archive, core.scheduler, self._site)
        return machine_routes(core.settings, reception, self._site.cluster)

    async def until_erased(self, task_ids: list[str]) -> None:
        """Give the machines that are present a moment to confirm a forget."""
        with anyio.move_on_after(_ERASE_SECONDS):
            while await run_sync(any, map(self._is_held_by_one_present, task_ids)):
                await anyio.sleep(0.1)

    def unfinished(self, reach: Reach) -> list[Unfinished]:
        read = self.core.archive.catalogue.read
        claimed = [each for each in reach.revoked_task_ids if read(claims.find, each)]
        return [Unfinished(task_id, "MACHINE_PENDING") for task_id in claimed]

    def _is_held_by_one_present(self, task_id: str) -> bool:
        claim = self.core.archive.catalogue.read(claims.find, task_id)
        return claim is not None and self._site.cluster.is_present(claim.machine_id)

    @staticmethod
    def on_salvage(db: Db, home: Home, notes: Sequence[Notes]) -> list[str]:
        claims.add(db, filter(None, (each.claimed for each in notes)))
        claims.add(db, from_old(home, claims.every) or ())
        return []

    @staticmethod
    def on_restore(db: Db, home: Home) -> None:
        claims.add(db, from_old(home, claims.every) or ())  # machines still hold their copies


PLUGIN = RemotePlugin
