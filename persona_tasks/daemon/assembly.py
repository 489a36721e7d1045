"""Joins the core and the features into a daemon, without its sockets."""

import contextlib
import functools
from collections.abc import AsyncIterator

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from persona_tasks.access import actions as token_actions
from persona_tasks.access.keyring import Keyring
from persona_tasks.archive.store import Archive
from persona_tasks.daemon import actions as daemon_actions
from persona_tasks.daemon.plugin import Core, Plugins, plugin_classes
from persona_tasks.daemon.shutdown import Shutdown
from persona_tasks.forget import actions as forget_actions
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.prune import actions as prune_actions
from persona_tasks.prune.pruner import Pruner
from persona_tasks.settings import Settings
from persona_tasks.system.jobs import Job
from persona_tasks.tasks.action import Action, Actions
from persona_tasks.tasks.actions import (
    approvals,
    browse,
    budgets,
    documents,
    event_bytes,
    excerpts,
    messages,
    patches,
    timeline,
    work,
    workers,
)
from persona_tasks.tasks.cards import Cards
from persona_tasks.tasks.dispatch import Dispatcher
from persona_tasks.tasks.scheduler import Scheduler
from persona_tasks.tools.calls import ToolCalls

_CORE_ACTIONS = (
    work,
    messages,
    workers,
    browse,
    documents,
    event_bytes,
    timeline,
    excerpts,
    patches,
    approvals,
    budgets,
    forget_actions,
    prune_actions,
    token_actions,
    daemon_actions,
)


@functools.cache
def all_actions() -> dict[str, Action]:
    groups: list[Actions] = [module.actions for module in _CORE_ACTIONS]
    groups += [group for plugin in plugin_classes().values() for group in plugin.actions]
    return {action.name: action for group in groups for action in group.declared}


class Daemon:
    """Making one blocks, and starts nothing."""

    def __init__(
        self, settings: Settings, archive: Archive, background: TaskGroup, shutdown: Shutdown
    ) -> None:
        self.settings, self.archive, self.shutdown = settings, archive, shutdown
        self.keyring = Keyring(archive.home.access)
        self.scheduler = scheduler = Scheduler(settings, archive, background)
        self.dispatcher = Dispatcher(settings, archive, all_actions())
        self.tools = ToolCalls(settings, archive, self.dispatcher, scheduler.hooks)
        core = Core(settings, archive, scheduler, self.dispatcher, background)
        self.plugins = Plugins(plugin(core) for plugin in plugin_classes().values())
        scheduler.hooks += self.plugins
        self.forgetter = Forgetter(settings, archive, scheduler, self.plugins)
        self.pruner = Pruner(settings, archive, scheduler.runners, self.plugins)
        cards = Cards(archive, scheduler.tracker, scheduler.sites, scheduler.holds)
        self.dispatcher.provide(settings, archive, scheduler, scheduler.tracker, cards)
        self.dispatcher.provide(self.forgetter, self.pruner, self.keyring, self.plugins, shutdown)

    def jobs(self) -> list[Job]:
        further = [job for plugin in self.plugins for job in plugin.jobs()]
        own = [self.scheduler.granting, self.scheduler.expiring, self.forgetter.cleaning]
        return [*own, self.pruner.job, *further]

    def close(self) -> None:
        for plugin in self.plugins:
            plugin.close()


@contextlib.asynccontextmanager
async def running(
    settings: Settings, archive: Archive, shutdown: Shutdown
) -> AsyncIterator[Daemon]:
    """Supervisors and background jobs run while this is open."""
    async with anyio.create_task_group() as background:
        daemon = await run_sync(Daemon, settings, archive, background, shutdown)
        await daemon.scheduler.reconcile()
        for job in daemon.jobs():
            background.start_soon(job.keep_running)
        yield daemon
        background.cancel_scope.cancel()
    daemon.close()
