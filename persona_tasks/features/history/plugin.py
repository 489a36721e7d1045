"""History in the daemon."""

from persona_tasks.daemon.plugin import Plugin
from persona_tasks.features.history.actions import actions as replay_actions


class HistoryPlugin(Plugin):
    actions = (replay_actions,)


PLUGIN = HistoryPlugin
