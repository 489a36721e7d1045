"""Backup and repair in the daemon."""

from persona_tasks.daemon.plugin import Plugin
from persona_tasks.features.backup.actions import actions as backup_actions


class BackupPlugin(Plugin):
    actions = (backup_actions,)


PLUGIN = BackupPlugin
