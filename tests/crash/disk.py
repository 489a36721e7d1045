"""A disk that keeps only what it must: what a folder can hold after a power cut.

Files and folders are numbered nodes. A sync covers one node, and a name belongs to the folder
that lists it, so a file's sync says nothing of its name. An image is a dict from name to bytes,
or to another image.
"""

from collections import defaultdict
from dataclasses import dataclass

ROOT = 0
SECTOR_BYTES = 512


@dataclass(frozen=True)
class Change:
    node: int
    started: int
    finished: int


@dataclass(frozen=True)
class Write(Change):
    offset: int
    data: bytes


@dataclass(frozen=True)
class Resize(Change):
    size: int


@dataclass(frozen=True)
class Naming(Change):
    """Sets names in one folder, all or none. None removes a name."""

    names: dict[str, int | None]


@dataclass(frozen=True)
class Sync:
    node: int
    started: int
    finished: int


class Disk:
    def __init__(self):
        self.folders = {ROOT}
        self.changes = []
        self.syncs = []

    def image(self, moment, fate):
        """The folder after a cut just before `moment`.

        `fate` takes an unsynced change, and returns the changes that reached the disk instead.
        """
        synced_before = defaultdict(int)
        for sync in self.syncs:
            if sync.finished < moment:
                synced_before[sync.node] = max(synced_before[sync.node], sync.started)
        kept = defaultdict(list)
        for change in self.changes:
            if change.started < moment:
                is_synced = change.finished < synced_before[change.node]
                kept[change.node] += [change] if is_synced else fate(change)
        return self._build(ROOT, kept)

    def _build(self, node, kept):
        if node not in self.folders:
            return _content(kept[node])
        names = {name: inner for naming in kept[node] for name, inner in naming.names.items()}
        return {name: self._build(inner, kept) for name, inner in names.items() if inner}


def keep_all(change):
    return [change]


def lose_all(_):
    return []


def lose_removals(change):
    """The worst for a forget: text that nobody synced reached the disk, and its removal did not."""
    return [] if isinstance(change, Naming) and not any(change.names.values()) else [change]


def by_chance(random):
    """A fate that loses changes in any order, and tears writes."""
    # Odds near 1 matter: a commit with one hole is harder to refuse than one that is mostly gone.
    name_odds, write_odds = random.choice((0, 0.5, 0.9, 1)), random.choice((0.5, 0.9, 1))
    tear_odds = random.choice((0.1, 0.5))

    def fate(change):
        if random.random() >= (name_odds if isinstance(change, Naming) else write_odds):
            return []
        if not isinstance(change, Write) or random.random() >= tear_odds:
            return [change]
        sectors = list(_sectors(change))
        if random.random() < 0.5:
            return sectors[: random.randrange(len(sectors))]
        # The file's new size reached the disk, but one of its sectors did not.
        del sectors[random.randrange(len(sectors))]
        return [*sectors, _part(change, len(change.data), len(change.data))]

    return fate


def write_image(image, folder):
    folder.mkdir()
    for name, content in image.items():
        if isinstance(content, dict):
            write_image(content, folder / name)
        else:
            (folder / name).write_bytes(content)


def read_image(folder, is_wanted=bool):
    return {
        path.name: read_image(path, is_wanted) if path.is_dir() else path.read_bytes()
        for path in filter(is_wanted, folder.iterdir())
    }


def _sectors(write):
    for start in range(-(write.offset % SECTOR_BYTES), len(write.data), SECTOR_BYTES):
        yield _part(write, max(start, 0), start + SECTOR_BYTES)


def _part(write, start, end):
    data = write.data[start:end]
    return Write(write.node, write.started, write.finished, write.offset + start, data)


def _content(changes):
    content = bytearray()
    for change in changes:
        start = change.size if isinstance(change, Resize) else change.offset
        content += bytes(max(0, start - len(content)))
        if isinstance(change, Resize):
            del content[start:]
        else:
            content[start : start + len(change.data)] = change.data
    return bytes(content)
