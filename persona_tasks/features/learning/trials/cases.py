"""Reads the owner's file of cases. Any mistake in it is named before anything runs."""

import functools
import os
import tomllib
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Annotated, Any

from msgspec import Meta, Struct

from persona_tasks.archive.store import Archive
from persona_tasks.contract.config import Seconds, convert_table
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.wire import PathText, TaskId
from persona_tasks.features.learning.contract.trials import Candidate, Case, Folder, Guidance, Setup
from persona_tasks.features.learning.trials import folders
from persona_tasks.system.paths import real
from persona_tasks.system.redaction import Redactor
from persona_tasks.system.text import as_utf8

_MAX_CASES = 100
_Text = Annotated[str, Meta(max_length=16_000)]


class _CaseEntry(Struct, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=64)]
    prompt: _Text = ""
    task: TaskId | None = None
    check: _Text
    folder: PathText | None = None
    regression: bool = False


class _File(Struct, frozen=True):
    case: list[dict[str, Any]] = []
    repeats: Annotated[int, Meta(ge=1, le=20)] = 3
    timeout_seconds: Seconds | None = None
    check_timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 60
    checks: PathText | None = None
    guidance_path: PathText | None = None


def load(
    path: str, candidate: Candidate, worker: str, archive: Archive, redactor: Redactor
) -> Setup:
    if not os.path.isabs(path):
        raise TaskError(Code.INVALID, "Give the absolute path of the file of cases.")
    file = real(path)
    try:
        if not file.is_file() or file.stat().st_size > MIB:
            raise ValueError("it is not a file of at most 1 MiB")
        listed = convert_table(
            redactor.within(tomllib.loads(file.read_text("utf-8-sig"))), _File, ""
        )
        return _setup(listed, file, candidate, worker, archive)
    except UnicodeError:
        problem = "it is not UTF-8 text"
    except RecursionError:
        problem = "it is nested too deeply"
    except OSError as error:
        problem = str(error.strerror)
    except ValueError as error:
        problem = str(error)
    raise TaskError(Code.INVALID, f"{path}: {as_utf8(problem)}. Nothing was run.")


def _setup(listed: _File, file: Path, candidate: Candidate, worker: str, archive: Archive) -> Setup:
    if not 0 < len(listed.case) <= _MAX_CASES:
        raise ValueError(f"case: write 1 to {_MAX_CASES} [[case]] tables")

    @functools.cache
    def fix(path: Path) -> Folder:
        if path.is_relative_to(archive.home.path) or archive.home.path.is_relative_to(path):
            raise ValueError("it overlaps the archive's home")
        return folders.fix(path)

    def folder(name: str | None, where: str) -> Folder | None:
        try:
            return fix(real(file.parent / os.path.expanduser(name))) if name else None
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None

    checks = folder(listed.checks, "checks")
    secret = [file, *([Path(checks.path)] if checks else [])]
    found: list[Case] = []
    for number, table in enumerate(listed.case, 1):
        where = f"case {table.get('name') or number!r}: "
        case = _case(convert_table(table, _CaseEntry, where), where, folder, archive)
        if any(case.name == each.name for each in found):
            raise ValueError(f"{where}name: an earlier case has it")
        if any((case.prompt, case.folder) == (each.prompt, each.folder) for each in found):
            raise ValueError(
                f"{where}prompt: an earlier case has it with the same folder. Use repeats"
            )
        if case.folder and any(each.is_relative_to(case.folder.path) for each in secret):
            raise ValueError(f"{where}folder: it holds the checks, which the worker must not see")
        found.append(case)
    skill = Path(str(candidate.path)).parent if candidate.target is Guidance.SKILL else None
    if skill and any(each.is_relative_to(skill) for each in secret):
        raise ValueError("the skill's folder holds the checks, which the worker must not see")
    return Setup(
        cases=tuple(found),
        repeats=listed.repeats,
        worker=worker,
        timeout_seconds=listed.timeout_seconds,
        check_timeout_seconds=listed.check_timeout_seconds,
        guidance_path=_guidance_path(listed.guidance_path, candidate),
        checks=checks,
        cases_path=str(file) if as_utf8(str(file)) == str(file) else None,
        skill_folder=folder(str(skill), "the skill's folder") if skill and skill.exists() else None,
    )


def _case(
    entry: _CaseEntry,
    where: str,
    folder: Callable[[str | None, str], Folder | None],
    archive: Archive,
) -> Case:
    if bool(entry.prompt.strip()) == bool(entry.task):
        raise ValueError(f"{where}prompt: give either it, or the id of a past task as task")
    if not entry.check.strip() or "\0" in entry.check:
        raise ValueError(f"{where}check: give a shell command that exits with 0 on success")
    prompt = entry.prompt
    if entry.task:
        try:
            reader = archive.task(entry.task).reader()
            prompt = reader.read(reader.document(0)).decode()
        except TaskError as error:
            raise ValueError(f"{where}task: {error.message.partition('. ')[0]}") from None
    return Case(
        name=entry.name,
        prompt=prompt,
        check=entry.check,
        folder=folder(entry.folder, f"{where}folder"),
        regression=entry.regression,
        task_id=entry.task,
    )


def _guidance_path(given: str | None, candidate: Candidate) -> str | None:
    """By default, where the file lies in its own project, which is where its agent finds it."""
    if candidate.path is None:
        return None
    if given is None:
        if candidate.target is Guidance.AGENTS:
            return "AGENTS.md"
        inside = PurePath(candidate.path).relative_to(str(candidate.project))
        is_found_there = inside.parts[0].startswith(".")
        name = PurePath(candidate.path).parent.name
        return str(inside) if is_found_there else f".agents/skills/{name}/SKILL.md"
    parts = PurePath(given).parts
    fewest = 2 if candidate.target is Guidance.SKILL else 1
    if os.path.isabs(given) or ".." in parts or len(parts) < fewest:
        raise ValueError(
            "guidance_path: give a path inside the workspace, and for a skill its folder"
        )
    return given
