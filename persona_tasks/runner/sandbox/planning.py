"""Decides what a task's worker reaches: from its settings, its workspace and the user's tools."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import persona_tasks
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Reach
from persona_tasks.home import SHORT_FOLDER, Home
from persona_tasks.runner import temp_link
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.sandbox import credentials, enforcing, guarded, programs, repositories
from persona_tasks.runner.sandbox.plan import Access, Plan
from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.system.paths import SYSTEM_FOLDERS, links_on_the_way, real

_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/run", "/dev")
_OWN_CODE = (Path(persona_tasks.__file__).parent, Path(sys.prefix), Path(sys.base_prefix))
_RUN_UNCONFINED = (*map(Path, SYSTEM_FOLDERS), *_OWN_CODE)  # by the daemon
_SYSTEM_FILES = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")


def plan_for(
    worker: ProgramWorker,
    workspace: Path,
    read_only: Iterable[str],
    home: Home,
    folder: RunFolder,
    private: PrivateHome,
) -> Plan:
    """For a resolved worker. It also notes in the run's folder what the workspace holds now."""
    planner = _Planner(worker, workspace, home)
    plan = planner.plan
    for path in private.copies:
        plan.set(real(path), Access.HIDDEN)
    planner.show_programs()
    for path in private.readable:
        planner.show(path)
    for path in private.writable:
        planner.open(path)
    git_folder = planner.open_workspace()
    for path in _sockets():
        if plan.access(path) is Access.READ:
            plan.set(path, Access.HIDDEN)
    known = guarded.guard(plan, workspace, git_folder)
    for path in map(real, _RUN_UNCONFINED):
        if plan.access(path) is Access.WRITE:
            plan.set(path, Access.READ)
    planner.apply_settings()
    for path in _read_only_paths(workspace, read_only):
        planner.freeze(path)
        if path == workspace and git_folder:
            planner.freeze(git_folder)
    for own in (folder.home, folder.temp, folder.cache):  # each, so that none can become a link
        plan.set(own, Access.WRITE)
    plan.caches = {str(own): str(real(users)) for own, users in private.caches.items()}
    for users, own in private.copies.items():
        # In a repository of dotfiles, the copy would get committed.
        if not (plan.shows(real(users)) or real(users).is_relative_to(workspace)):
            plan.stand_ins[str(real(users))] = str(own)
    plan.stand_ins[temp_link.variables(folder)["TMPDIR"]] = str(folder.temp)
    enforcing.prepare(plan, folder)
    guarded.begin_watch(folder, plan, workspace, git_folder, known)
    return plan


def check_task(worker: Worker, workspace: Path, read_only: Sequence[str], home: Home) -> None:
    """Refuse a task that could not be confined as it asks."""
    if isinstance(worker, ProgramWorker) and worker.is_confined:
        _check_workspace(worker, workspace, home)
        _read_only_paths(workspace, read_only)
    elif read_only and worker.reach:
        raise TaskError(
            Code.INVALID,
            "readOnly needs the sandbox, which that worker is not in. Choose another worker.",
        )


def _check_workspace(worker: ProgramWorker, workspace: Path, home: Home) -> None:
    """Naming a folder as the workspace must not open what the sandbox hides."""
    if workspace.is_relative_to(home.path):  # a scratch folder
        return
    if real(Path.home()).is_relative_to(workspace):
        raise TaskError(
            Code.WORKSPACE,
            "That workspace holds your whole home folder, so no sandbox could confine its worker. "
            "Name a project's folder.",
        )
    # Codex, Cursor and OpenCode keep their worktrees among their own files.
    is_worktree = not {"worktree", "worktrees"}.isdisjoint(workspace.parent.parts)
    if hides(worker.reach, workspace, within=workspace if is_worktree else None):
        raise TaskError(
            Code.WORKSPACE,
            "That workspace lies in a folder that is hidden from workers. Name another, or ask "
            "the owner to add it to the worker's `readable`.",
        )


def hides(reach: Reach, path: Path, *, within: Path | None = None) -> bool:
    """Whether a path is a credential store, or hidden by the worker's settings.

    With `within`, a store around that folder does not count.
    """
    plan, around = Plan(reach.network), (within, *within.parents) if within else ()
    for store in set(credentials.stores() if reach.sandboxed else ()) - set(map(str, around)):
        plan.set(store, Access.HIDDEN)
    for paths, access in (
        ((*reach.readable, *reach.writable), Access.READ),
        (reach.hidden, Access.HIDDEN),
    ):
        for each in map(real, map(os.path.expanduser, paths)):
            plan.set(each, access)
    return not plan.shows(path)


