"""Finds the files that a path stands for, and reads them within the limits."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Fingerprint
from persona_tasks.features.learning.contract.transfer import Format
from persona_tasks.features.learning.files.entries import File
from persona_tasks.home import Home
from persona_tasks.runner.files import open_in_workspace
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.text import as_utf8, size

MAX_BYTES = 32 * MIB
MAX_FILES = 500


@dataclass(frozen=True)
class Source:
    format: Format
    files: list[File]  # a skill's first is its SKILL.md
    notes: list[str] = field(default_factory=list)

    def redacted(self, redactor: Redactor) -> Self:
        files = [replace(each, content=redactor.redact(each.content)) for each in self.files]
        return replace(self, files=files)


def read(path: Path, home: Home) -> Source:
    try:
        if not path.is_dir():
            by_name: Format = "skill" if path.name.lower() == "skill.md" else "evo-memory"
            form: Format = "bundle" if path.suffix.lower() == ".json" else by_name
            return Source(form, _read_all(path.parent, [path], home))
        return _read_folder(path, home)
    except OSError as error:
        problem = (
            f"Cannot read {as_utf8(error.filename or path)} ({error.strerror}). Check the path."
        )
        raise TaskError(Code.INVALID, problem) from None


def _read_folder(folder: Path, home: Home) -> Source:
    inside = {each.name.lower(): each for each in folder.iterdir()}
    # evo-memory is a skill itself, and then its SKILL.md holds its own rules and no lessons.
    if "skill.md" in inside and "principles.md" not in inside:
        paths, notes = _skill_files(folder)
        paths = list(dict.fromkeys([inside["skill.md"], *paths]))
        return Source("skill", _read_all(folder, paths, home), notes)
    paths = [inside["principles.md"]] if "principles.md" in inside else []
    patterns = folder if folder.name.lower() == "patterns" else inside.get("patterns")
    if patterns and patterns.is_dir():
        found = sorted(each for each in patterns.iterdir() if each.suffix.lower() == ".md")
        paths += [each for each in found if each.name[0] != "." and each.stem.lower() != "index"]
    if not paths:
        raise TaskError(
            Code.INVALID,
            "That folder has no principles.md, patterns/*.md or SKILL.md. Name another, or a file.",
        )
    return Source("evo-memory", _read_all(folder, list(dict.fromkeys(paths)), home))


def _skill_files(folder: Path) -> tuple[list[Path], list[str]]:
    """A link could lead anywhere, and a hidden file such as .env is no part of a skill."""
    paths, notes, pending, seen = [], [], [folder], 0
    while pending:
        for each in sorted(pending.pop().iterdir()):
            _refuse_too_many(seen := seen + 1)
            if each.name[0] == "." or each.is_symlink() or not (each.is_dir() or each.is_file()):
                name = as_utf8(each.relative_to(folder))
                notes.append(f"{name} is hidden, a link or no regular file, and is not archived.")
            elif each.is_dir():
                pending.append(each)
            else:
                paths.append(each)
    return paths, notes


def _read_all(folder: Path, paths: list[Path], home: Home) -> list[File]:
    _refuse_too_many(len(paths))
    _refuse_too_large(sum(each.stat().st_size for each in paths))
    files, room = [], MAX_BYTES
    for path in paths:
        name = as_utf8(path.relative_to(folder))
        try:
            fd, _ = open_in_workspace(Path("/"), str(path), home)
        except TaskError:
            problem = f"{name} is no readable, regular file outside the archive's home. Check it."
            raise TaskError(Code.INVALID, problem) from None
        with open(fd, "rb") as file:
            content, found = file.read(room + 1), os.fstat(fd)
        room -= len(content)
        _refuse_too_large(MAX_BYTES - room)  # it may have grown meanwhile
        modified_at = found.st_mtime_ns // 1_000_000
        fingerprint = Fingerprint(len(content), modified_at, found.st_dev, found.st_ino)
        files.append(File(name, content, fingerprint))
    return files


def _refuse_too_many(count: int) -> None:
    if count > MAX_FILES:
        raise TaskError(
            Code.INVALID, f"An import takes at most {MAX_FILES} files and folders. Name fewer."
        )


def _refuse_too_large(total: int) -> None:
    if total > MAX_BYTES:
        raise TaskError(
            Code.INVALID, f"An import takes at most {size(MAX_BYTES)}. Import it in parts."
        )
