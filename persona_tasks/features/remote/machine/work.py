"""A remote machine's work: claim what Temporal hands it, relay each run, and do errands."""

import hashlib
import logging
import os
from collections.abc import AsyncIterator, Iterator
from functools import partial

import anyio
from anyio.abc import TaskGroup
from anyio.to_thread import run_sync

from persona_tasks.contract import ids
from persona_tasks.contract.errors import Code, TaskError
from persona_tasks.contract.limits import MIB
from persona_tasks.contract.records import Ending, Fingerprint
from persona_tasks.contract.wire import Json
from persona_tasks.features.remote.contract import (
    Assignment,
    Claim,
    Errands,
    FileAnswer,
    FileErrand,
    PatchAnswer,
    PatchErrand,
    Sync,
)
from persona_tasks.features.remote.machine.link import DaemonLink
from persona_tasks.features.remote.machine.relay import Relay
from persona_tasks.features.remote.machine.runs import Runs
from persona_tasks.runner import approvals, messages
from persona_tasks.runner.approvals import Decision
from persona_tasks.system import jobs
from persona_tasks.system.redaction import Redactor

log = logging.getLogger(__name__)

_SYNC_SECONDS = 0.3
_AGAIN_SECONDS = 1
_LOOKS_FOR_ROOM = 10
_SWEEP_SECONDS = 3600
_REFUSALS = (Code.FORBIDDEN, Code.NOT_FOUND, Code.SOURCE_REVOKED, Code.SOURCE_CHANGED)


