"""Gives a worker its caller's toolchains, without letting them choose its program."""

import os
import re
import shutil
from collections.abc import Mapping

import msgspec

from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.system.variables import TOOL_SETTINGS, TOOLCHAINS

_ENV_SHEBANG = re.compile(rb"#![ \t]*\S*/env[ \t]+(?:-S[ \t]+)?([^\s=-][^\s=]*(?:[ \t][^\n]*)?)\n")


def give(worker: Worker, callers: Mapping[str, str], *, fixed: Mapping[str, str]) -> Worker:
    """A resolved worker with the caller's toolchains. The operator's `fixed` variables win."""
    if not (isinstance(worker, ProgramWorker) and callers):
        return worker
    others = {name: value for name, value in worker.env.items() if name not in TOOLCHAINS}
    chosen = {name: worker.env[name] for name in TOOLCHAINS if name in fixed}
    chosen |= {
        name: worker.env[name]
        for name in TOOL_SETTINGS
        if name in worker.env and name in (*fixed, *worker.pass_env)
    }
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
