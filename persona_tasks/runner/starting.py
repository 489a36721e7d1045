"""Starts a task's runner on this machine: its copy, its folders, its sandbox. Methods block."""

import fcntl
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from persona_tasks.contract.records import Receipt
from persona_tasks.home import Home
from persona_tasks.runner import scratch, sessions, temp_link
from persona_tasks.runner.checks.preparing import check_spec, checker_for
from persona_tasks.runner.control import Runners
from persona_tasks.runner.copies import isolating, relocating, showing
from persona_tasks.runner.folder import RunFolder, Session, Spec
from persona_tasks.runner.identity import RUNNER_MODULE
from persona_tasks.runner.patches.applying import Application
from persona_tasks.runner.private_home import PrivateHome
from persona_tasks.runner.sandbox import bounds, enforcing, planning
from persona_tasks.runner.sandbox.plan import Plan
from persona_tasks.runner.user_tools import places
from persona_tasks.runner.worker import ProgramWorker, Worker
from persona_tasks.system import disk, git, variables
from persona_tasks.system.redaction import Secrets


class Prepared(NamedTuple):
    receipt: Receipt
    worker: Worker
    private: PrivateHome
    session: Session | None  # the one that a follow-up continues


class Starter:
    """Each method takes a resolved worker."""

    def __init__(self, home: Home, *, settings_home: Home | None = None) -> None:
        """`settings_home` has `config.toml` and `keys.env`, if `home` holds only runs."""
        self._home = home
        self._settings_home = settings_home or home
        self._runners = Runners(home)

    def refuse_unfit(self, receipt: Receipt, worker: Worker) -> None:
        """Refuse a task that could not be run as it asks."""
        worker.model_for(receipt.model)
        worker.cap_for(receipt.max_cost_usd)
        workspace, home = self._runners.workspace(receipt), self._settings_home
        goes_on = bool(receipt.isolate and receipt.earlier_task_id)
        bounds.check_task(worker, workspace, receipt.read_only, home, has_earlier_copy=goes_on)
        if receipt.isolate:
            git.program()
        if receipt.check:
            checker_for(worker, receipt, home)

    def take_copy(
        self,
        receipt: Receipt,
        worker: Worker,
        patch: Application | None,
        go_on: Callable[[], object],
    ) -> None:
        """For an isolated task. `patch` is the one to start with, and `go_on` may raise."""
        folder = self._made_folder(receipt.task_id)
        if folder.copy.is_whole and not folder.copy.manifest().may_be_torn:
            return
        self.refuse_unfit(receipt, worker)
        source = isolating.source_for(worker, self._runners.workspace(receipt), self._settings_home)
        if receipt.parent_task_id:
            earlier = self._runners.folder(receipt.parent_task_id).copy
            isolating.take_further(source, earlier, folder.copy, self._home.copies)
        else:
            place = self._home.copies / receipt.task_id
            isolating.take_fresh(source, folder.copy, place, patch, go_on)

    def prepare(self, receipt: Receipt, worker: Worker) -> Prepared:
        """Make the run's folders."""
        folder, workspace = self._made_folder(receipt.task_id), self._runners.workspace(receipt)
        for each in (folder, folder.check) if receipt.check else (folder,):
            for path in (each.path, each.worker, each.home, each.temp, each.cache):
                path.mkdir(mode=0o700, exist_ok=True)
        if receipt.workspace is None:
            self._home.scratch.mkdir(mode=0o700, exist_ok=True)
            workspace.mkdir(mode=0o700, exist_ok=True)
        session = None
        if receipt.parent_task_id:
            session = sessions.copy_session(self._runners.folder(receipt.parent_task_id), folder)
            scratch.keep_copy(self._home, receipt.task_id, workspace, self._runners.is_at_work)
        private = PrivateHome(folder.home, folder.cache)
        if isinstance(worker, ProgramWorker):
            places.prepare_home(private)
        worker.prepare_home(private)
        return Prepared(receipt, worker, private, session)

    def start(self, prepared: Prepared, prompt: str, spool_bytes: int, secrets: Secrets) -> None:
        """Spawn the runner."""
        receipt, worker, _, session = prepared
        folder, limit = self._runners.folder(receipt.task_id), worker.timeout_seconds
        workspace, environment, check = self._runners.workspace(receipt), worker.env, None
        self.refuse_unfit(receipt, worker)
        if receipt.check:
            check = check_spec(worker, receipt, workspace, self._settings_home, folder.check)
        if receipt.isolate:
            manifest = folder.copy.manifest()
            workspace = manifest.workspace
            environment = relocating.relocated_variables(environment, manifest)
            if not manifest.is_mounted:
                folder.copy.move_to(Path(manifest.place))
        spec = Spec(
            worker=worker,
            prompt=prompt,
            workspace=str(workspace),
            environment={"HOME": str(folder.home)} | temp_link.variables(folder) | environment,
            timeout_seconds=min(receipt.timeout_seconds or limit, limit),
            spool_bytes=spool_bytes,
            sandbox=self._plan(prepared, folder),
            check=check,
            secrets=secrets | worker.secrets(),
            resumed_session_id=session.session_id if session else None,
            earlier_cost_usd=session.cost_usd if session else 0,
            model=worker.model_for(receipt.model),
            max_cost_usd=worker.cap_for(receipt.max_cost_usd),
            is_replay=receipt.recording is not None,
        )
        _spawn(spec, folder)

    def _plan(self, prepared: Prepared, folder: RunFolder) -> Plan | None:
        receipt, worker, private, _ = prepared
        if not (isinstance(worker, ProgramWorker) and worker.is_confined):
            return None
        workspace, home = self._runners.workspace(receipt), self._settings_home
        read_only = (".",) if worker.changes_nothing else receipt.read_only
        if receipt.isolate:
            plan = planning.plan_around(worker, workspace, home, folder, private)
            showing.show_to_worker(plan, folder, read_only, home.path)
        else:
            plan = planning.plan_for(worker, workspace, read_only, home, folder, private)
        enforcing.prepare(plan, folder)
        return plan

    def _made_folder(self, task_id: str) -> RunFolder:
        folder = self._runners.folder(task_id)
        for path in (self._home.runs, folder.path):
            path.mkdir(mode=0o700, exist_ok=True)
        for path in (folder.lock, folder.log):
            path.touch(0o600)
        disk.sync_folder(folder.path)
        disk.sync_folder(self._home.runs)
        return folder


def _spawn(spec: Spec[Worker], folder: RunFolder) -> None:
    message = json.dumps(msgspec.to_builtins(spec)).encode()  # a path need not be UTF-8
    with folder.lock.open("rb") as lock, folder.log.open("ab") as log:
        # The runner inherits this lock, so there is no instant when it lives without it.
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        runner = subprocess.Popen(
            [sys.executable, "-P", "-m", RUNNER_MODULE, folder.path],
            cwd=folder.path,
            env=variables.own(variables.PYTHON),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[lock.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=runner.communicate, args=[message], daemon=True).start()
