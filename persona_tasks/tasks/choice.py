"""Which worker runs a task, and in which folder."""

import os
from pathlib import Path

from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Receipt
from persona_tasks.home import Home
from persona_tasks.runner import toolchains
from persona_tasks.runner.drivers.fixture import FixtureWorker
from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.settings import Settings
from persona_tasks.system.paths import real


def choose_worker(wanted: str | None, settings: Settings) -> str:
    names = list(settings.workers)
    name = wanted or settings.default_worker or (names[0] if len(names) == 1 else None)
    if name is None or name not in names:
        problem = "Name a worker" if name is None else "There is no such worker"
        raise TaskError(Code.INVALID, f"{problem}. Choose one of: {', '.join(names)[:1000]}.")
    return name


def worker_for(receipt: Receipt, settings: Settings, home: Home) -> Worker:
    """The task's worker, ready to run. Raises if it cannot."""
    if receipt.recording:
        worker: Worker = FixtureWorker(path=receipt.recording)
    elif receipt.worker in settings.local_workers:
        worker = settings.local_workers[receipt.worker]
    else:
        raise TaskError(
            Code.HOST_UNAVAILABLE, "The task's worker is no longer in config.toml. Choose another."
        )
    if isinstance(worker, ProgramWorker) and worker.is_confined:
        worker = structs.replace(worker, hidden=(*worker.hidden, *receipt.hidden))
    return toolchains.give(worker.resolve(home), receipt.environment, fixed=worker.env)


def refuse_foreign(
    workspace: str | None, callers: str | None, settings: Settings, home: Home
) -> None:
    """A persona acts only in a scratch folder, or in one that it could have named."""
    if workspace is None or Path(workspace).is_relative_to(home.scratch):
        return
    if not is_allowed(Path(workspace), callers_folder(callers, home), settings, home):
        raise TaskError(
            Code.WORKSPACE,
            "That task's workspace is outside your own and outside allowed_workspaces. "
            "Ask the owner to allow it in config.toml.",
        )


def choose_workspace(
    wanted: str | None, callers: str | None, settings: Settings, home: Home
) -> str | None:
    """The folder to work in, or None for a scratch folder."""
    own = callers_folder(callers, home)
    if wanted is None:
        return _existing(own, "The caller's workspace") if own else None
    chosen = _real(own or Path("/"), wanted)
    if not is_allowed(chosen, own, settings, home):
        raise TaskError(
            Code.WORKSPACE,
            "That workspace is outside your own and outside allowed_workspaces. "
            "Leave it out, or ask the owner to allow it in config.toml.",
        )
    return _existing(chosen, "That workspace")


def remote_workspace(wanted: str | None) -> str | None:
    """A folder on the worker's machine, which alone can say whether it allows it."""
    if wanted is not None and not wanted.startswith(("/", "~")):
        raise TaskError(
            Code.WORKSPACE,
            "That worker is on another machine. Give an absolute path there, or none.",
        )
    return wanted


def owners_workspace(wanted: str | None, home: Home) -> str | None:
    """The owner may name any folder but the archive's own."""
    if wanted is None:
        return None
    chosen = _real(Path("/"), wanted)
    if not os.path.isabs(wanted) or chosen.is_relative_to(home.path):
        raise TaskError(
            Code.WORKSPACE, "Give the workspace's absolute path, outside the archive's home."
        )
    return _existing(chosen, "That workspace")


def callers_folder(path: str | None, home: Home) -> Path | None:
    if path is None:
        return None
    if not os.path.isabs(path):
        raise TaskError(Code.WORKSPACE, "The caller's workspace must be an absolute path.")
    folder = _real(Path("/"), path)
    return None if home.is_accidental_workspace(folder) else folder


def is_allowed(folder: Path, own: Path | None, settings: Settings, home: Home) -> bool:
    roots = (own, *(_real(home.path, root) for root in settings.allowed_workspaces))
    is_in_root = any(folder.is_relative_to(root) for root in roots if root)
    return is_in_root and not folder.is_relative_to(home.path)


def _existing(folder: Path, label: str) -> str:
    path = os.fsencode(folder).decode(errors="replace")
    if not os.path.isdir(path):
        raise TaskError(
            Code.WORKSPACE, f"{label} is no folder with a UTF-8 path. Create it, or name another."
        )
    return path


def _real(base: Path, path: str) -> Path:
    return real(base / os.path.expanduser(path))
