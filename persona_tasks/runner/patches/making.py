"""Compares a copy with its start, once its worker has ended, and writes the patch.

Git never sees the copy's own repository. So commits and uncommitted work come out alike, and
nothing that a worker did to its `.git` matters.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.runner.copies.folder import CopyFolder, Manifest, Started, git_mode
from persona_tasks.runner.copies.ignoring import Ignored
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches import reading, stored
from persona_tasks.runner.patches.stored import About, BasesWriter, Version
from persona_tasks.system import git
from persona_tasks.system.disk import remove_tree, replacing
from persona_tasks.system.git import BareRepository
from persona_tasks.system.redaction import Redactor, Secrets
from persona_tasks.system.text import as_utf8
from persona_tasks.system.walking import Entry, walk

MOST_CHANGED_BYTES = 256 * MIB

_DIFF = ("diff-tree", "--patch", "--binary", "--full-index", "old", "new")


def make(folder: RunFolder, secrets: Secrets) -> None:
    """Write the run's `patch` and `bases`. This can be repeated."""
    copy, temp = folder.copy, folder.copy.path / "git"
    copy.move_back()
    remove_tree(temp)
    try:
        with (
            copy.start.open("rb") as start,
            replacing(folder.patch) as diff_fd,  # it takes its name last
            replacing(folder.bases) as bases_fd,
            open(diff_fd, "r+b", closefd=False) as diff,
            open(bases_fd, "wb", closefd=False) as bases,
        ):
            _Making(copy, start, BareRepository(temp), Redactor(secrets)).write(diff, bases)
    finally:
        remove_tree(temp)


class _Making:
    def __init__(
        self, copy: CopyFolder, start: IO[bytes], repository: BareRepository, redactor: Redactor
    ) -> None:
        self._tree, self._start, self._repository = copy.tree, start, repository
        self._manifest: Manifest = copy.manifest()
        self._started, self._may_be_torn = copy.started(), self._manifest.may_be_torn
        self._redactor = redactor
        self._replaced: list[str] = []  # the paths whose earlier version is changed or gone
        self._changed_bytes = 0
        self._with_secret: set[str] = set()
        self._has_odd_name = False
        self._attributes = bytearray()

    def write(self, diff: IO[bytes], bases: IO[bytes]) -> None:
        repository, writer = self._repository, BasesWriter(bases)

        def old_versions() -> Iterator[tuple[str, Version]]:
            for path, version in self._cleaned(map(self._old_version, self._replaced)):
                writer.add(path, version)
                yield path, version

        stored.commit(repository, "new", self._cleaned(self._new_versions()))
        stored.commit(repository, "old", old_versions())
        (repository.path / "info/attributes").write_bytes(self._attributes)
        repository.run("config", "core.quotePath", str(self._has_odd_name))
        # `git apply` cannot rename a link into a folder of the link's own name.
        has_new_folder = any((self._tree / path).is_dir() for path in self._replaced)
        repository.run(*_DIFF, "--no-renames" if has_new_folder else "--find-renames", into=diff)
        redacted, count = self._redactions(diff)
        writer.finish(About(self._redactor.text(self._manifest.prefix), redacted, count))

    def _new_versions(self) -> Iterator[tuple[str, Version]]:
        """Each file that differs from its start. It also finds what was replaced or deleted."""
        manifest, started = self._manifest, self._started
        tracked = {path for path, each in started.items() if each.offset is not None}
        compared = tracked | set(manifest.forced)
        folders = set(map(os.path.dirname, compared))
        folders |= {str(outer) for each in folders for outer in Path(each).parents}
        left_out = {*manifest.hidden, *manifest.layered, *manifest.shared}
        self._tree.chmod(stat.S_IRWXU)
        ignored = Ignored(self._tree, self._repository.path, is_confined=manifest.is_confined)

        def is_compared(entry: Entry) -> bool:
            if entry.name.lower() == ".git" or entry.path in left_out:
                return False
            if entry.path in ignored and entry.path not in (
                folders if entry.is_folder else compared
            ):
                return False
            _unlock(entry)
            if entry.is_folder:
                ignored.enter(entry.path)
            return True

        seen = set()
        for entry in walk(self._tree, is_compared):
            if entry.is_file or entry.is_link:
                seen.add(entry.path)
                if not ((before := started.get(entry.path)) and self._is_same(entry, before)):
                    self._replaced += [entry.path] if entry.path in tracked else []
                    self._count(entry.found.st_size)
                    content = b"".join(entry.pieces())
                    yield entry.path, Version(git_mode(entry.found.st_mode), content)
        self._replaced += sorted(tracked - seen)

    def _is_same(self, entry: Entry, before: Started) -> bool:
        found = entry.found
        if git_mode(found.st_mode) != before.mode:
            return False
        # A power cut can empty a file that the worker never touched.
        if (before.offset is None or self._may_be_torn) and found.st_mtime_ns == before.modified_ns:
            return True
        if before.offset is None:
            return entry.is_link
        if found.st_size != before.size:
            return False
        self._start.seek(before.offset)
        return all(piece == self._start.read(len(piece)) for piece in entry.pieces())

    def _old_version(self, path: str) -> tuple[str, Version]:
        before = self._started[path]
        self._count(before.size)
        self._start.seek(before.offset or 0)
        return path, Version(before.mode, self._start.read(before.size))

    def _count(self, size: int) -> None:
        self._changed_bytes += size
        if self._changed_bytes > MOST_CHANGED_BYTES:
            raise TaskError(
                Code.DOCUMENT_CAPACITY,
                f"The changed files hold over {MOST_CHANGED_BYTES // MIB} MiB.",
            )

    def _cleaned(self, versions: Iterable[tuple[str, Version]]) -> Iterator[tuple[str, Version]]:
        """Secrets go before git encodes a file. What is not UTF-8 counts as binary."""
        for path, (mode, content) in versions:
            count = self._redactor.count
            name = os.fsdecode(self._redactor.redact(os.fsencode(path)))
            content = self._redactor.redact(content)
            if self._redactor.count > count:
                self._with_secret.add(name)
            self._has_odd_name |= as_utf8(name) != name
            if b"\0" in content or content.decode(errors="ignore").encode() != content:
                pattern = "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", name)
                self._attributes += git.quoted(pattern) + b" -diff\n"
            yield name, Version(mode, content)

    def _redactions(self, diff: IO[bytes]) -> tuple[list[str], int]:
        """A secret far from a file's changes does no harm: a merge leaves the user's line alone."""
        paths, total = set(), 0
        diff.seek(0)
        for file in list(reading.files_of(diff)) if self._with_secret else ():
            if self._with_secret & {file.path, file.renamed_from}:
                diff.seek(file.start)
                if count := diff.read(file.end - file.start).count(b"[redacted:") or file.is_binary:
                    paths.add(file.path)
                    total += count
        return sorted(paths), total


def _unlock(entry: Entry) -> None:
    """A worker may have taken its user's rights away."""
    needed = stat.S_IRWXU if entry.is_folder else stat.S_IRUSR
    if not entry.is_link and entry.found.st_mode & needed != needed:
        os.chmod(entry.name, entry.found.st_mode | needed, dir_fd=entry.folder_fd)
