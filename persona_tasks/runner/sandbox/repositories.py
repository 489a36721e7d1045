"""Reads a git repository's layout from its files. Git itself would obey what a worker wrote."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from persona_tasks.contract.limits import MIB
from persona_tasks.system.paths import real

_SECTION = re.compile(r'\[([a-z]+)(?: "[^"\\]*")?\]', re.I)
_SETTING = re.compile(r"([a-z]+) *= *([^\\\r]*)", re.I)
# What `git init`, `clone`, `remote add` and `submodule add` write. None of it starts a program.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks"
    r"|precomposeunicode|autocrlf|worktree|sparsecheckout(cone)?)|user\.(name|email)"
    r"|remote\.(url|fetch|tagopt|promisor|partialclonefilter)|branch\.(remote|merge)"
    r"|submodule\.(url|active)|extensions\.(objectformat|refstorage|worktreeconfig)"
    r"|(commit|tag)\.gpgsign|init\.defaultbranch"
)


class Repository(NamedTuple):
    top: Path
    git_folder: Path  # for a linked worktree, the one that all worktrees share


def around(workspace: Path, ceiling: Path) -> Repository | None:
    """The repository that the workspace is part of, if its top lies below `ceiling`."""
    for top in (workspace, *workspace.parents):
        if ceiling.is_relative_to(top):
            return None
        if found := at(top):
            return found
        if os.path.lexists(top / ".git") and not has_git_folder(top):
            return None
    return None


def at(top: Path) -> Repository | None:
    if has_git_folder(top):
        return Repository(top, top / ".git") if (top / ".git/HEAD").exists() else None
    return _linked(top) if os.path.lexists(top / ".git") else None


def own_git_folder(top: Path) -> Path:
    """The one with this working folder's index and HEAD."""
    if has_git_folder(top):
        return top / ".git"
    return real(top / text_of(top / ".git").removeprefix("gitdir:").strip())


def has_git_folder(top: Path) -> bool:
    return (top / ".git").is_dir() and not (top / ".git").is_symlink()


def _linked(top: Path) -> Repository | None:
    """An earlier worker could have written the `.git` file, so its target must point back."""
    target = own_git_folder(top)
    if target.is_relative_to(top):
        return None
    points_back = real(target / text_of(target / "gitdir").strip()) == top / ".git"
    if points_back and target.parent.name == "worktrees":
        return Repository(top, target.parent.parent)
    is_submodule = top in (real(target / path) for path in values_of("worktree", target / "config"))
    return Repository(top, target) if is_submodule else None


def is_git_folder(folder: Path, names: set[str]) -> bool:
    return folder.name == ".git" or ("HEAD" in names and bool(names & {"objects", "commondir"}))


def text_of(path: Path) -> str:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with path.open("rb") as file:
        return os.fsdecode(file.read(MIB)).replace("\0", "")


def values_of(key: str, config: Path) -> Iterator[str]:
    """The values of the settings with that name, in any section."""
    for found in re.finditer(rf'(?im)^\s*{key}\s*=\s*"?([^"#;\n]*)', text_of(config)):
        yield os.path.expanduser(found[1].strip())


def is_harmless_config(config: Path, workspace: Path) -> bool:
    """Only a file that is plainly so passes."""
    section, text = "", text_of(config)
    for line in filter(None, (line.strip(" \t") for line in text.split("\n"))):
        if found := _SECTION.fullmatch(line):
            section = found[1]
        elif not (found := _SETTING.fullmatch(line)) or not _HARMLESS.fullmatch(
            f"{section}.{found[1]}".lower()
        ):
            return False
    worktrees = (real(config.parent / path) for path in values_of("worktree", config))
    is_whole = len(os.fsencode(text)) == config.lstat().st_size
    return is_whole and all(path.is_relative_to(workspace) for path in worktrees)
