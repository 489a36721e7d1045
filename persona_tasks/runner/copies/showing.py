"""Puts a copy into a sandbox's plan, in the place of the project."""

import os
from collections.abc import Iterable
from pathlib import Path

from persona_tasks.runner.copies.folder import CopyFolder, Manifest
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.sandbox import guarded, planning, repositories
from persona_tasks.runner.sandbox.plan import Access, Layer, Plan
from persona_tasks.system.paths import real


def show_to_worker(plan: Plan, folder: RunFolder, read_only: Iterable[str], home: Path) -> None:
    """It can change in its copy just what it could in the project."""
    copy, inner = folder.copy, Plan(network=False)
    manifest, files = copy.manifest(), copy.files
    workspace, git_folder = files / manifest.prefix, None
    inner.set(files, Access.READ)
    inner.set(workspace, Access.WRITE)
    if repositories.has_git_folder(files):
        inner.set(git_folder := files / ".git", Access.WRITE)
    known = guarded.guard(inner, workspace, git_folder)
    planning.freeze(inner, workspace, git_folder, _in_copy(read_only, manifest))
    guarded.begin_watch(folder, inner, workspace, git_folder, known)
    _graft(plan, inner, copy, manifest, home)


def show_to_check(
    plan: Plan, copy: CopyFolder, manifest: Manifest, read_only: Iterable[str], home: Path
) -> None:
    """It may write anywhere, but the worker's code in it must not rewrite the read-only tests."""
    inner = Plan(network=False)
    inner.set(copy.tree, Access.WRITE)
    kept = [path for path in _in_copy(read_only, manifest) if path != "."]
    planning.freeze(inner, copy.tree / manifest.prefix, None, kept)
    _graft(plan, inner, copy, manifest, home)


def _in_copy(read_only: Iterable[str], manifest: Manifest) -> list[str]:
    """From the workspace. A layered folder is read-only as a whole, or not at all."""
    workspace = Path(manifest.top, manifest.prefix)
    layered = [Path(manifest.top, each) for each in manifest.layered]
    paths = (Path(os.path.normpath(workspace / each)) for each in read_only)
    return [
        os.path.relpath(next(filter(path.is_relative_to, layered), path), workspace)
        for path in paths
    ]


def _graft(plan: Plan, inner: Plan, copy: CopyFolder, manifest: Manifest, home: Path) -> None:
    top, files = Path(manifest.top), copy.files
    if not manifest.is_mounted:
        plan.freeze(top)
        plan.rules |= dict.fromkeys(manifest.shared.values(), Access.READ) | inner.rules
        return

    def stays(path: str) -> bool:
        is_in_home = top in home.parents and Path(path).is_relative_to(home)
        return is_in_home or not Path(path).is_relative_to(top)

    plan.rules = {path: access for path, access in plan.rules.items() if stays(path)}
    plan.links = {path: target for path, target in plan.links.items() if stays(path)}
    plan.stand_ins = {path: own for path, own in plan.stand_ins.items() if stays(path)}
    plan.sources = {str(top): str(files)} | ({str(home): str(home)} if top in home.parents else {})
    for path, access in inner.outermost_first():
        plan.set(top / path.relative_to(files), access)
    for name, users in manifest.shared.items():
        if _is_plain(Path(users)) and _is_plain(files / name):
            plan.borrowed[str(top / name)] = users
    for number, (name, users) in enumerate(manifest.layered.items()):
        if not all(_is_plain(each) and each.is_dir() for each in (Path(users), files / name)):
            continue
        if plan.access(top / name) is Access.WRITE:
            plan.layers.append(Layer(str(copy.layer(number)), users, str(top / name)))
        else:
            plan.borrowed[str(top / name)] = users


def _is_plain(path: Path) -> bool:
    """Since the copy was taken, a worker may have put a link there."""
    return real(path) == path and path.exists()
