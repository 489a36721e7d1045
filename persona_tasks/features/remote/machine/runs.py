"""A machine's own runs: the same runner and folders as the daemon's, and its own settings."""

import os
import time
from pathlib import Path

from msgspec import structs

from persona_tasks.contract.errors import Code, TaskError, storage_error
from persona_tasks.contract.records import Ending, Receipt
from persona_tasks.contract.terms import Provenance
from persona_tasks.features.remote.contract import Assignment, FileErrand, PatchErrand, Place
from persona_tasks.home import Home
from persona_tasks.runner import scratch
from persona_tasks.runner.control import Runners
from persona_tasks.runner.files import open_for_snapshot
from persona_tasks.runner.folder import RunFolder
from persona_tasks.runner.patches import making
from persona_tasks.runner.patches.applying import Applier
from persona_tasks.runner.starting import Starter
from persona_tasks.runner.worker import AgentWorker
from persona_tasks.settings import RemoteWorker, Settings
from persona_tasks.system.disk import sync_folder
from persona_tasks.system.redaction import Secrets
from persona_tasks.tasks.choice import choose_workspace
from persona_tasks.tasks.states import not_started

_MARK, _NO_PATCH = "undelivered", "no-patch"


class Runs:
    """Its methods block."""

    def __init__(self, settings: Settings, home: Home) -> None:
        self.own = Home(home.machine)
        self.runners = Runners(self.own)
        self.applier = Applier(self.own.applying, home)
        self._starter = Starter(self.own, settings_home=home)
        self.is_agent = {name: worker.is_agent for name, worker in settings.local_workers.items()}
        reaches = {name: worker.reach for name, worker in settings.local_workers.items()}
        self.reaches = {name: reach for name, reach in reaches.items() if reach}
        self.models = {
            name: worker.models
            for name, worker in settings.local_workers.items()
            if isinstance(worker, AgentWorker)
        }
        self._settings = settings
        self._home = home

    def folder(self, task_id: str) -> RunFolder:
        return RunFolder(self.own.runs / task_id)

    def undelivered(self) -> list[str]:
        return [path.parent.name for path in self.own.runs.glob(f"task-*/{_MARK}")]

    def intend(self, task_id: str) -> bool:
        """Before the claim, so that after any crash the machine can say that nothing started.

        False if the task has been here already.
        """
        folder = self.folder(task_id)
        if folder.path.exists():
            return False
        folder.path.mkdir(mode=0o700)
        for path in (folder.lock, folder.path / _MARK):
            path.touch(0o600)
        sync_folder(folder.path)
        sync_folder(self.own.runs)
        return True

    def start(self, given: Assignment) -> Ending | None:
        """Spawn the runner. Returns an ending if it cannot."""
        try:
            entry = self._settings.workers.get(given.worker)
            if entry is None or isinstance(entry, RemoteWorker):
                lacking = f"The machine's config.toml has no local worker named {given.worker}."
                raise TaskError(Code.HOST_UNAVAILABLE, lacking)
            worker, workspace = entry.resolve(self._home), self.workspace(given.place)
            if given.place == Place(None, given.task_id):
                workspace.mkdir(mode=0o700, exist_ok=True)
            receipt = _receipt(given, workspace)
            if given.isolate is None and given.place.workspace:
                receipt = structs.replace(receipt, isolate=worker.isolate)
            if receipt.isolate:
                self._starter.take_copy(receipt, worker, given.starting_patch, lambda: None)
            prepared = self._starter.prepare(receipt, worker)
            spool_bytes = min(given.spool_bytes, self._settings.spool_bytes)
            self._starter.start(prepared, given.prompt, spool_bytes, self.secrets())
        except TaskError as error:
            return not_started(error.code, error.message)
        except OSError as error:
            return not_started(Code.STORAGE, f"The machine's disk refused ({error.strerror}).")
        return None

    def workspace(self, place: Place) -> Path:
        if place.workspace is None:
            return self.own.scratch / place.scratch_task_id
        try:
            return Path(str(choose_workspace(place.workspace, None, self._settings, self._home)))
        except TaskError:
            raise TaskError(
                Code.WORKSPACE,
                "On the worker's machine, that workspace is no folder within allowed_workspaces. "
                "Leave it out for an empty one.",
            ) from None

    def secrets(self) -> Secrets:
        return self._settings.secrets(self._home)

    def open_file(self, errand: FileErrand) -> tuple[int, str]:
        guarded = self._home if errand.place.workspace else self.own
        worker = self._settings.local_workers.get(errand.worker)
        workspace, copy = self.workspace(errand.place), self.folder(errand.task_id).copy
        if errand.is_isolated or copy.is_whole:
            return open_for_snapshot(workspace, errand.path, self.own, worker, copy)
        return open_for_snapshot(workspace, errand.path, guarded, worker)

    def make_patch(self, task_id: str, ending: Ending) -> Ending:
        """If that fails, the copy is kept for good, and the ending says where."""
        folder = self.folder(task_id)
        if not folder.copy.is_whole or folder.patch.exists():
            return ending
        try:
            making.make(folder, self.secrets())
        except (TaskError, OSError) as error:
            (folder.path / _NO_PATCH).touch(0o600)
            failure = error if isinstance(error, TaskError) else storage_error(error)
            kept = f"No patch was made, so its copy stays in {folder.copy.tree} on its machine."
            return structs.replace(ending, gap=failure.code, message=f"{kept} {failure.message}")
        return ending

    def decide(self, errand: PatchErrand) -> None:
        if errand.application is None:
            self.folder(errand.task_id).copy.remove()
        else:
            place = Place(errand.application.workspace, errand.task_id)
            self.applier.apply(errand.application, self.workspace(place))

    def note_delivered(self, task_id: str) -> None:
        (self.folder(task_id).path / _MARK).unlink(missing_ok=True)
        is_kept = self._settings.resume_days or (self.folder(task_id).path / _NO_PATCH).exists()
        (self.runners.release if is_kept else self.runners.discard)(task_id)

    def erase(self, task_ids: list[str]) -> list[str]:
        """Returns those of which nothing is left."""
        self.applier.await_turn()
        alive = self.runners.end_runners(task_ids)
        ended = [task_id for task_id in task_ids if task_id not in alive]
        for task_id in ended:
            self.runners.discard(task_id)
            scratch.erase(self.own, task_id)
        return ended

    def expire_sessions(self) -> None:
        cutoff = time.time() - self._settings.resume_days * 86_400
        for path in self.own.runs.glob("task-*"):
            is_kept = any(os.path.exists(path / mark) for mark in (_MARK, _NO_PATCH))
            if not is_kept and path.stat().st_mtime < cutoff:
                self.runners.discard(path.name)


def _receipt(given: Assignment, workspace: Path) -> Receipt:
    """As much of one as starting a runner takes."""
    return Receipt(
        task_id=given.task_id,
        session_id="",
        request_key="",
        request_digest="",
        created_at=0,
        origin=given.origin,
        provenance=Provenance.NONE,
        title="",
        worker=given.worker,
        workspace=str(workspace),
        timeout_seconds=given.timeout_seconds,
        parent_task_id=given.parent_task_id,
        read_only=given.read_only,
        isolate=given.isolate,
        from_task_id=given.from_task_id,
        check=given.check,
        repairs=given.repairs,
        model=given.model,
        max_cost_usd=given.max_cost_usd,
    )
