"""Decides what a task's worker reaches: from its settings, its workspace and the user's tools."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from persona_tasks.home import SHORT_FOLDER, Home
from persona_tasks.runner import temp_link
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.sandbox import credentials, guarded, programs, repositories
from persona_tasks.runner.sandbox.bounds import OWN_CODE, RUN_UNCONFINED, read_only_paths
from persona_tasks.runner.sandbox.plan import Access, Layer, Plan
from persona_tasks.runner.worker import ProgramWorker
from persona_tasks.system.paths import links_on_the_way, real

_TEMP_FOLDERS = ("/tmp", "/var/tmp", "/run", "/dev")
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
    planner = _Planner(worker, workspace, home, private)
    plan, git_folder = planner.plan, planner.open_workspace()
    planner.hide_sockets()
    known = guarded.guard(plan, workspace, git_folder)
    planner.finish(folder)
    freeze(plan, workspace, git_folder, read_only)
    guarded.begin_watch(folder, plan, workspace, git_folder, known)
    return plan


def plan_around(
    worker: ProgramWorker, workspace: Path, home: Home, folder: RunFolder, private: PrivateHome
) -> Plan:
    """All but the workspace, for a worker that is to get a copy of it."""
    planner = _Planner(worker, workspace, home, private)
    planner.hide_sockets()
    planner.finish(folder)
    return planner.plan


def freeze(plan: Plan, workspace: Path, git_folder: Path | None, read_only: Iterable[str]) -> None:
    for path in read_only_paths(workspace, read_only):
        plan.freeze(path)
        if path == workspace and git_folder:
            plan.freeze(git_folder)


class _Planner:
    def __init__(
        self, worker: ProgramWorker, workspace: Path, home: Home, private: PrivateHome
    ) -> None:
        self.plan = plan = Plan(worker.network)
        self._worker = worker
        self._workspace = workspace
        self._home = home
        self._private = private
        for path in (*_TEMP_FOLDERS, os.environ.get("XDG_RUNTIME_DIR") or "/run"):
            plan.set(real(path), Access.EMPTY)
        self._show_from_temp([Path.home(), *map(Path, _SYSTEM_FILES), *OWN_CODE])
        for store in (*credentials.stores(), str(home.path), os.path.realpath(SHORT_FOLDER)):
            plan.set(store, Access.HIDDEN)
        for copied in private.copies:
            plan.set(real(copied), Access.HIDDEN)
        self.show_programs()
        for readable in private.readable:
            self.show(readable)
        for writable in private.writable:
            self.open(writable)

    def hide_sockets(self) -> None:
        for path in _sockets():
            if self.plan.access(path) is Access.READ:
                self.plan.set(path, Access.HIDDEN)

    def finish(self, folder: RunFolder) -> None:
        plan, private = self.plan, self._private
        for path in map(real, RUN_UNCONFINED):
            if plan.access(path) is Access.WRITE:
                plan.set(path, Access.READ)
        self.apply_settings()
        for own in (folder.home, folder.temp, folder.cache):  # each, so none can become a link
            plan.set(own, Access.WRITE)
        for own, users in private.caches.items():
            plan.layers.append(Layer(str(folder.layers / own.name), str(real(users)), str(own)))
        for users, own in private.copies.items():
            # In a repository of dotfiles, the copy would get committed.
            if not (plan.shows(real(users)) or real(users).is_relative_to(self._workspace)):
                plan.stand_ins[str(real(users))] = str(own)
        plan.stand_ins[temp_link.variables(folder)["TMPDIR"]] = str(folder.temp)

    def show(self, path: Path) -> None:
        if self._add_links(path) and not self.plan.shows(real(path)):
            self.plan.set(real(path), Access.READ)

    def open(self, path: Path) -> None:
        if self._add_links(path):
            self.plan.set(real(path), Access.WRITE)

    def show_programs(self) -> None:
        """The operator chose the command, so its files may come out of more than a temp folder."""
        worker = self._worker
        commands = [worker.command, *(server.words for server in worker.servers if server.words)]
        files = (path for program, *_ in commands for path in programs.files_of(Path(program)))
        for path in (*OWN_CODE, *files):
            self._show_with_surroundings(path)
        for path in programs.named_in([word for _, *words in commands for word in words]):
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
        reach = self._worker.reach
        for path in reach.readable:
            self.show(Path(path))
        for path in reach.writable:
            self.open(Path(path))
        for path in reach.hidden:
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
