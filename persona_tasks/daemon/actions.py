"""Actions on the daemon itself."""

import os
from importlib.metadata import version

from persona_tasks.access.keyring import Keyring
from persona_tasks.archive.store import Archive
from persona_tasks.contract import replies, requests
from persona_tasks.daemon.shutdown import Exit, Shutdown
from persona_tasks.runner import upgrades
from persona_tasks.system import jobs
from persona_tasks.tasks.action import Actions
from persona_tasks.tasks.dispatch import Dispatcher

actions = Actions()


@actions.add(socket="daemon.info", repeatable=True)
def info(archive: Archive, keyring: Keyring) -> replies.DaemonInfo:
    """The daemon's pid, socket and version."""
    socket = str(archive.home.socket())
    return replies.DaemonInfo(True, os.getpid(), keyring.url, socket, version("persona-tasks"))


@actions.add(socket="daemon.health", repeatable=True)
def health() -> replies.DaemonHealth:
    """Failing jobs, and what holds the queue."""
    return replies.DaemonHealth(jobs.failing(), upgrades.queue_problem())


@actions.add(socket="daemon.callRules", repeatable=True)
def call_rules(archive: Archive, dispatcher: Dispatcher) -> replies.CallRules:
    """Which actions a client may send again after a lost connection, and which may take long."""
    found = dispatcher.actions.values()
    return replies.CallRules(
        repeatable=[action.name for action in found if action.is_repeatable],
        long=[action.name for action in found if action.is_long],
        taking_toolchains=[action.name for action in found if action.takes_toolchains],
        config_has_changed=archive.home.config_has_changed(),
    )


@actions.add(socket="daemon.stop")
async def stop(
    archive: Archive, keyring: Keyring, shutdown: Shutdown, request: requests.StopDaemon
) -> replies.DaemonInfo:
    """Begin to shut down."""
    shutdown.ask(Exit.LEAVE if request.keep_workers else Exit.STOP)
    return info(archive, keyring)