class Machine:
    def __init__(
        self,
        name: str,
        runs: Runs,
        link: DaemonLink,
        max_running: int,
        tasks: TaskGroup,
    ) -> None:
        self.relays: dict[str, Relay] = {}
        self.queues: list[str] = []  # those that it can poll now
        self.is_in_touch = True  # the daemon answered the last sync
        self._name = name
        self._runs = runs
        self._link = link
        self._max_running = max_running
        self._tasks = tasks
        self._claiming = anyio.Lock()  # an erasure must not come between a claim and its start
        self._being_claimed: str | None = None
        self._erasing: set[str] = set()
        self._erased: list[str] = []

    def resume(self) -> None:
        """What the last process left. It starts nothing."""
        for task_id in self._runs.undelivered():
            self._relay(task_id, None)
        self._tasks.start_soon(self._keep_sweeping)

    async def take(self, task_id: str) -> None:
        """Claim the task, start it, and return when it is delivered or is not to be ours."""
        # Temporal counts neither other queues' runs nor an earlier process's, so there may be no
        # room. After a short wait the task is left to be offered again.
        for _ in range(_LOOKS_FOR_ROOM):
            async with self._claiming:
                has_room = len(self.relays) < self._max_running
                relay = await self._claim_and_start(task_id) if has_room else None
                self._being_claimed = None
            if relay:
                await relay.done.wait()
            if has_room:
                return
            await anyio.sleep(_SYNC_SECONDS)
        log.info("this machine has no room for %s", task_id)

    def has_live_run(self, task_id: str) -> bool:
        return task_id in self.relays and self.relays[task_id].ending is None

    async def keep_syncing(self) -> None:
        while True:
            await anyio.sleep(_SYNC_SECONDS if self.is_in_touch else _AGAIN_SECONDS)
            has_synced = False
            with jobs.attempt("syncing"):
                try:
                    await self.sync()
                    has_synced = True
                except TaskError as error:
                    if self.is_in_touch:
                        log.warning("cannot sync: %s", error)
            self.is_in_touch = has_synced

    async def sync(self) -> None:
        runners, erased = self._runs.runners, list(self._erased)
        held = filter(None, [*self.relays, self._being_claimed])
        running = {task_id: runners.approvals(task_id, []) for task_id in held}
        workers = (self._runs.is_agent, self._runs.reaches, self._runs.models)
        activities = {task_id: runners.activity(task_id) for task_id in self.relays}
        request = Sync(self._name, self.queues, running, erased, *workers, activities)
        errands = await self._link.call("sync", request, Errands)
        del self._erased[: len(erased)]
        for task_id in self.relays.keys() & errands.stop:
            self.relays[task_id].stop()
        for answer in errands.answers:
            if answer.approval_id in {each.approval_id for each in running.get(answer.task_id, ())}:
                decision = Decision.of(allow=answer.allowed, rest_of_task=answer.rest_of_task)
                approvals.answer(self._runs.folder(answer.task_id), answer.approval_id, decision)
        for task_id in filter(self.has_live_run, errands.messages):
            for message in errands.messages[task_id]:
                messages.post(self._runs.folder(task_id), message)
        for errand in errands.files:
            self._tasks.start_soon(self._send_file, errand)
        for asked in errands.patches:
            self._tasks.start_soon(self._decide, asked)
        if due := set(errands.erase) - self._erasing - set(self._erased):
            self._erasing |= due
            self._tasks.start_soon(self._erase, sorted(due))

    async def _claim_and_start(self, task_id: str) -> Relay | None:
        if not (ids.is_task_id(task_id) and await run_sync(self._runs.intend, task_id)):
            return None
        claim = Claim(task_id, ids.mint("claim"), self._name, self._runs.reaches)
        self._being_claimed = task_id
        while True:
            try:
                given = await self._link.call("claim", claim, Assignment)
            except TaskError as error:
                if error.code in _REFUSALS:
                    return self._relay(task_id, None)  # it learns whether the claim was committed
                await anyio.sleep(_AGAIN_SECONDS)
            else:
                log.info("starting %s", task_id)
                return self._relay(task_id, await run_sync(self._runs.start, given))

    def _relay(self, task_id: str, ending: Ending | None) -> Relay:
        relay = self.relays[task_id] = Relay(task_id, self._runs, self._link, ending)

        async def run() -> None:
            try:
                with relay.scope:
                    await relay.run()
            except Exception:
                log.exception("the relay of %s failed; the next start tries again", task_id)
            finally:
                del self.relays[task_id]
                relay.done.set()

        self._tasks.start_soon(run)
        return relay

    async def _erase(self, task_ids: list[str]) -> None:
        try:
            async with self._claiming:
                relays = [self.relays[each] for each in task_ids if each in self.relays]
            for relay in relays:
                relay.scope.cancel()
                await relay.done.wait()
            self._erased += await run_sync(self._runs.erase, task_ids)
        except Exception:
            log.exception("cannot erase yet")
            await anyio.sleep(10 * _AGAIN_SECONDS)
        finally:
            self._erasing -= set(task_ids)

    async def _send_file(self, errand: FileErrand) -> None:
        with jobs.attempt("sending a file"):  # the daemon tells its caller of a silence
            try:
                fd, path = await run_sync(self._runs.open_file, errand)
            except TaskError as error:
                refusal = FileAnswer(errand.errand_id, problem=error.message)
                await self._link.call("file", refusal, Json, b"")
                return
            with open(fd, "rb") as file:
                secrets, found = self._runs.secrets(), os.fstat(fd)

                def content(redactor: Redactor) -> Iterator[bytes]:
                    """It is redacted here, since the daemon does not know this machine's keys."""
                    file.seek(0)
                    return filter(None, redactor.stream(iter(partial(file.read, MIB), b"")))

                async def pieces() -> AsyncIterator[bytes]:
                    again = content(Redactor(secrets))
                    while piece := await run_sync(next, again, b""):
                        yield piece

                size, digest = await run_sync(_measured, content(redactor := Redactor(secrets)))
                source = Fingerprint(size, found.st_mtime_ns // 10**6, found.st_dev, found.st_ino)
                name = redactor.text(path)
                answer = FileAnswer(errand.errand_id, name, source, digest, redactor.count)
                await self._link.call("file", answer, Json, pieces())

    async def _decide(self, errand: PatchErrand) -> None:
        with jobs.attempt("applying or discarding a patch"):
            answer = PatchAnswer(errand.errand_id)
            try:
                await run_sync(self._runs.decide, errand)
            except TaskError as error:
                answer = PatchAnswer(errand.errand_id, error.code, error.message)
            await self._link.call("patched", answer, Json)

    async def _keep_sweeping(self) -> None:
        with jobs.attempt("settling a patch that was being applied"):
            await run_sync(self._runs.applier.settle)
        while True:
            with jobs.attempt("expiring sessions"):
                await run_sync(self._runs.expire_sessions)
            await anyio.sleep(_SWEEP_SECONDS)


def _measured(pieces: Iterator[bytes]) -> tuple[int, str]:
    size, digest = 0, hashlib.sha256()
    for piece in pieces:
        size += len(piece)
        digest.update(piece)
    return size, digest.hexdigest()
