"""Reads, stops and clears away the runs on this machine. Methods that are not async may block."""

import contextlib
import fcntl
import math
import os
import time
from pathlib import Path

import aiofiles
import anyio
import msgspec
import psutil
from msgspec import Struct

from persona_tasks.contract.activity import Activity
from persona_tasks.contract.approvals import Approval
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Ending, Event, Receipt
from persona_tasks.home import Home
from persona_tasks.runner import approvals, messages, sessions, spool, temp_link
from persona_tasks.runner.approvals import Decision
from persona_tasks.runner.folder import RunFolder, content
from persona_tasks.runner.identity import is_runner
from persona_tasks.runner.sandbox import guarded
from persona_tasks.runner.scrubbing import scrub
from persona_tasks.system import disk
from persona_tasks.system.processes import end_all
from persona_tasks.system.redaction import Redactor, Secrets

_PAGE_BYTES = MIB
_PAGE_EVENTS = 1024  # sealing copies a commit of up to this many without compressing it again
_STOP_SECONDS = 6
_CAUSE_CHARS = 300


class RunState(Struct, frozen=True):
    """What a run's folder shows. It is final once `alive` is false."""

    is_intact: bool
    alive: bool
    claimed: bool
    ending: Ending | None
    is_away: bool = False  # it is on a machine that has gone silent, and may yet return
    cause: str = ""  # why its runner left no ending, if it said
    moved_aside: tuple[str, ...] = ()  # after a runner that left no ending


