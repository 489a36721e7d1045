"""The files in a workspace that would later run outside the sandbox: hooks, and settings for them.

Those that exist are read-only. A mount cannot guard a name that is still free, so what a worker
puts there is moved aside when it has ended.
"""

import contextlib
import functools
import itertools
import json
import logging
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from persona_tasks.runner.folder import RunFolder, content
from persona_tasks.runner.sandbox import repositories
from persona_tasks.runner.sandbox.plan import Access, Plan
from persona_tasks.system.disk import write_new
from persona_tasks.system.paths import real
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.text import as_utf8

log = logging.getLogger(__name__)

SETTINGS = (
    *(".claude", ".codex", ".gemini", ".opencode", "opencode.json", "opencode.jsonc", ".dsh"),
    *(".pi", ".agents", ".cursor", ".mcp.json", ".vscode", ".husky", ".githooks"),
)
MOVED_SUFFIX = ".moved-aside"

_IN_GIT_FOLDER = ("config", "config.worktree", "hooks", "commondir")
# Deeper folders are mostly dependencies and build output, which a worker must be able to delete.
_GUARDED_DEPTH = 2
_MOST_NAMES, _NAME_CHARS = 10, 120
_CLOCK_SLACK_NS = 20_000_000  # file times are coarser than the clock


class Watch(Struct, frozen=True):
    """What was there as a task began."""

    workspace: str
    git_folder: str | None
    rules: dict[str, Access]
    known: dict[str, str]  # each guarded path, with its target if it is a link
    since_ns: int


def guard(plan: Plan, workspace: Path, git_folder: Path | None) -> dict[str, str]:
    """Make the guarded paths read-only, and return them as `Watch.known`."""
    known = {str(path): _target(path) for path in _find(workspace, git_folder, _GUARDED_DEPTH)}
    for path in map(real, known):
        if plan.access(path) is Access.WRITE and path != workspace:
            plan.set(path, Access.READ)
    return known


def has_guarded_name(relative: str) -> bool:
    """Whether a path in a workspace would be guarded, if it existed."""
    names = relative.lower().split("/")
    shallow = itertools.takewhile("node_modules".__ne__, names[: _GUARDED_DEPTH + 1])
    return ".git" in names or not set(SETTINGS).isdisjoint(shallow)


def begin_watch(
    folder: RunFolder, plan: Plan, workspace: Path, git_folder: Path | None, known: dict[str, str]
) -> None:
    since = time.time_ns() - _CLOCK_SLACK_NS
    watch = Watch(str(workspace), str(git_folder) if git_folder else None, plan.rules, known, since)
    # Only the standard library's JSON can hold a name that is not UTF-8.
    write_new(folder.watch, [json.dumps(msgspec.to_builtins(watch)).encode()])


def move_aside(folder: RunFolder, redactor: Redactor) -> None:
    """Rename what the run's worker newly made, once it has ended. This can be repeated."""
    if not (folder.claim.exists() and folder.watch.exists()):  # the claim comes once it is whole
        return
    watch = msgspec.convert(json.loads(folder.watch.read_bytes()), Watch)
    workspace = Path(watch.workspace)
    for path in _newly_made(watch):
        numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
        names = (Path(f"{path}{MOVED_SUFFIX}{number}") for number in numbers)
        try:
            _unlock(path.parent, os.W_OK)
            path.rename(next(name for name in names if not os.path.lexists(name)))
            with folder.moved.open("ab") as moved:
                moved.write(redactor.redact(os.fsencode(os.path.relpath(path, workspace))) + b"\0")
        except OSError:
            log.exception("cannot move aside a file of %s", folder.path.name)
    folder.watch.unlink()


def moved_aside(folder: RunFolder) -> tuple[str, ...]:
    """Their names for a card. The last says how many more there are."""
    names = [as_utf8(os.fsdecode(name)) for name in content(folder.moved).split(b"\0")[:-1]]
    more = [f"and {len(names) - _MOST_NAMES} more"] if len(names) > _MOST_NAMES else []
    return (*(name[-_NAME_CHARS:] for name in names[:_MOST_NAMES]), *more)


