"""What a feature gives the daemon. Its `plugin.py` holds one subclass, named `PLUGIN`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import ClassVar

from anyio.abc import TaskGroup

from persona_tasks import feature
from persona_tasks.access.routing import GuardedRoute
from persona_tasks.archive.catalogue.database import Db
from persona_tasks.archive.pack.layout import Notes
from persona_tasks.archive.store import Archive
from persona_tasks.forget.hooks import ForgetHooks
from persona_tasks.home import Home
from persona_tasks.owner_ui.request import PageRoute, PageValues
from persona_tasks.prune.hooks import PruneHooks
from persona_tasks.settings import Settings
from persona_tasks.system.jobs import Job
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.dispatch import Dispatcher
from persona_tasks.tasks.hooks import TaskHooks
from persona_tasks.tasks.scheduler import Scheduler


@dataclass(frozen=True)
class Core:
    """What a plugin may build on."""

    settings: Settings
    archive: Archive
    scheduler: Scheduler
    dispatcher: Dispatcher
    background: TaskGroup


class Plugin(TaskHooks, ForgetHooks, PruneHooks):
    """It is made in a thread, also where a command stands in for the daemon and no job runs."""

    actions: ClassVar[Sequence[Actions]] = ()
    pages: ClassVar[Sequence[PageRoute]] = ()
    # By a core template's name: what the feature's parts of that page need.
    page_values: ClassVar[Mapping[str, PageValues]] = {}

    def __init__(self, core: Core) -> None:
        self.core = core

    def jobs(self) -> Sequence[Job]:
        return ()

    def routes(self) -> Sequence[GuardedRoute]:
        """Routes over TCP that are neither actions nor pages."""
        return ()

    def close(self) -> None:
        pass

    def on_verify(self) -> None:
        """Check what the feature keeps outside the packs and the catalogue."""

    @staticmethod
    def lasting_records(db: Db) -> dict[str, set[str]]:
        """The ids, by kind, of records that only a forget removes. No backup may lose them."""
        return {}

    @staticmethod
    def on_salvage(db: Db, home: Home, notes: Sequence[Notes]) -> list[str]:
        """Fill the feature's tables in a new catalogue. Returns what is lost, in words."""
        return []

    @staticmethod
    def on_restore(db: Db, home: Home) -> None:
        """Adjust a backup's catalogue, which is about to take the place of the home's."""


class Plugins(list[Plugin]):
    """All of them, for a handler to ask for."""


def plugin_classes() -> dict[str, type[Plugin]]:
    return {name: import_module(feature.module_of(name, "plugin")).PLUGIN for name in feature.NAMES}
