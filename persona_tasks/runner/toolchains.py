"""The caller's PATH and active environments, which go with its task to a local worker."""

import json
import os
import re
import shutil
from collections.abc import Mapping

import msgspec

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.wire import convert
from persona_tasks.settings import FixtureWorker, Text, Worker
from persona_tasks.system.variables import TOOLCHAINS

HEADER = "persona-tasks-environment"

_ENV_SHEBANG = re.compile(rb"#![ \t]*\S*/env[ \t]+(?:-S[ \t]+)?([^\s=-][^\s=]*(?:[ \t][^\n]*)?)\n")


def header() -> dict[str, str]:
    """This process's own, as a request's header."""
    found = {name: os.environb.get(name.encode()) for name in TOOLCHAINS}
    texts = {name: value.decode(errors="replace") for name, value in found.items() if value}
    return {HEADER: json.dumps(texts)} if "PATH" in texts else {}


def from_header(value: str | None) -> dict[str, str]:
    try:
        given = convert(msgspec.json.decode(value or "{}"), dict[str, Text], f"Wrong {HEADER}")
    except msgspec.DecodeError:
        raise TaskError(Code.INVALID, f"The header {HEADER} must be a JSON object.") from None
    return {name: given[name] for name in TOOLCHAINS if name in given}


def give(worker: Worker, callers: Mapping[str, str], *, fixed: Mapping[str, str]) -> Worker:
    """A resolved worker with the caller's toolchains. The operator's `fixed` variables win."""
    if isinstance(worker, FixtureWorker) or not callers:
        return worker
    others = {name: value for name, value in worker.env.items() if name not in TOOLCHAINS}
    chosen = {name: worker.env[name] for name in TOOLCHAINS if name in fixed}
    interpreter = _interpreter(worker.command[0], worker.env.get("PATH"))
    return msgspec.structs.replace(
        worker, command=(*interpreter, *worker.command), env={**others, **callers, **chosen}
    )


def _interpreter(program: str, search_path: str | None) -> list[str]:
    """A script that begins `#!/usr/bin/env node` must not be run by the project's own node."""
    if not os.access(program, os.R_OK):  # then it is no script
        return []
    with open(program, "rb") as file:
        shebang = _ENV_SHEBANG.match(file.readline(256))
    if not shebang:
        return []
    name, *options = os.fsdecode(shebang[1]).split()
    found = shutil.which(name, path=search_path)
    return [os.path.abspath(found), *options] if found else []