def _read_only_paths(workspace: Path, given: Iterable[str]) -> list[Path]:
    paths = []
    for number, each in enumerate(given, 1):
        paths.append(path := real(workspace / each))
        if not path.is_relative_to(workspace):
            problem = "leads out of the workspace"
        elif not (path == workspace or os.path.exists(path)):
            problem = "does not exist"
        elif any(link.is_relative_to(workspace) for link in links_on_the_way(workspace / each)):
            problem = "goes through a link, which a worker could replace"
        else:
            continue
        raise TaskError(
            Code.WORKSPACE,
            f"readOnly: path {number} {problem}. Name files or folders inside the workspace, "
            'or "." for all of it.',
        )
    return paths


class _Planner:
    def __init__(self, worker: ProgramWorker, workspace: Path, home: Home) -> None:
        self.plan = plan = Plan(worker.network)
        self._worker = worker
        self._workspace = workspace
        self._home = home
        for path in (*_TEMP_FOLDERS, os.environ.get("XDG_RUNTIME_DIR") or "/run"):
            plan.set(real(path), Access.EMPTY)
        self._show_from_temp([Path.home(), *map(Path, _SYSTEM_FILES), *_OWN_CODE])
        for store in (*credentials.stores(), str(home.path), os.path.realpath(SHORT_FOLDER)):
            plan.set(store, Access.HIDDEN)

    def show(self, path: Path) -> None:
        if self._add_links(path) and not self.plan.shows(real(path)):
            self.plan.set(real(path), Access.READ)

    def open(self, path: Path) -> None:
        if self._add_links(path):
            self.plan.set(real(path), Access.WRITE)

    def freeze(self, path: Path) -> None:
        plan = self.plan
        for each in (path, *(each for each in map(Path, plan.rules) if each.is_relative_to(path))):
            if plan.access(each) is Access.WRITE:
                plan.set(each, Access.READ)

    def show_programs(self) -> None:
        """The operator chose the command, so its files may come out of more than a temp folder."""
        program, *arguments = self._worker.command
        for path in (*_OWN_CODE, *programs.files_of(Path(program))):
            self._show_with_surroundings(path)
        for path in programs.named_in(arguments):
            is_in_home = real(path).is_relative_to(self._home.path)
            if is_in_home or self.plan.access(real(path)) is not Access.HIDDEN:
                self._show_with_surroundings(path)
            elif path.is_file():
                self.show(path)
        for path in programs.named_by(self._worker.env):
            if (real(path) == path and self.plan.shows(path)) or not self._add_links(path):
                continue
            self._show_from_temp(choices[0] for choices in programs.surroundings(path))

    def open_workspace(self) -> Path | None:
        """Returns the folder that git writes to, which may lie outside."""
        self.plan.set(self._workspace, Access.WRITE)
        is_scratch = self._workspace.is_relative_to(self._home.path)
        ceiling = self._workspace.parent if is_scratch else real(Path.home())
        repository = repositories.around(self._workspace, ceiling)
        if repository is None or self._home.owns(repository.git_folder):
            return None
        self._show_from_temp([repository.top])
        self.plan.set(repository.git_folder, Access.WRITE)
        return repository.git_folder

    def apply_settings(self) -> None:
        for path in self._worker.readable:
            self.show(Path(path))
        for path in self._worker.writable:
            self.open(Path(path))
        for path in self._worker.hidden:
            self.plan.set(real(path), Access.HIDDEN)

    def _show_with_surroundings(self, path: Path) -> None:
        """As much around it as can be shown without a whole hidden folder."""
        for *around, own in programs.surroundings(path) if self._add_links(path) else ():
            whole = (each for each in around if str(real(each)) not in self.plan.rules)
            chosen = next(whole, own)
            if not (self._home.owns(real(chosen)) or str(real(chosen)) in self.plan.rules):
                self.show(chosen)

    def _show_from_temp(self, paths: Iterable[Path]) -> None:
        for path in filter(os.path.exists, paths):
            target = real(path)
            if self.plan.access(target) is not Access.HIDDEN and str(target) not in self.plan.rules:
                self.show(path)

    def _add_links(self, path: Path) -> bool:
        """False for a path that a link in the workspace leads away, as any worker could make it."""
        links = links_on_the_way(path)
        if any(link.is_relative_to(self._workspace) for link in links):
            return False
        self.plan.links |= {str(link): target for link, target in links.items()}
        return True


def _sockets() -> list[Path]:
    """A read-only mount does not keep a worker from connecting to one."""
    with contextlib.suppress(OSError):
        rows = (line.split(None, 7) for line in Path("/proc/net/unix").read_bytes().splitlines())
        paths = {os.fsdecode(row[7]) for row in rows if row[7:] and row[7].startswith(b"/")}
        return [real(path) for path in paths if os.path.exists(path) and Path(path).is_socket()]
    return []
