"""Which project a folder belongs to."""

import os
from pathlib import Path, PurePath

from persona_tasks.contract import ids

_KEY_CHARS = 12


def project_of(folder: str) -> str:
    """The main checkout of the folder's git repository. Outside any, the folder itself.

    A repository in the user's home or in `/` tracks settings, and makes no project of all below it.
    """
    too_wide = (Path("/"), Path(os.path.realpath(os.path.expanduser("~"))))
    for root in map(Path, with_parents(folder) if os.path.isabs(folder) else ()):
        if root not in too_wide and _is_checkout(root):
            return str(_main_checkout(root))
    return folder


def project_key(folder: str | None) -> str:
    """Names the folder's project where no path may be stored. Empty without a folder."""
    if not folder:
        return ""
    project = project_of(os.path.realpath(folder)) if os.path.isabs(folder) else folder
    return ids.digest(os.fsencode(project))[:_KEY_CHARS]


def with_parents(folder: str | None) -> list[str]:
    return [folder, *map(str, PurePath(folder).parents)] if folder else []


def _is_checkout(root: Path) -> bool:
    """Agents' sandboxes leave an empty `.git` behind, even in /tmp."""
    marker = root / ".git"
    return os.path.exists(marker / "HEAD") or (os.path.isfile(marker) and marker.stat().st_size > 0)


def _main_checkout(root: Path) -> Path:
    """A linked worktree's `.git` file names a folder whose `commondir` leads to the repository."""
    try:
        own = root / _path_in(root / ".git").removeprefix("gitdir: ")
        common = Path(os.path.realpath(own / _path_in(own / "commondir")))
    except (OSError, ValueError):  # a plain checkout, a submodule, or a worktree that was cut off
        return root
    return common.parent if common.name == ".git" else common


def _path_in(file: Path) -> str:
    if not file.is_file():  # a pipe would block
        raise FileNotFoundError(file)
    return file.read_text("utf-8").rstrip("\r\n")