def _newly_made(watch: Watch) -> list[Path]:
    workspace, plan = Path(watch.workspace), Plan(False, watch.rules)
    git_folder = Path(watch.git_folder) if watch.git_folder else None
    if Access.WRITE not in (plan.access(each) for each in filter(None, (workspace, git_folder))):
        return []
    shallow = functools.cache(lambda: set(_find(workspace, git_folder, _GUARDED_DEPTH)))
    found: list[Path] = []
    for path in sorted(set(_find(workspace, git_folder, math.inf))):
        with contextlib.suppress(OSError):
            if (
                watch.known.get(str(path)) != _target(path)
                and plan.access(path) is Access.WRITE
                and not _is_harmless(path, workspace)
                and (_changed_at(path) >= watch.since_ns or path in shallow())
                and not any(map(path.is_relative_to, found))
                and not workspace.is_relative_to(path)
            ):
                found.append(path)
    return found


def _find(workspace: Path, git_folder: Path | None, git_depth: float) -> Iterator[Path]:
    """Settings down to the guarded depth, and git's own files down to `git_depth`."""
    pending: list[tuple[Path, float]] = [(workspace, 0)]
    if git_folder and not git_folder.is_relative_to(workspace):
        repository = repositories.around(workspace, Path("/"))
        yield from _of_git(git_folder, repository.top if repository else workspace)
    while pending:
        folder, depth = pending.pop()
        entries = _entries(folder)
        if repositories.is_git_folder(folder, {entry.name for entry in entries}):
            yield from _of_git(folder, folder.parent)
            if folder.name == ".git":
                continue
        for entry in entries:
            name, is_folder = entry.name.lower(), entry.is_dir(follow_symlinks=False)
            if name in SETTINGS and depth <= _GUARDED_DEPTH:
                yield Path(entry)
            elif name == ".git" and not is_folder:
                if depth <= _GUARDED_DEPTH:
                    yield Path(entry)
            elif is_folder and (name == ".git" or depth < git_depth):
                inner = _GUARDED_DEPTH + 1 if name == "node_modules" else depth + 1
                if name == ".git" or inner <= git_depth:
                    pending.append((Path(entry), inner))


def _of_git(git_folder: Path, top: Path) -> Iterator[Path]:
    """Its own, and those of its worktrees and submodules."""
    pending = [git_folder]
    while pending:
        folder = pending.pop()
        entries = _entries(folder)
        inner = [Path(entry) for entry in entries if entry.is_dir(follow_symlinks=False)]
        if not repositories.is_git_folder(folder, {entry.name for entry in entries}):
            pending += inner  # a submodule's name may hold slashes
            continue
        pending += [each for each in inner if each.name in ("modules", "worktrees")]
        config = folder / "config"
        named = [
            *(real(top / path) for path in repositories.values_of("hooksPath", config)),
            *(real(folder / path) for path in repositories.values_of("path", config)),
            *(real(folder / path) / ".git" for path in repositories.values_of("worktree", config)),
            *(real(entry) for entry in _entries(folder / "hooks") if entry.is_symlink()),
        ]
        own = [folder / name for name in _IN_GIT_FOLDER]
        yield from (path for path in (*own, *named) if os.path.lexists(path) and path != git_folder)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        if os.path.isdir(folder) and os.access(folder, os.X_OK):
            _unlock(folder, os.R_OK)  # or its files could be opened, but not found
        return list(os.scandir(folder))
    except OSError:
        return []


def _unlock(folder: Path, needed: int) -> None:
    if not os.access(folder, needed):
        folder.chmod(folder.stat().st_mode | needed << 6)


def _is_harmless(path: Path, workspace: Path) -> bool:
    """What ordinary git work makes, and what holds nothing."""
    if path.is_symlink():
        return False
    if path.is_dir():
        # Claude Code keeps its worktrees in `.claude`, and the parent may be at work in one.
        names = (entry.name for entry in _entries(path))
        return all(name.endswith(".sample") or name == "worktrees" for name in names)
    if path.name in ("config", "config.worktree"):
        return repositories.is_harmless_config(path, workspace)
    if path.name == "commondir":
        return path.parent.parent.name == "worktrees" and repositories.text_of(path) == "../..\n"
    if path.name == ".git":  # the folder that it names is looked at by itself
        named = repositories.text_of(path).removeprefix("gitdir:").strip()
        return ".git" in real(path.parent / named).parts
    return path.stat().st_size == 0


def _changed_at(path: Path) -> int:
    inner = (entry.stat(follow_symlinks=False) for entry in _entries(path))
    return max(each.st_ctime_ns for each in (path.lstat(), *inner))


def _target(path: Path) -> str:
    return os.readlink(path) if path.is_symlink() else ""
