"""Writes a copy's patch, once its worker has ended.

Git never sees the copy's own repository. So commits and uncommitted work come out alike, and
nothing that a worker did to its `.git` matters.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import IO

from persona_tasks.runner.copies.folder import CopyFolder
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches import reading, stored
from persona_tasks.runner.patches.comparing import Comparison
from persona_tasks.runner.patches.stored import About, BasesWriter, Version
from persona_tasks.system import git
from persona_tasks.system.disk import remove_tree, replacing
from persona_tasks.system.git import BareRepository
from persona_tasks.system.redaction import Redactor, Secrets
from persona_tasks.system.text import as_utf8

_MOST_NAMES, _NAME_CHARS = 10, 120
_DIFF = ("diff-tree", "--patch", "--binary", "--full-index", "old", "new")


def make(folder: RunFolder, secrets: Secrets) -> None:
    """Write the run's `patch` and `bases`. This can be repeated."""
    copy, temp = folder.copy, folder.copy.path / "git"
    copy.move_back()
    if copy.tree.is_symlink() or not copy.tree.is_dir():  # its worker removed all of it
        remove_tree(copy.tree)
        copy.tree.mkdir()
    copy.tree.chmod(0o700)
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
        self._tree, self._manifest, self._repository = copy.tree, copy.manifest(), repository
        self._comparison = Comparison(copy, start, repository.path)
        self._redactor = redactor
        self._with_secret: set[str] = set()
        self._has_odd_name = False
        self._attributes = bytearray()

    def write(self, diff: IO[bytes], bases: IO[bytes]) -> None:
        repository, comparison, writer = self._repository, self._comparison, BasesWriter(bases)

        def old_versions() -> Iterator[tuple[str, Version]]:
            for path, version in self._cleaned(comparison.old_versions()):
                writer.add(path, version)
                yield path, version

        stored.commit(repository, "new", self._cleaned(comparison.new_versions()))
        stored.commit(repository, "old", old_versions())
        (repository.path / "info/attributes").write_bytes(self._attributes)
        repository.run("config", "core.quotePath", str(self._has_odd_name))
        # `git apply` cannot rename a link into a folder of the link's own name.
        has_new_folder = any((self._tree / path).is_dir() for path in comparison.replaced)
        repository.run(*_DIFF, "--no-renames" if has_new_folder else "--find-renames", into=diff)
        redacted, count = self._redactions(diff)
        clean, manifest = self._redactor.text, self._manifest
        names = [clean(as_utf8(each))[-_NAME_CHARS:] for each in sorted(comparison.left_out)]
        if len(names) > _MOST_NAMES:
            names[_MOST_NAMES:] = [f"and {len(names) - _MOST_NAMES} more"]
        already = list(map(clean, manifest.already_there))
        writer.finish(About(clean(manifest.prefix), redacted, count, names, already))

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
