"""Points a moved copy's virtual environments and variables at the copy, not at the project."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from persona_tasks.contract.errors import Code, TaskError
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
        mode = path.stat().st_mode
        path.unlink()
        path.write_bytes(moved)
        path.chmod(mode)


def relocated_link(link: str, target: str, top: str, place: str) -> str:
    """A link leads to the copy if it led into the project, and else to where it led before."""
    reached = Path(os.path.normpath(Path(top, link).parent / target))
    if not reached.is_relative_to(top):
        return str(reached)
    climbs = os.path.normpath(Path(link).parent / target).split("/")[0] in ("", "..")
    return str(place / reached.relative_to(top)) if climbs else target


def relocated_variables(given: Mapping[str, str], manifest: Manifest) -> dict[str, str]:
    def moved(path: str) -> str:
        folder = real(path) if os.path.isabs(path) else Path(path)
        if not folder.is_relative_to(manifest.top):
            return path
        return str(manifest.place / folder.relative_to(manifest.top))

    names = () if manifest.is_mounted else (*TOOLCHAINS, "PYTHONPATH")
    return {
        name: os.pathsep.join(map(moved, value.split(os.pathsep))) if name in names else value
        for name, value in given.items()
    }


def refuse_outer_venv(environment: Mapping[str, str], top: Path) -> None:
    """Its editable install would have the tests in a moved copy test the live project."""
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if name not in environment or (venv := real(environment[name])).is_relative_to(top):
            continue
        if any(_mention_of(str(top)).search(text) for _, text in _texts(venv, _EDITABLE)):
            raise TaskError(
                Code.WORKSPACE,
                f"The environment in {name} lies outside the project and imports from it, so "
                "tests in a copy would test the live files. Move it into the project, or choose "
                "a worker that is in the sandbox on Linux.",
            )


def _mention_of(top: str) -> re.Pattern[bytes]:
    return re.compile(rb"(?<![\w./-])%b(?![\w.-])" % re.escape(os.fsencode(top)))


def _texts(venv: Path, patterns: tuple[str, ...]) -> Iterator[tuple[Path, bytes]]:
    for path in {path for pattern in patterns for path in venv.glob(pattern)}:
        is_small_file = real(path) == path and path.is_file() and path.stat().st_size < MIB
        if is_small_file and b"\0" not in (content := path.read_bytes()):
            yield path, content
