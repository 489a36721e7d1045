"""What users install is what the package imports, under licences that ask nothing of them."""

import ast
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
MAX_BYTES = 30 * 2**20  # of one library; compiled ones, such as zstandard, come nearest


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def imported_modules():
    for path in (ROOT / "persona_tasks").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def with_their_own(requirements):
    """The names of all that installing these brings, on this platform."""
    pending, seen = list(map(Requirement, requirements)), set()
    while pending:
        wanted = pending.pop()
        for extra in ("", *wanted.extras):
            if (key := (canonicalize_name(wanted.name), extra)) not in seen:
                seen.add(key)
                needs = map(Requirement, metadata.requires(wanted.name) or ())
                pending += [e for e in needs if not e.marker or e.marker.evaluate({"extra": extra})]
    return {name for name, _ in seen}


def test_the_declared_libraries_are_exactly_those_imported():
    modules = set(imported_modules()) - sys.stdlib_module_names - {"persona_tasks"}
    providers = metadata.packages_distributions()
    imported = names(name for module in modules for name in providers.get(module, [module]))
    assert imported == names([*PROJECT["dependencies"], *EXTRAS["temporal"]])


def test_the_lock_holds_only_names_and_versions_and_pins_all_that_users_install():
    lines = (ROOT / "requirements.lock").read_text().splitlines()
    pins = [line for line in lines if not line.startswith("#")]
    assert [pin for pin in pins if not re.fullmatch(r"[a-z0-9-]+==[\w.]+", pin)] == []
    assert with_their_own(PROJECT["dependencies"]) - names(pins) == set()
    locked = dict(pin.split("==") for pin in pins)
    for each in map(Requirement, [*PROJECT["dependencies"], *EXTRAS["temporal"], *EXTRAS["dev"]]):
        assert locked[canonicalize_name(each.name)] in each.specifier, each


def test_nothing_that_users_install_is_under_the_gpl():
    def licence(name):
        found = metadata.metadata(name)
        stated = [found.get("License-Expression", ""), found.get("License", "").partition("\n")[0]]
        return " ".join([*stated, *found.get_all("Classifier", [])])

    installed = with_their_own(PROJECT["dependencies"])
    assert [name for name in installed if re.search("GPL|General Public", licence(name))] == []


def test_no_library_that_users_install_is_huge():
    def size(name):
        return sum(file.size or 0 for file in metadata.files(name))

    installed = with_their_own(PROJECT["dependencies"])
    assert [name for name in installed if size(name) > MAX_BYTES] == []
