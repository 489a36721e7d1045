"""Turns traced calls into changes of a simulated disk, and refuses any that it cannot."""

import itertools
import math
import os
from pathlib import Path

from tests.crash.disk import ROOT, Disk, Naming, Resize, Sync, Write, keep_all, read_image
from tests.crash.strace import decode

# SQLite writes its index through mmap, and rebuilds it from the WAL. The others hold no data.
_SKIPPED = ("catalogue.sqlite-shm", "daemon.sock", "reserve")
# These have links and mounts, and nothing that the archive promises to keep.
_OF_THE_WORKER = (("worker",), ("layers",))
_HARMLESS_IOCTLS = ("TCGETS", "TCGETS2", "FIOCLEX", "FIONCLEX")


class SimulatorError(Exception):
    """The simulated disk is not the real one, so nothing that it shows can be trusted."""


class Recording:
    """What a traced program did to `root`, which was empty, and when it wrote to `journal`."""

    def __init__(self, calls, root, journal):
        self.disk = Disk()
        self.journal_lines = []  # (moment, line)
        self._root, self._journal = root, journal
        self._names = {ROOT: {}}
        self._sizes = {}
        self._appending = set()
        self._moved_aside = set()
        self._numbers = itertools.count(ROOT + 1)
        for call in calls:
            self._take(call)

    def check_against_real_folder(self):
        real = read_image(self._root, self._is_modelled)
        if wrong := list(_differences(self.disk.image(math.inf, keep_all), real, Path())):
            raise SimulatorError(f"with nothing lost, these differ from the real folder: {wrong}")

    def _take(self, call):
        handler = getattr(self, f"_on_{call.name}", None)
        if call.mentions(self._root) and (handler is None or call.result.startswith("?")):
            raise _unmodelled(call, "it is unknown" if handler is None else "it never returned")
        if handler and not call.result.startswith("?"):
            handler(call, *call.arguments)

    def _on_openat(self, call, _folder, _name, flags, *_):
        # The result has the real path, even if the call went through a link.
        path = _path(call.result)
        if not self._is_modelled(path) or ("O_RDONLY" in flags and "O_CREAT" not in flags):
            return
        if "O_TMPFILE" in flags or "SYNC" in flags:
            raise _unmodelled(call, f"it has {flags}")
        if "O_CREAT" in flags and path.name not in self._names[self._node(call, path.parent)]:
            self._sizes[self._add(call, path)] = 0
        elif "O_TRUNC" in flags:
            self._resize(call, self._node(call, path), 0)
        node = self._node(call, path)
        if "O_APPEND" in flags or self._sizes[node] == 0:
            self._appending.add(node)
        else:
            self._appending.discard(node)

    def _on_lseek(self, call, fd, *_):
        if "deleted" in fd or not self._is_modelled(path := _path(fd)):
            return
        if self._sizes.get(node := self._node(call, path)) != int(call.result):
            self._appending.discard(node)

    def _on_write(self, call, fd, data, _count):
        if _path(fd) == self._journal:
            self.journal_lines.append((call.started, decode(data)))
        elif (node := self._opened(call, fd)) is not None:
            # Descriptors are not followed, so only the end of the file is a known position.
            if node not in self._appending:
                raise _unmodelled(call, "its position is unknown")
            self._write(call, node, self._sizes[node], data)

    def _on_pwrite64(self, call, fd, data, _count, offset):
        if (node := self._opened(call, fd)) is not None:
            self._write(call, node, int(offset), data)

    def _on_ftruncate(self, call, fd, size):
        if (node := self._opened(call, fd)) is not None:
            self._resize(call, node, int(size))

    def _on_fsync(self, call, fd):
        if (node := self._opened(call, fd)) is not None:
            self.disk.syncs.append(Sync(node, call.started, call.finished))

    _on_fdatasync = _on_fsync

    def _on_mkdirat(self, call, folder, name, *_):
        if self._is_modelled(path := _joined(call, folder, name)):
            node = self._add(call, path)
            self._names[node] = {}
            self.disk.folders.add(node)

    def _on_unlinkat(self, call, folder, name, *_):
        if self._is_modelled(path := _joined(call, folder, name)):
            self._name(call, path.parent, {path.name: None})

    def _on_renameat(self, call, old_folder, old_name, new_folder, new_name):
        old, new = _joined(call, old_folder, old_name), _joined(call, new_folder, new_name)
        if old.is_relative_to(self._root / "runs") and not self._is_modelled(old):
            self._moved_aside.add(new)  # as a folder is, in the course of its removal
        if self._is_modelled(old) != self._is_modelled(new):
            raise _unmodelled(call, "it moves a name into or out of the simulated folder")
        if not self._is_modelled(old):
            return
        node = self._node(call, old)
        if old.parent == new.parent:
            self._name(call, old.parent, {old.name: None, new.name: node})
        else:  # each folder is synced alone, so a cut can leave both names, or neither
            self._name(call, old.parent, {old.name: None})
            self._name(call, new.parent, {new.name: node})

    def _on_mkdir(self, call, name, _mode):
        self._on_mkdirat(call, "", name)

    def _on_unlink(self, call, name):
        self._on_unlinkat(call, "", name)

    _on_rmdir = _on_unlink

    def _on_rename(self, call, old, new):
        self._on_renameat(call, "", old, "", new)

    def _on_symlinkat(self, call, _target, folder, name):
        if self._is_modelled(_joined(call, folder, name)):
            raise _unmodelled(call, "it makes a link")

    def _on_symlink(self, call, target, name):
        self._on_symlinkat(call, target, "", name)

    def _on_bind(self, call, *address):
        if self._is_modelled(_path(address[2])):
            raise _unmodelled(call, "it makes a socket")

    def _on_mmap(self, call, _address, _bytes, _protection, flags, fd, _offset):
        if "MAP_SHARED" in flags and self._is_modelled(_path(fd)):
            raise _unmodelled(call, "writes to memory cannot be traced")

    def _on_ioctl(self, call, fd, request, *_):
        if request not in _HARMLESS_IOCTLS and self._is_modelled(_path(fd)):
            raise _unmodelled(call, f"it asks for {request}")

    def _is_modelled(self, path):
        is_skipped = path.parent == self._root and path.name in _SKIPPED
        if not path.is_relative_to(self._root) or is_skipped:
            return False
        if not self._moved_aside.isdisjoint((path, *path.parents)):
            return False
        parts = path.relative_to(self._root).parts
        return not (parts[:1] == ("runs",) and parts[2:3] in _OF_THE_WORKER)

    def _opened(self, call, fd):
        if not self._is_modelled(path := _path(fd)):
            return None
        if "deleted" in fd:
            raise _unmodelled(call, "its file has no name")
        return self._node(call, path)

    def _node(self, call, path):
        node = ROOT
        for name in path.relative_to(self._root).parts:
            if (node := self._names[node].get(name)) is None:
                raise _unmodelled(call, f"no traced call made {path}")
        return node

    def _add(self, call, path):
        node = next(self._numbers)
        self._name(call, path.parent, {path.name: node})
        return node

    def _name(self, call, folder, names):
        node = self._node(call, folder)
        merged = self._names[node] | names
        self._names[node] = {name: inner for name, inner in merged.items() if inner}
        self.disk.changes.append(Naming(node, call.started, call.finished, names))

    def _write(self, call, node, offset, argument):
        data = decode(argument)[: int(call.result)]
        if len(data) < int(call.result):
            raise _unmodelled(call, "strace cut its data short")
        if data:
            self._sizes[node] = max(self._sizes[node], offset + len(data))
            self.disk.changes.append(Write(node, call.started, call.finished, offset, data))

    def _resize(self, call, node, size):
        if size != self._sizes[node]:
            self._appending.discard(node)
        self._sizes[node] = size
        self.disk.changes.append(Resize(node, call.started, call.finished, size))


def _path(argument):
    return Path(os.fsdecode(decode(argument)))


def _joined(call, folder, name):
    path = _path(folder or call.cwd) / _path(name)
    if not path.is_absolute():
        raise _unmodelled(call, f"the folder of {path} is unknown")
    return path.parent.resolve() / path.name


def _unmodelled(call, why):
    return SimulatorError(f"cannot model {call.name} at line {call.started + 1}: {why}")


def _differences(ours, real, path):
    if isinstance(ours, dict) and isinstance(real, dict):
        for name in sorted({*ours, *real}):
            yield from _differences(ours.get(name), real.get(name), path / name)
    elif ours != real:
        yield str(path)
