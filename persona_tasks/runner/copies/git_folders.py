"""Gives a copy a git folder of its own, which reads the user's objects and writes none of them."""

import os
from pathlib import Path

from persona_tasks.runner.sandbox import repositories
from persona_tasks.system.paths import real
from persona_tasks.system.walking import Entry, copy_tree

SHARED_OBJECTS = "shared-objects"

# Too large to copy, or about other working folders.
_LEFT_OUT = {"objects", "lfs", "modules", "worktrees", "commondir", "gitdir", "locked"}
# What a linked worktree has in common with the others.
_COMMON = {"config", "hooks", "info", "refs", "packed-refs", "shallow", "logs", "rr-cache"}
# The copied index describes files with other inodes and times of change, and is still right.
_SETTINGS = (
    "\n[core]\n\tbare = false\n\tworktree = ..\n\tcheckStat = minimal\n\ttrustctime = false\n"
)


def copy_git_folder(folder: Path, target: Path) -> Path | None:
    """Make `target` the `.git` of a copy of `folder`. Returns where the user's objects are kept.

    A submodule and a linked worktree become whole repositories.
    """
    repository = repositories.at(folder)
    if repository is None:
        return None
    own, common = repositories.own_git_folder(folder), repository.git_folder

    def is_own(entry: Entry) -> bool:
        return entry.path not in _LEFT_OUT and not entry.name.endswith(".lock")

    def is_common(entry: Entry) -> bool:
        if entry.path.partition("/")[0] not in _COMMON or not is_own(entry):
            return False
        return entry.is_folder or not os.path.lexists(target / entry.path)

    copy_tree(own, target, is_own)
    if own != common:
        copy_tree(common, target, is_common)
    (target / "objects/info").mkdir(parents=True)
    (target / "objects/info/alternates").write_text(f"../{SHARED_OBJECTS}\n")
    for config in (target / "config", target / "config.worktree"):
        if config.name == "config" or config.exists():
            # Written anew, since it may be a link to a file of the user's.
            text = repositories.text_of(config) if real(config) == config else ""
            config.unlink(missing_ok=True)
            config.write_bytes(os.fsencode(text + _SETTINGS))
    return common
