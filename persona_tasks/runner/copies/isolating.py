"""Gives an isolated task its copy: of the project, or of the copy that an earlier task left."""

from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from persona_tasks.contract.errors import TaskError
from persona_tasks.home import Home
from persona_tasks.runner.copies import taking
from persona_tasks.runner.copies.folder import CopyFolder, Manifest, Source
from persona_tasks.runner.patches import merging, writing
from persona_tasks.runner.patches.applying import Application
from persona_tasks.runner.patches.changes import refusal
from persona_tasks.runner.sandbox import enforcing, repositories
from persona_tasks.runner.sandbox.bounds import hidden_from
from persona_tasks.runner.sessions import cannot_resume
from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.system.disk import remove_tree
from persona_tasks.system.paths import real


def source_for(worker: Worker, workspace: Path, home: Home) -> Source:
    is_confined = isinstance(worker, ProgramWorker) and worker.is_confined
    hidden, top = hidden_from(worker.reach, home), workspace
    if not any(map(workspace.is_relative_to, hidden)):
        repository = repositories.around(workspace, real(Path.home()))
        top = repository.top if repository else workspace
    is_mounted = is_confined and enforcing.can_mount()
    return Source(str(top), str(workspace), hidden, is_confined, is_mounted)


def take_fresh(
    source: Source,
    copy: CopyFolder,
    place: Path,
    patch: Application | None,
    go_on: Callable[[], object],
) -> None:
    """`patch` is an earlier task's. It goes in after the start is noted, so the next holds both."""
    try:
        manifest = taking.take(source, copy, place, go_on)
        copy.finish(_with_patch(copy, manifest, patch) if patch else manifest)
    except TaskError:
        copy.remove()
        raise


def take_further(source: Source, earlier: CopyFolder, copy: CopyFolder, places: Path) -> None:
    """The earlier one stays as it is: its task may get another follow-up, or outlive this one."""
    check_kept(earlier)
    if (before := earlier.manifest()).is_mounted != source.is_mounted:
        raise cannot_resume("That task's worker has had its `sandbox` setting changed since.")
    if not before.is_mounted and Path(before.place).parent != places:
        raise cannot_resume("The daemon's home has moved since that task.")
    try:
        manifest = taking.clone(earlier, copy, with_start=True)
        check_kept(earlier)  # or half of it would pass for deletions
        copy.finish(manifest)
    except TaskError:
        copy.remove()
        raise


def check_kept(copy: CopyFolder) -> None:
    if not copy.is_whole:
        raise cannot_resume("That task's copy is not kept: it was discarded, or it has expired.")


def _with_patch(copy: CopyFolder, manifest: Manifest, patch: Application) -> Manifest:
    temp, workspace = copy.path / "git", copy.tree / manifest.prefix
    changes, applied = patch.changes(temp)
    paths = {path: str(Path(manifest.prefix, path)) for path in {*changes.old, *changes.new}}
    left_out = (*manifest.hidden, *manifest.layered)
    if unseen := [path for path in paths if any(map(Path(paths[path]).is_relative_to, left_out))]:
        raise refusal("The patch changes files that are not in this worker's copy", unseen)
    edits = merging.merge(changes, applied, workspace, temp)
    writing.write(edits, workspace, "", temp / "journal", lambda _: None)
    remove_tree(temp)
    there = sorted(paths.keys() - {edit.path for edit in edits})
    return structs.replace(manifest, forced=sorted(paths.values()), already_there=there)
