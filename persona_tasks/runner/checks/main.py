"""One attempt of a check, in a process that a runner starts and that ends all it leaves behind.

Its stdout is the check's output. Its verdict goes to a file, since a runner that also holds an
agent cannot count on getting its exit code.
"""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec import structs

from persona_tasks.contract.errors import TaskError
from persona_tasks.runner import temp_link
from persona_tasks.runner.checks.log import Verdict
from persona_tasks.runner.copies import relocating, showing, staleness, taking
from persona_tasks.runner.copies.folder import Manifest
from persona_tasks.runner.folder import CheckSpec, RunFolder
from persona_tasks.runner.sandbox import enforcing
from persona_tasks.runner.sandbox.plan import Command
from persona_tasks.system import disk
from persona_tasks.system.processes import descendants, end_all
from persona_tasks.system.walking import copy_layer, copy_tree

# The command comes on stdin, and is read whole so that no part of it can swallow the rest.
_SHELL = ("/bin/sh", "-c", 'export CHECKS="$HOME/checks" REPORT="$HOME/report"; eval "$(cat)"')


def main() -> None:
    worked = RunFolder(Path(sys.argv[1]))
    spec = msgspec.convert(json.load(sys.stdin.buffer), CheckSpec)
    disk.adopt_orphans()
    try:
        verdict = _run(spec, _prepare(spec, worked))
    except TaskError as error:
        verdict = Verdict(problem=error.message)
    except OSError as error:
        verdict = Verdict(problem=f"The check could not be started ({error.strerror}).")
    end_all(descendants)
    worked.check.end.write_bytes(msgspec.json.encode(verdict))


def _prepare(spec: CheckSpec, worked: RunFolder) -> Command:
    folder, plan = worked.check, spec.sandbox
    _renew_home(spec, worked)
    manifest = _take_copy(spec, worked)
    environment = relocating.relocated_variables(spec.environment, manifest)
    if plan is None:
        return Command(list(_SHELL), environment, str(manifest.workspace))
    showing.show_to_check(plan, folder.copy, manifest, spec.read_only, Path(spec.home))
    enforcing.prepare(plan, folder)
    return enforcing.command(plan, folder, _SHELL, environment, str(manifest.workspace))


def _renew_home(spec: CheckSpec, worked: RunFolder) -> None:
    """Each attempt gets the home that the daemon prepared, and the packages that the worker got."""
    folder = worked.check
    prepared = folder.path / "prepared"
    if not prepared.exists():
        folder.worker.rename(prepared)
    for path in (folder.worker, folder.layers):
        disk.remove_tree(path)
    copy_tree(prepared, folder.worker)
    folder.report.rename(folder.home / "report")
    temp_link.variables(folder)
    for name in spec.caches:
        if (worked.cache / name).is_dir() and not (worked.cache / name).is_symlink():
            copy_tree(worked.cache / name, folder.cache / name)
        if (upper := worked.layers / name / "upper").exists():
            copy_layer(upper, folder.layers / name / "upper")


def _take_copy(spec: CheckSpec, worked: RunFolder) -> Manifest:
    copy, source = worked.check.copy, spec.source
    if not worked.copy.is_whole:
        return taking.take(source, copy, copy.tree)
    workers = worked.copy.manifest()
    if workers.is_mounted:
        manifest = taking.clone(worked.copy, copy, with_start=False)
        staleness.outdate_users_builds(copy, manifest, worked.copy.started())
        return manifest
    source = structs.replace(source, top=workers.place, workspace=str(workers.workspace), hidden=[])
    moved = taking.take(source, copy, copy.tree)
    return structs.replace(moved, top=workers.top, shared=workers.shared | moved.shared)


def _run(spec: CheckSpec, command: Command) -> Verdict:
    done = subprocess.run(
        command.arguments,
        cwd=command.cwd,
        env=command.environment,
        pass_fds=command.descriptors,
        input=spec.command.encode(),
        stderr=subprocess.STDOUT,
        start_new_session=True,  # so that its `kill 0` spares this process
    )
    if done.returncode == 1 and command.never_reached_worker():
        return Verdict(problem="The check could not be started in its sandbox. Read its output.")
    return Verdict(done.returncode if done.returncode >= 0 else 128 - done.returncode)


if __name__ == "__main__":
    main()
