"""Sends one run's files to the daemon, by cursor, for as long as it takes."""

import logging
import math
import os
from pathlib import Path
from typing import get_args

import anyio
from anyio.to_thread import run_sync

from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.records import Ending
from persona_tasks.features.remote.contract import UPLOAD_BYTES, End, Part, Progress, Upload
from persona_tasks.features.remote.machine.link import DaemonLink
from persona_tasks.features.remote.machine.runs import Runs
from persona_tasks.features.remote.shared import upload_digest
from persona_tasks.runner import approvals
from persona_tasks.tasks.states import ending_from, with_last_known
from persona_tasks.tasks.supervisor import STUCK_SECONDS

log = logging.getLogger(__name__)

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 0.4
_AGAIN_SECONDS = 1


class Relay:
    def __init__(
        self, task_id: str, runs: Runs, link: DaemonLink, ending: Ending | None = None
    ) -> None:
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self._task_id = task_id
        self._runs = runs
        self._link = link
        self._folder = runs.folder(task_id)
        self.ending = ending
        self._cursors: dict[Part, int] = dict.fromkeys(get_args(Part), 0)
        self._has_tried_patch = False
        self._stuck_at = math.inf
        self._pause = _SHORTEST_POLL_SECONDS

    def stop(self) -> None:
        if self._folder.path.exists():
            self._runs.runners.stop(self._task_id)
        self._stuck_at = min(self._stuck_at, anyio.current_time() + STUCK_SECONDS)

    async def run(self) -> None:
        has_failed = False
        while True:
            try:
                if await self._step():
                    return await run_sync(self._runs.note_delivered, self._task_id)
                has_failed = False
            except (TaskError, OSError) as error:
                code = error.code if isinstance(error, TaskError) else Code.STORAGE
                if code in (Code.FORBIDDEN, Code.NOT_FOUND) and self.ending:
                    return await run_sync(self._give_up)
                if not has_failed:
                    log.exception("cannot deliver %s yet (%s)", self._task_id, code)
                has_failed = True
                await anyio.sleep(_AGAIN_SECONDS)

    def _give_up(self) -> None:
        """The daemon knows of no claim. A run's files stay, for the next process to try again."""
        if self._folder.claim.exists():
            log.warning("the daemon does not take %s from this machine", self._task_id)
        else:
            self._runs.runners.discard(self._task_id)

    async def _step(self) -> bool:
        """True once the daemon has all of the run."""
        await self._look()
        if self.ending and not self._has_tried_patch:
            self.ending = await run_sync(self._runs.make_patch, self._task_id, self.ending)
            self._has_tried_patch = True
        ending = self.ending  # known before the sizes, which are then final
        parts: list[Part] = ["spool", "checks"]
        parts += ["report"] if ending and ending.has_report else []
        parts += ["bases", "patch"] if ending and self._folder.patch.exists() else []
        sizes = {part: _size(getattr(self._folder, part)) for part in parts}
        for part, size in sizes.items():
            if self._cursors[part] < size:
                self._pause = _SHORTEST_POLL_SECONDS
                upload, data = await run_sync(self._read, part)
                return self._note(await self._link.call("upload", upload, Progress, data))
        if ending:
            end = End(self._task_id, ending, sizes, self._can_resume())
            return self._note(await self._link.call("end", end, Progress))
        await anyio.sleep(self._pause)
        self._pause = min(self._pause * 1.1, _LONGEST_POLL_SECONDS)
        return False

    async def _look(self) -> None:
        """As the daemon does for a runner of its own."""
        runners = self._runs.runners
        if self.ending:
            return
        evidence, now = runners.probe(self._task_id), anyio.current_time()
        if evidence.alive and evidence.claimed:
            limit = runners.time_limit(self._task_id)
            needs_time = runners.activity(self._task_id).needs_more_time
            if (
                needs_time or approvals.is_waiting(self._folder)
            ) and not self._folder.stop.exists():
                self._stuck_at = math.inf  # that spends no deadline, so all of it may be left
            self._stuck_at = min(self._stuck_at, now + limit + STUCK_SECONDS)
        if (evidence.alive and now > self._stuck_at) or not (evidence.alive or evidence.ending):
            await run_sync(runners.kill_leftovers, self._task_id, self._runs.secrets())
        if not evidence.alive:
            ending = ending_from(runners.probe(self._task_id))
            self.ending = with_last_known(ending, runners.activity(self._task_id))

    def _read(self, part: Part) -> tuple[Upload, bytes]:
        offset = self._cursors[part]
        with getattr(self._folder, part).open("rb") as file:
            data = os.pread(file.fileno(), UPLOAD_BYTES, offset)
        digest = upload_digest(self._task_id, part, offset, data)
        return Upload(self._task_id, part, offset, digest), data

    def _note(self, progress: Progress) -> bool:
        self._cursors |= progress.cursors
        return progress.is_delivered

    def _can_resume(self) -> bool:
        try:
            self._runs.runners.check_session(self._task_id)
        except TaskError:
            return False
        return True


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