class Runners:
    def __init__(self, home: Home) -> None:
        self._home = home

    def folder(self, task_id: str) -> RunFolder:
        return RunFolder(self._home.runs / task_id)

    def workspace(self, receipt: Receipt) -> Path:
        return Path(receipt.workspace or self._home.scratch / receipt.task_id)

    def check_session(self, task_id: str) -> None:
        sessions.resumable_session(self.folder(task_id))

    def probe(self, task_id: str) -> RunState:
        folder = self.folder(task_id)
        # The lock comes first: once it is free, the other files can no longer change.
        alive = _is_locked(folder.lock)
        ending = None
        if not alive:
            with contextlib.suppress(msgspec.DecodeError):
                ending = msgspec.json.decode(content(folder.end), type=Ending)
        cause, moved = "", tuple[str, ...]()
        if not (alive or ending):
            cause, moved = _last_words(folder), guarded.moved_aside(folder)
        # Without its lock the folder is not as we left it, and a missing claim proves nothing.
        is_intact, claimed = folder.lock.is_file(), folder.claim.exists()
        return RunState(is_intact, alive, claimed, ending, cause=cause, moved_aside=moved)

    def time_limit(self, task_id: str) -> float:
        """The seconds that the runner allows its worker; infinite if it has not said."""
        try:
            return float(content(self.folder(task_id).claim))
        except ValueError:
            return math.inf

    def stop(self, task_id: str) -> None:
        self.folder(task_id).stop.touch(0o600)

    def approvals(self, task_id: str, known: list[Approval]) -> list[Approval]:
        """The run's open requests, the most urgent first. Those `known` are not read again."""
        folder, by_id = self.folder(task_id), {each.approval_id: each for each in known}
        found = [
            by_id.get(key) or approvals.read(folder, key) for key in approvals.open_ids(folder)
        ]
        return sorted(filter(None, found), key=lambda each: (each.expires_at, each.approval_id))

    def answer(self, approval: Approval, decision: Decision) -> bool:
        return approvals.answer(self.folder(approval.task_id), approval.approval_id, decision)

    def activity(self, task_id: str) -> Activity:
        return messages.read_activity(self.folder(task_id))

    async def events(self, task_id: str, cursor: int | None) -> list[Event]:
        """The next page of spooled events, which is empty when there are none yet."""
        path, start = self.folder(task_id).spool, cursor or len(spool.HEADER)
        if not path.is_file() or path.stat().st_size <= start:
            return []
        async with aiofiles.open(path, "rb", buffering=0) as file:
            if cursor is None:
                _check_header(await file.read(len(spool.HEADER)))
            await file.seek(start)
            data = await file.read(_PAGE_BYTES)
            if (needed := spool.first_record_bytes(data)) > len(data):
                await file.seek(start)
                data = await file.read(needed)
        return await anyio.to_thread.run_sync(spool.decode, data, start, _PAGE_EVENTS)

    def has_spool(self, task_id: str) -> bool:
        return self.folder(task_id).spool.exists()

    def report(self, task_id: str) -> bytes | None:
        path = self.folder(task_id).report
        return path.read_bytes() if path.is_file() else None

    def end_runners(self, task_ids: list[str]) -> list[str]:
        """Stop these runs, by force if need be. Returns those that are still alive."""
        started = [each for each in task_ids if self.folder(each).path.exists()]
        for task_id in started:
            with contextlib.suppress(OSError):
                self.stop(task_id)
        give_up_at = time.monotonic() + _STOP_SECONDS
        while any(self.probe(each).alive for each in started) and time.monotonic() < give_up_at:
            time.sleep(0.02)
        for task_id in started:
            if self.probe(task_id).ending is None:
                self.kill_leftovers(task_id, {})
        return [task_id for task_id in started if self.probe(task_id).alive]

    def kill_leftovers(self, task_id: str, secrets: Secrets) -> None:
        """End what a dead runner left behind, or a stuck one, and tidy up in its place."""
        folder = self.folder(task_id)
        try:
            pids = msgspec.json.decode(content(folder.pids), type=list[tuple[int, float]])
        except msgspec.DecodeError:
            pids = []
        own_temp_name = temp_link.name(folder) if folder.path.exists() else None

        homes = (str(folder.home), str(folder.check.home))

        def belongs(process: psutil.Process) -> bool:
            if (process.pid, process.create_time()) in pids:
                return True
            if is_runner(process):
                return str(folder.path) in (process.cmdline()[-1], process.cwd())
            # Its private folders mark one that began after the last record.
            found = process.environ()
            temp_name = os.path.basename(found.get("TMPDIR", ""))
            return found.get("HOME") in homes or temp_name == own_temp_name

        def find() -> list[psutil.Process]:
            found = []
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error):
                    if belongs(process):
                        found += [process, *process.children(recursive=True)]
            return found

        end_all(find)
        guarded.move_aside(folder, Redactor(secrets))
        scrub(folder, secrets)

    def release(self, task_id: str) -> None:
        """Remove all of a sealed task's run but the worker's own session and its copy."""
        folder = self.folder(task_id)
        if not (folder.session.exists() or folder.copy.is_whole):
            self.discard(task_id)
            return
        temp_link.remove(folder)
        temp_link.remove(folder.check)
        for path in folder.not_for_follow_ups:
            disk.remove_tree(path)
        disk.sync_folder(folder.path)

    def discard(self, task_id: str) -> None:
        folder = self.folder(task_id)
        temp_link.remove(folder)
        temp_link.remove(folder.check)
        folder.copy.remove()
        disk.remove_tree(folder.path)
        disk.sync_folder(self._home.runs)

    def stored_bytes(self, task_id: str) -> int:
        return disk.tree_bytes(self.folder(task_id).path)

    def working_bytes(self, task_id: str) -> int:
        """Without its copies of the project, which would take long to add up."""
        folder = self.folder(task_id)
        return disk.tree_bytes(folder.path, but=(folder.copy.path, folder.check.path))

    def is_at_work(self, task_id: str) -> bool:
        """Whether its runner lives, or is about to start."""
        found = self.probe(task_id)
        return found.alive or (found.is_intact and not found.claimed)


def has_live_runner(home: Home) -> bool:
    return any(_is_locked(RunFolder(path).lock) for path in home.runs.glob("task-*"))


def has_remote_run(home: Home) -> bool:
    """A machine's run has a folder here too, with no lock."""
    folders = map(RunFolder, home.runs.glob("task-*"))
    return any(not (folder.lock.exists() or folder.end.exists()) for folder in folders)


def _last_words(folder: RunFolder) -> str:
    """What a runner said as it failed. Once a worker runs, an error's text could quote it."""
    last = content(folder.log).decode(errors="replace").strip().rpartition("\n")[2]
    return (last.partition(":")[0] if folder.claim.exists() else last)[:_CAUSE_CHARS]


def _is_locked(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _check_header(header: bytes) -> None:
    # Any other header is a torn one, and then no record passes its checksum either.
    if header[:8] == spool.HEADER[:8] and header > spool.HEADER:
        raise TaskError(Code.STORAGE, "The spool has a newer format. Upgrade persona-tasks.")
