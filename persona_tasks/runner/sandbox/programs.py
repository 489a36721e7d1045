"""Finds the files that a worker's program needs, for when they lie in a hidden folder."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from persona_tasks.system import variables
from persona_tasks.system.paths import real

_NAMING_PATHS = {
    *variables.BASIC,
    *variables.PYTHON,
    *variables.NETWORK,
    *variables.TOOLCHAINS,
    *variables.TOOL_SETTINGS,
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
} - {"HOME"}
_BESIDE_PROGRAMS = ("lib", "libexec", "conda-meta")
_SHEBANG = re.compile(rb"#![ \t]*(/\S+)")


def files_of(program: Path) -> list[Path]:
    """The program, and the interpreter that its first line names."""
    if not (program.is_file() and os.access(program, os.R_OK)):
        return [program]
    with program.open("rb") as file:
        shebang = _SHEBANG.match(file.readline(4096))
    return [program, Path(os.fsdecode(shebang[1]))] if shebang else [program]


def named_in(words: list[str]) -> list[Path]:
    """The files and folders among a command's arguments, also after `--option=`."""
    paths = (word.partition("=")[2] if word.startswith("-") else word for word in words)
    return [Path(path) for path in paths if os.path.isabs(path) and os.path.exists(path)]


def named_by(environment: Mapping[str, str]) -> list[Path]:
    values = (environment[name] for name in sorted(_NAMING_PATHS.intersection(environment)))
    return named_in([part for value in values for part in value.split(os.pathsep)])


def surroundings(path: Path) -> Iterator[list[Path]]:
    """For the path and for where it leads: its installation, its folder and itself."""
    for each in dict.fromkeys((path, real(path))):
        folder = each if each.is_dir() else each.parent
        yield [_installation(folder), folder, each]


def _installation(folder: Path) -> Path:
    if "node_modules" in folder.parts:
        return Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    has_more = any(os.path.isdir(folder.parent / name) for name in _BESIDE_PROGRAMS)
    return folder.parent if folder.name in ("bin", "shims") and has_more else folder
