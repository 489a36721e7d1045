"""Keeps a check from trusting what the user has built since the copy was taken.

A layered folder such as `target` shows the user's own. A build there is newer than the copy's
sources, so a tool that goes by times would run it instead of building the worker's code.
"""

import os
import time
from pathlib import Path

from persona_tasks.runner.copies.folder import CopyFolder, Manifest, Started
from persona_tasks.system.walking import Entry, walk


def outdate_users_builds(copy: CopyFolder, manifest: Manifest, started: dict[str, Started]) -> None:
    """If there is any, make all sources in the check's copy new."""
    folders = (users for name, users in manifest.layered.items() if ".git" not in Path(name).parts)
    if not any(_has_changed(Path(each), manifest.taken_ns) for each in folders):
        return
    now = time.time_ns()
    for entry in walk(copy.tree, lambda each: each.name != ".git"):
        is_ignored = entry.path in started and started[entry.path].offset is None
        if entry.is_file and not is_ignored:
            os.utime(entry.name, ns=(now, now), dir_fd=entry.folder_fd, follow_symlinks=False)


def _has_changed(folder: Path, since_ns: int) -> bool:
    def is_looked_at(entry: Entry) -> bool:
        return entry.name != "__pycache__"  # Python compares these with their sources itself

    try:
        return any(e.is_file and e.found.st_ctime_ns > since_ns for e in walk(folder, is_looked_at))
    except OSError:
        return True
