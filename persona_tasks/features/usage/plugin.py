"""Usage in the daemon."""

from persona_tasks.daemon.plugin import Plugin
from persona_tasks.features.usage.actions import actions as usage_actions
from persona_tasks.features.usage.pages import usage_page


class UsagePlugin(Plugin):
    actions = (usage_actions,)
    pages = (("GET", "/usage", usage_page),)


PLUGIN = UsagePlugin
