"""Actions that verify the archive and back it up."""

from pathlib import Path

from persona_tasks.archive.store import Archive
from persona_tasks.daemon.plugin import Plugins
from persona_tasks.features.backup import contract
from persona_tasks.features.backup.verify import verify_page
from persona_tasks.features.backup.writing import write_backup
from persona_tasks.forget.forgetter import Forgetter
from persona_tasks.tasks.action import Actions

actions = Actions()


@actions.add(owner="archive.verify", repeatable=True, long=True)
def verify(archive: Archive, plugins: Plugins, request: contract.VerifyPage) -> contract.Verified:
    """Check the next page of tasks."""
    if request.cursor is None:
        for plugin in plugins:
            plugin.on_verify()
    return verify_page(archive, request.cursor)


@actions.add(socket="archive.backup", long=True)
def backup(archive: Archive, forgetter: Forgetter, request: contract.MakeBackup) -> contract.Backup:
    """Write the archive to one file."""
    return write_backup(archive, forgetter.eraser, Path(request.path), force=request.force)
