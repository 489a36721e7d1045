"""A plan as bubblewrap's mounts. Later ones cover earlier ones, so the order is the meaning."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from persona_tasks.runner.sandbox.plan import Access, Plan

# bubblewrap takes time by the square of its mounts: 50 ms for 200, and a second for 1,000.
_MOST_REBUILT_ENTRIES = 300
_TOO_LARGE = ("/", "/etc")


def arguments(plan: Plan) -> tuple[list[str], list[str]]:
    """The mounts, and what must come after all others."""
    plan = _rebuilt(plan)
    ways_in = _ways_in(plan)
    plan.rules = dict.fromkeys(map(str, ways_in), Access.HIDDEN) | plan.rules
    pinned, mounts, last = plan.pinned(), [], []
    for path, access in plan.outermost_first():
        name, outer = str(path), plan.access(path.parent)
        if access is Access.EMPTY:
            if name != "/dev" and path.is_dir() and outer is not Access.EMPTY:
                mounts += ["--tmpfs", name]
        elif access is Access.HIDDEN:
            if not (path in ways_in or plan.shows(path.parent)) or not os.path.lexists(path):
                continue
            if path.is_dir():
                mounts += ["--tmpfs", name]
                last += ["--remount-ro", name]
            elif name not in plan.stand_ins:
                mounts += ["--ro-bind", os.devnull, name]
        elif access is not outer or name in plan.sources:
            mounts += _bind(plan, path, pinned)
    for link, target in plan.links.items():
        if not plan.shows(Path(link)):
            mounts += ["--symlink", target, link]
    return mounts, last


def _ways_in(plan: Plan) -> set[Path]:
    """The folders of /tmp that lead to something shown. A write there should fail, not vanish."""
    temps = [path for path, access in plan.outermost_first() if access is Access.EMPTY]
    return {
        folder
        for path, access in plan.outermost_first()
        for folder in (path.parents if access in (Access.READ, Access.WRITE) else ())
        if folder.parent in temps and folder not in (*temps, Path("/dev/shm"))
    }


def _bind(plan: Plan, path: Path, pinned: list[Path]) -> Iterator[str]:
    access = plan.access(path)
    option = "--ro-bind-try" if access is Access.READ else "--bind-try"
    if path.is_relative_to("/dev") and not path.is_relative_to("/dev/shm"):
        option = "--dev-bind-try"
    # A mount point cannot be renamed, even once it is covered. Covered, it is no border either,
    # so that files can still be moved into and out of it.
    inner = [each for each in pinned if each.is_relative_to(path) and access is Access.WRITE]
    for each in (path, *inner, path) if inner else (path,):
        yield from (option, plan.on_disk(each), str(each))


def _rebuilt(plan: Plan) -> Plan:
    """Put a folder together anew from its entries, without those that are hidden.

    A mask on a file falls off when its owner replaces it, as shells and agents do all day, and
    what does not exist yet cannot be masked at all.
    """
    hidden = sorted(path for path, access in plan.rules.items() if access is Access.HIDDEN)
    files = [path for path in hidden if os.path.lexists(path) and not os.path.isdir(path)]
    missing = {path: None for path in hidden if not os.path.lexists(path)}
    rules = {path: access for path, access in plan.rules.items() if path not in missing}
    plan = msgspec.structs.replace(plan, rules=rules, links=dict(plan.links))
    room = _MOST_REBUILT_ENTRIES
    for folder in map(Path, dict.fromkeys(map(os.path.dirname, (*files, *missing)))):
        if str(folder) in _TOO_LARGE or plan.access(folder) is not Access.READ:
            continue
        if not os.access(folder, os.R_OK) or not folder.is_dir():
            continue
        entries = list(folder.iterdir())
        if len(entries) > room:
            continue
        room -= len(entries)
        plan.set(folder, Access.HIDDEN)
        for entry in entries:
            if entry.is_symlink():
                plan.links[str(entry)] = os.readlink(entry)
            elif not (entry.is_socket() or str(entry) in missing):
                plan.rules.setdefault(str(entry), Access.READ)
    return plan
