"""What no task may reach or change, asked without a sandbox: of a request, a copy or a patch."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import persona_tasks
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Reach
from persona_tasks.home import Home
from persona_tasks.runner.sandbox import credentials, guarded, repositories
from persona_tasks.runner.sandbox.plan import Access, Plan
from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.system.paths import SYSTEM_FOLDERS, links_on_the_way, real

OWN_CODE = (Path(persona_tasks.__file__).parent, Path(sys.prefix), Path(sys.base_prefix))
RUN_UNCONFINED = (*map(Path, SYSTEM_FOLDERS), *OWN_CODE)  # by the daemon


def check_task(
    worker: Worker, workspace: Path, read_only: Sequence[str], home: Home, *, has_earlier_copy: bool
) -> None:
    """Refuse a task that could not be confined as it asks.

    An earlier task's copy may have files that the project lacks.
    """
    if isinstance(worker, ProgramWorker) and worker.is_confined:
        _check_workspace(worker, workspace, home)
        read_only_paths(workspace, read_only, must_exist=not has_earlier_copy)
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


def read_only_paths(
    workspace: Path, given: Iterable[str], *, must_exist: bool = True
) -> list[Path]:
    paths = []
    for number, each in enumerate(given, 1):
        paths.append(path := real(workspace / each))
        if not path.is_relative_to(workspace):
            problem = "leads out of the workspace"
        elif must_exist and not (path == workspace or os.path.exists(path)):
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


def hidden_from(reach: Reach | None, home: Home) -> list[str]:
    """The paths that stay out of its copies, and that its patches may not change."""
    if reach is None or not reach.sandboxed:
        return [str(home.path)]

    def named(*paths: str) -> set[str]:
        return {str(real(os.path.expanduser(path))) for path in paths}

    stores = set(credentials.stores()) - named(*reach.readable, *reach.writable)
    return sorted({str(home.path), *stores, *named(*reach.hidden)})


def changeable_in(
    workspace: Path, reach: Reach | None, read_only: Iterable[str], home: Home
) -> Callable[[str], bool]:
    """Tells of a path in the workspace whether the sandbox would let a worker change it now."""
    plan, repository = Plan(network=False), repositories.around(workspace, real(Path.home()))
    plan.set(workspace, Access.WRITE)
    guarded.guard(plan, workspace, repository.git_folder if repository else None)
    for path in map(real, (*hidden_from(reach, home), *map(str, RUN_UNCONFINED))):
        if workspace in path.parents:
            plan.set(path, Access.READ)
    for each in read_only:
        plan.set(real(workspace / each), Access.READ)

    def may_change(path: str) -> bool:
        return plan.access(workspace / path) is Access.WRITE and not guarded.has_guarded_name(path)

    return may_change
