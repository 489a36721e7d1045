"""Where paths lead, and where the user's and the system's files are."""

import os
import shutil
from pathlib import Path

# Only an administrator installs programs here.
SYSTEM_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")

_MOST_LINKS = 40


def real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))


def links_on_the_way(path: Path) -> dict[Path, str]:
    """Each link that opening this path follows, with its target."""
    links: dict[Path, str] = {}
    here, parts = Path("/"), list(path.absolute().parts)
    for _ in range(_MOST_LINKS):
        while parts and not os.path.islink(step := here / parts.pop(0)):
            here = Path(os.path.normpath(step))
        if not os.path.islink(step):
            break
        links[step] = os.readlink(step)
        if not (parts := [*Path(links[step]).parts, *parts]):
            break
    return links


def users_folder(variable: str, usual: str) -> Path:
    """Where the user keeps something: as the variable says, or else at its place in their home."""
    return Path(os.environ.get(variable) or Path.home() / usual).absolute()


def system_program(name: str) -> str | None:
    """A program to run unconfined. PATH is a caller's, and may lead where a worker can write."""
    return shutil.which(name, path=os.pathsep.join(SYSTEM_FOLDERS))
