"""Export in the daemon."""

from persona_tasks.daemon.plugin import Plugin
from persona_tasks.features.export.pages import download


class ExportPlugin(Plugin):
    pages = (("GET", "/tasks/{task}/export/{format}", download),)


PLUGIN = ExportPlugin
