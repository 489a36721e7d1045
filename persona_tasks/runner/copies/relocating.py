"""Points a moved copy's virtual environments and variables at the copy, not at the project."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from persona_tasks.contract.limits import MIB
from persona_tasks.runner.copies.folder import Manifest
from persona_tasks.system.paths import real
from persona_tasks.system.variables import TOOLCHAINS

VENV_MARK = "pyvenv.cfg"

_EDITABLE = tuple(
    f"lib/python*/site-packages/{name}" for name in ("*.pth", "*.egg-link", "*editable*.py")
)
_PYTHON_SHEBANG = re.compile(rb"#!(/[^\n]*/bin/(?:python|pypy)[\d.]*)\n")


def relocate_venv(venv: Path, top: str, place: str) -> None:
    for path, content in _texts(venv, (*_EDITABLE, "bin/*")):
        moved = _mention_of(top).sub(lambda _: os.fsencode(place), content)
        if moved == content:
            continue
        if shebang := _PYTHON_SHEBANG.match(moved):  # it could hold no space, nor a long path
            python = os.fsencode(shlex.quote(os.fsdecode(shebang[1])))
            start = b"#!/bin/sh\n'''exec' %b \"$0\" \"$@\"\n' '''\n" % python
            moved = start + moved[shebang.end() :]
        found = path.stat()
        path.unlink()
        path.write_bytes(moved)
        path.chmod(found.st_mode)
        os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))  # or it would count as changed


def relocated_link(link: str, target: str, top: str, place: str, *, is_ignored: bool) -> str:
    """A link into the project leads to the copy. One that leaves it is kept working if ignored."""
    reached = Path(os.path.normpath(Path(top, link).parent / target))
    if not reached.is_relative_to(top):
        return str(reached) if is_ignored else target
    climbs = os.path.normpath(Path(link).parent / target).split("/")[0] in ("", "..")
    return str(place / reached.relative_to(top)) if climbs else target


def relocated_variables(given: Mapping[str, str], manifest: Manifest) -> dict[str, str]:
    def moved(path: str) -> str:
        folder = real(path) if os.path.isabs(path) else Path(path)
        if not folder.is_relative_to(manifest.top):
            return path
        return str(manifest.place / folder.relative_to(manifest.top))

    if manifest.is_mounted:
        return dict(given)
    if imported := _imported_from_outside(given, manifest.top):
        paths = filter(None, (given.get("PYTHONPATH"), *imported))
        given = {**given, "PYTHONPATH": os.pathsep.join(paths)}
    names = (*TOOLCHAINS, "PYTHONPATH")
    return {
        name: os.pathsep.join(map(moved, value.split(os.pathsep))) if name in names else value
        for name, value in given.items()
    }


def _imported_from_outside(environment: Mapping[str, str], top: str) -> list[str]:
    """The project's folders that an editable install in a Python outside it imports from.

    On PYTHONPATH, their copies come first.
    """
    home, named = Path.home(), ("VIRTUAL_ENV", "CONDA_PREFIX")
    prefixes = {Path(each).parent for each in environment.get("PATH", "").split(os.pathsep)}
    prefixes |= {home / ".local", *(Path(environment[n]) for n in named if n in environment)}
    prefixes.update(Path(environment.get("PYENV_ROOT", home / ".pyenv")).glob("versions/*"))
    path_in_project = re.compile(_mention_of(top).pattern + rb"""[^\r\n'"]*""")
    found = set()
    for prefix in map(real, filter(Path.is_absolute, prefixes)):
        for file, text in () if prefix.is_relative_to(top) else _texts(prefix, _EDITABLE):
            mapped = text.partition(b"\nNAMESPACES")[0]  # those lie within the packages
            paths = map(os.fsdecode, path_in_project.findall(mapped))
            # A finder names each package, and the other files the folder that holds them.
            found |= set(map(os.path.dirname, paths) if file.suffix == ".py" else paths)
    return sorted(each for each in found if Path(each).is_relative_to(top))


def _mention_of(top: str) -> re.Pattern[bytes]:
    return re.compile(rb"(?<![\w./-])%b(?![\w.-])" % re.escape(os.fsencode(top)))


def _texts(venv: Path, patterns: tuple[str, ...]) -> Iterator[tuple[Path, bytes]]:
    for path in {path for pattern in patterns for path in venv.glob(pattern)}:
        is_small_file = real(path) == path and path.is_file() and path.stat().st_size < MIB
        if is_small_file and b"\0" not in (content := path.read_bytes()):
            yield path, content
