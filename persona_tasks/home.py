"""Where everything lives in one persona's home folder."""

import os
import shlex
import stat
from pathlib import Path

import platformdirs

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.system.disk import sync_folder

HOME_VARIABLE = "PERSONA_TASKS_HOME"
# Not in TMPDIR, which differs between the programs that must agree on this path.
SHORT_FOLDER = Path(f"/tmp/persona-tasks-{os.getuid()}")
_MAX_SOCKET_PATH_BYTES = 100


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = (
            path or os.environ.get(HOME_VARIABLE) or platformdirs.user_data_dir("persona-tasks")
        )
        self.path = Path(os.path.realpath(os.path.expanduser(chosen)))
        self.config = self.path / "config.toml"
        self.keys = self.path / "keys.env"
        self.catalogue = self.path / "catalogue.sqlite"
        self.catalogue_files = [Path(f"{self.catalogue}{end}") for end in ("", "-wal", "-shm")]
        self.ledger = self.path / "forgotten.ledger"
        self.access = self.path / "access.json"
        self.doorway = self.path / "open.html"
        self.reserve = self.path / "reserve"
        self.unpacking = self.path / "restore.unpacking"
        self.restored = self.path / "restore.ready"
        self.packs = self.path / "packs"
        self.runs = self.path / "runs"
        self.scratch = self.path / "scratch"
        self.copies = self.path / "copies"  # where workers outside the sandbox see theirs
        self.applying = self.path / "applying"  # exists while a patch is applied
        self.search = self.path / "search"
        self.machine = self.path / "machine"  # the runs of `persona-tasks worker`
        self.lock = self.path / "daemon.lock"
        self.start_lock = self.path / "start.lock"
        self.log = self.path / "daemon.log"
        self.service = self.path / "service"  # exists once `serve` has run here
        self._created: os.stat_result | None = None
        self._read_config: bytes | None = None

    def holds(self, path: Path) -> bool:
        """By identity, because a filesystem that ignores case has many names for the home."""
        folder = Path(os.path.realpath(path.parent))
        around = filter(os.path.exists, (folder, *folder.parents))
        return self.path.exists() and any(map(self.path.samefile, around))

    def owns(self, path: Path) -> bool:
        """Whether it is the home or a part of it, as opposed to a script that was put there."""
        parts = (each for each in vars(self).values() if isinstance(each, Path))
        own = tuple(part.name.partition(".")[0] for part in parts if part != self.path)
        if path == self.path or not path.is_relative_to(self.path):
            return path == self.path
        return path.relative_to(self.path).parts[0].partition(".")[0] in own

    def pack(self, task_id: str) -> Path:
        return self.packs / f"{task_id}.pack"

    def pack_ids(self) -> list[str]:
        names = (
            name.removesuffix(".pack") for name in os.listdir(self.packs) if name.endswith(".pack")
        )
        return sorted(filter(ids.is_task_id, names))

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            missing = [path for path in (self.packs, self.runs, self.scratch) if not path.is_dir()]
            for folder in missing:
                folder.mkdir(mode=0o700, exist_ok=True)
            if missing:
                sync_folder(self.path)
                sync_folder(self.path.parent)
            self._created = self.path.stat()
        except OSError as error:
            raise TaskError(
                Code.STORAGE,
                f"Cannot use {self.path} as the home folder ({error.strerror}). "
                "Choose another with --home.",
            ) from None

    def has_moved(self) -> bool:
        """Whether the folder that `create` found is no longer at its path."""
        try:
            return bool(self._created and not os.path.samestat(self._created, self.path.stat()))
        except (FileNotFoundError, NotADirectoryError):
            return True

    def note_config(self) -> None:
        """Call this before the settings are read."""
        self._read_config = self._config_now()

    def config_has_changed(self) -> bool:
        return self._read_config not in (None, self._config_now())

    def _config_now(self) -> bytes:
        try:
            return self.config.read_bytes()
        except OSError:
            return b""

    def command(self, *arguments: str) -> str:
        """A line to type, for this home."""
        place = () if self.path == Home().path else ("--home", str(self.path))
        return shlex.join(["persona-tasks", *place, *arguments])

    def socket(self) -> Path:
        """The daemon's socket: in the home, unless that path is too long for a socket."""
        inside = self.path / "daemon.sock"
        if len(os.fsencode(inside)) <= _MAX_SOCKET_PATH_BYTES:
            return inside
        return short_folder() / f"{ids.digest(os.fsencode(self.path))[:32]}.sock"

    def is_accidental_workspace(self, folder: Path) -> bool:
        """Programs start in `/` or the user's home by accident, which is no place for a worker."""
        users_home = Path(os.path.realpath(os.path.expanduser("~")))
        return folder in (Path("/"), users_home) or folder.is_relative_to(self.path)


def short_folder() -> Path:
    """A private folder for names that must fit a Unix socket's address. It holds no content."""
    folder = SHORT_FOLDER
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    is_open = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or is_open:
        raise TaskError(Code.FORBIDDEN, f"{folder} is not your private folder. Remove it.")
    if stat.S_IMODE(found.st_mode) != 0o700:  # a worker's `mkdir -p $TMPDIR` made it anew
        folder.chmod(0o700)
    return folder
