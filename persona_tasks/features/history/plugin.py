"""History in the daemon."""

from collections.abc import Collection, Sequence

from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.catalogue.old import from_old
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.contract.wire import part_of
from persona_tasks.daemon.plugin import Core, Plugin
from persona_tasks.features.history import tables
from persona_tasks.features.history.actions import actions as import_actions
from persona_tasks.features.history.contract import HistorySettings
from persona_tasks.features.history.importer import Importer
from persona_tasks.features.history.pages import import_page, start_import
from persona_tasks.features.history.replaying import actions as replay_actions
from persona_tasks.home import Home
from persona_tasks.system.jobs import Job

_KEEP_UP_SECONDS = 300


class HistoryPlugin(Plugin):
    actions = (import_actions, replay_actions)
    pages = (("GET", "/import", import_page), ("POST", "/import", start_import))

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self._importer = Importer(core)
        core.dispatcher.provide(self._importer)

    def jobs(self) -> list[Job]:
        is_on = part_of(self.core.settings, HistorySettings).import_history
        return [Job("importing", self._importer.keep_up, _KEEP_UP_SECONDS)] if is_on else []

    def exposed_tasks(self, db: Db, nodes: Collection[str]) -> set[str]:
        return tables.sharing_history(db, nodes)

    async def until_erased(self, task_ids: list[str]) -> None:
        await self._importer.until_drafts_are_gone()

    @staticmethod
    def on_salvage(db: Db, home: Home, notes: Sequence[Notes]) -> list[str]:
        from_old(home, tables.copy_tables, db)
        return []


PLUGIN = HistoryPlugin
